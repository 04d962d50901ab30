"""People to erase. Each has one order, and a phone number that is in another order's note."""

import json
import math
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.three_numbers.commands import Commands
from benchmarks.three_numbers.ours import ROWS_IN_BUCKET
from tests.support.events import Topic, write_capture

_COLUMNS = {"id": "int64", "name": "string", "email": "string", "phone": "string"}
_PERSONAL_DATA = {"personal_data": {"subject": "buyer", "by": "id"}}
_KEEP_SPARK = """
from pathlib import Path
from coexist_platform.config.loader import load_project
from coexist_platform.model.reporting import Reporter
from coexist_platform.services.spark import SparkAccess
with SparkAccess(load_project(Path.cwd()), Reporter()) as spark:
    spark(), print(flush=True), open(0).read()
"""


def choose_buyers(orders, count):
    """Rows for the table of buyers. The orders with their numbers are not theirs."""
    rows = pa.concat_tables(piece.select(["id", "note"]) for piece in orders.rows())
    noted = rows.filter(pc.equal(pc.utf8_length(rows["note"]), len("Ring 12345678")))
    chosen = noted.take(np.random.default_rng(1).choice(len(noted), 2 * count, replace=False))
    ids, notes = chosen["id"].to_pylist()[:count], chosen["note"].to_pylist()[count:]
    return [
        {"id": n, "name": f"Kari Eksempel{n}", "email": f"k{n}@example.com", "phone": note[-8:]}
        for n, note in zip(ids, notes, strict=True)
    ]


class Erasures(Commands):
    """Whole `coexist erase --now` commands."""

    def __init__(self, name, code, folder, source, **settings):
        index = {"buckets": max(2, math.ceil(source.orders.first_rows / ROWS_IN_BUCKET))}
        super().__init__(name, code, folder, source, index=index, **_PERSONAL_DATA, **settings)

    def add_buyers(self, buyers):
        (topic := Topic(_COLUMNS, name="buyers")).snapshot(*buyers)
        table = {"key": "id", "sources": {"erp": {"topic": topic.name}}, **_PERSONAL_DATA}
        (self.root / "assets" / "buyers.yaml").write_text(json.dumps(table))
        self.approve()
        self.run("ingest", "--events", write_capture(self.root / "events", topic.records))
        (self.root / "events").unlink()

    @contextmanager
    def with_spark_of_release(self):
        """0.1.0 erases through Spark, which its `coexist up` keeps running."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-c", _KEEP_SPARK]
        with subprocess.Popen(command, cwd=self.root, env=self.environment, **pipes) as keeper:
            keeper.stdout.readline()
            yield

    def erase(self, buyers):
        """Seconds from the command's start until the last receipt says that its person is gone."""
        started, ids = time.time(), (buyer["id"] for buyer in buyers)
        receipts = json.loads(self.run("erase", "buyer", *ids, "--by", "me", "--now", "--json"))
        if [receipt["state"] for receipt in receipts] != ["gone"] * len(buyers):
            raise SystemExit("The erasure was not proved.")
        gone = max(datetime.fromisoformat(r["gone_from_register_at"]) for r in receipts)
        return round(gone.timestamp() - started, 2)

    def require_gone(self, buyers, *, mentions_too):
        notes = [f"Ring {buyer['phone']}" for buyer in buyers if mentions_too]
        for path in (self.root / ".coexist").glob("*/orders/*.parquet"):
            if has_any(path, [buyer["id"] for buyer in buyers], notes):
                raise SystemExit(f"An erased person is still in {path}.")


def has_any(path, ids, notes):
    """In a base file, or in a journal file's images, where only an erased key may stay."""
    parquet, names = pq.ParquetFile(path), ["id", "note", "reference"]
    is_theirs = pc.field("id").isin(ids) & pc.field("reference").is_valid()
    is_theirs |= pc.field("note").isin(pa.array(notes, pa.string()))
    images = [""] if "id" in parquet.schema_arrow.names else ["before.", "after."]
    read = (parquet.read([image + name for name in names]).flatten() for image in images)
    plain = (t.rename_columns([n.rpartition(".")[2] for n in t.column_names]) for t in read)
    return any(len(rows.filter(is_theirs)) for rows in plain)
