"""A Paimon table with a primary key and as many buckets as ours, written by pypaimon."""

import shutil
import subprocess
from pathlib import Path

import pyarrow.compute as pc
from pyarrow import feather

from benchmarks.revisions import ROOT
from benchmarks.three_numbers.library import Library
from benchmarks.three_numbers.targets import PAIMON

_WORKER = Path(__file__).with_name("paimon_worker.py")


class Paimon(Library):
    name = PAIMON

    def __init__(self, folder, ours):
        super().__init__(folder, ours)
        folder.mkdir(parents=True, exist_ok=True)
        self._handed_over = folder / "rows.arrow"
        uv, buckets = shutil.which("uv") or ROOT / ".uv/bin/uv", ours.store.spec.index.buckets
        command = [uv, "run", "--quiet", "--script", _WORKER, self._path, str(buckets)]
        self._worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._ask("start")

    def rows(self):
        self._ask("read")
        return [feather.read_table(self._handed_over)]

    def close(self):
        self._worker.communicate()

    def _write(self, rows, is_snapshot):
        kinds = pc.if_else(rows["gone"], "-D", "+I")
        rows = rows.drop_columns("gone").append_column("kind", kinds)
        feather.write_feather(rows, self._handed_over, "uncompressed")
        self._ask("write")

    def _ask(self, verb):
        self._worker.stdin.write(f"{verb} {self._handed_over}\n")
        self._worker.stdin.flush()
        if not self._worker.stdout.readline():
            raise SystemExit("pypaimon has failed.")
