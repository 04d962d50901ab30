"""Whole `coexist ingest` commands, of this revision or another, from a cold start."""

import json
import os
import subprocess

import hudi
import pyarrow as pa

from tests.support.site import COEXIST


class Commands:
    def __init__(self, name, code, folder, source):
        self.name, self.source, self._root = name, source, folder
        self._environment = os.environ | {"PYTHONPATH": str(code)}
        files = {
            "resources/erp.yaml": {"sources": {"erp": source.broker.access}},
            "assets/orders.yaml": {"key": "id", "sources": {"erp": {"topic": source.topic}}},
        }
        for path, settings in files.items():
            (folder / path).parent.mkdir(parents=True)
            (folder / path).write_text(json.dumps(settings))
        self._run("approve", "--all", "--yes", "--by", "benchmark")

    def catch_up(self):
        self._run("ingest")

    def rows(self):
        table = hudi.HudiTable(str(self._root / ".coexist" / "register" / "orders"))
        return map(pa.table, table.read_stream())

    def _run(self, *arguments):
        command = [*COEXIST, *arguments]
        done = subprocess.run(command, cwd=self._root, env=self._environment, capture_output=True)
        if done.returncode:
            raise SystemExit(done.stderr.decode())
