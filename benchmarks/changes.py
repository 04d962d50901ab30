"""Does reading 1,000 changes cost the same in a table of 1 million rows as in one of 10 million?

The first rows are committed straight from Arrow, journal and all, since decoding them would take
most of the run. The changes go through ingest.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa

from coexist_platform.ingest.store import Write
from coexist_platform.journal.files import ENTRY_SCHEMA, image
from coexist_platform.model.names import KEY, SEQUENCE
from coexist_platform.model.reporting import Reporter
from coexist_platform.services.spark import SparkAccess
from tests.support.events import Topic
from tests.support.site import Site

CHANGES, COMMITS, ROWS_IN_LOAD, TRIES = 1000, 10, 500_000, 7
COLUMNS = {"id": "int64", "amount": "int64", "name": "string"}
LIMIT = 2


def load(site, topic, rows):
    site.ingest(topic.snapshot({"id": 0, "amount": 0, "name": "customer 0"}))
    store = site.store()
    for first in range(1, rows, ROWS_IN_LOAD):
        ids = np.arange(first, min(first + ROWS_IN_LOAD, rows))
        count, keys = len(ids), pa.array(ids).cast(pa.string())
        data = pa.table({"id": ids, "amount": ids, "name": [f"customer {n}" for n in ids]})
        after = image(data, pa.repeat(False, count))
        lines = {field.name: pa.nulls(count, field.type) for field in ENTRY_SCHEMA}
        lines |= {"sequence": ids + 1, "op": pa.repeat("insert", count), "key": keys}
        lines |= {"before": pa.nulls(count, after.type), "after": after}
        written = data.append_column(KEY, keys).append_column(SEQUENCE, pa.array(ids + 1))
        checkpoint = store.checkpoint().but(sequence=first + count, rows=first + count)
        with store.locked() as writer:
            store.commit(writer, Write(checkpoint, pa.table(lines), written, written[:0]))
    site.compact(everything=True)


def seconds(read, expected, tries=TRIES):
    times = []
    for _ in range(tries):
        started = time.perf_counter()
        if read() != expected:
            sys.exit("A read gave the wrong number of rows.")
        times.append(time.perf_counter() - started)
    return round(median(times), 3)


def measure(site, rows):
    topic, table = Topic(COLUMNS), site.reader()
    load(site, topic, rows)
    since, numbers = table.version().instant, random.Random(1).sample(range(rows), CHANGES)
    for number in numbers:
        row = {"id": number, "amount": number, "name": f"customer {number}"}
        topic.send("u", row, row | {"amount": -1})
    site.ingest_in_batches_of(CHANGES // COMMITS + 1, topic.records)
    site.clean()

    def feed(images):
        return len(table.changes(since=since, images=images).to_pandas())

    def scan(**choices):
        return sum(batch.num_rows for batch in table.snapshot_batches(**choices))

    return {
        "latest_state": seconds(lambda: feed(False), CHANGES),
        "every_change": seconds(lambda: feed(True), CHANGES),
        "whole_table": seconds(scan, rows, 3),
        "whole_table_before_them": seconds(lambda: scan(as_of=since), rows, 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[1_000_000, 10_000_000])
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        host = Site(Path(folder, "host")).bench.project
        with SparkAccess(host, Reporter()) as spark:
            for rows in parser.parse_args().rows:
                site = Site(Path(folder, str(rows)), spark)
                site.table(index={"type": "bucket", "buckets": max(2, rows // 500_000)})
                results[rows] = measure(site, rows)
    small, large = results.values()
    ratios = {name: round(large[name] / small[name], 2) for name in small}
    sys.stdout.write(json.dumps({"seconds": results, "ratios": ratios}, indent=2) + "\n")
    sys.exit(max(ratios["latest_state"], ratios["every_change"]) > LIMIT)


if __name__ == "__main__":
    main()
