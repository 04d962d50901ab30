"""Whole `coexist` commands, of this revision or another, from a cold start."""

import json
import os
import subprocess

import hudi
import pyarrow as pa

from tests.support.site import COEXIST


class Commands:
    def __init__(self, name, code, folder, source, **settings):
        self.name, self.source, self.root = name, source, folder
        self.environment = os.environ | {"PYTHONPATH": str(code)}
        table = {"key": "id", "sources": {"erp": {"topic": source.topic}}, **settings}
        files = {
            "resources/erp.yaml": {"sources": {"erp": source.broker.access}},
            "assets/orders.yaml": table,
        }
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True)
            (folder / path).write_text(json.dumps(content))
        self.approve()

    def approve(self):
        self.run("approve", "--all", "--yes", "--by", "benchmark")

    def catch_up(self):
        self.run("ingest", "orders")

    def rows(self):
        table = hudi.HudiTable(str(self.root / ".coexist" / "register" / "orders"))
        return map(pa.table, table.read_stream())

    def run(self, *arguments):
        command = [*COEXIST, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, env=self.environment, capture_output=True)
        if done.returncode:
            raise SystemExit(done.stderr.decode())
        return done.stdout
