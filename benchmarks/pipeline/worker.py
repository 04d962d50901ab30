"""Ingests a table when asked, with the commit left out, and answers with the seconds it took.

It runs with the code of whichever revision is on its path.
"""

import json
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.support.memory import MemoryTable
from tests.support.site import Site

KEY = "_coexist_key"


class ArrowTable(MemoryTable):
    """Its own time is kept apart."""

    seconds = 0

    def __init__(self):
        super().__init__()
        self.pieces = []

    def scan(self, columns):
        return iter(self.pieces)

    def upsert(self, rows, deleted, checkpoint):
        started = time.thread_time()
        gone = pa.concat_arrays([part[KEY].combine_chunks() for part in (rows, deleted)])
        kept = [piece.filter(pc.invert(pc.is_in(piece[KEY], gone))) for piece in self.pieces]
        self.pieces = [pa.concat_tables([*kept, rows])] if len(rows) else kept
        super().upsert(rows[:0], deleted[:0], checkpoint)
        ArrowTable.seconds += time.thread_time() - started


def main(folder, source):
    site = Site(Path(folder))
    site.memory.default_factory = ArrowTable
    site.resources("erp", sources=dict.fromkeys(["erp", "crm"], json.loads(source)))
    for name, settings in map(json.loads, sys.stdin):
        if not (site.root / "assets" / f"{name}.yaml").exists():
            site.table(name, topic=name, **settings)
            type(site.store(name).journal).append = lambda *_: None
        started, ArrowTable.seconds = time.perf_counter(), 0
        site.catch_up(name)
        seconds = time.perf_counter() - started - ArrowTable.seconds
        pq.write_table(pa.concat_tables(site.memory[name].pieces), site.root / "rows.parquet")
        sys.stdout.write(f"{seconds}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
