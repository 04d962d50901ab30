"""Do 1,000 changes cost as much to read in a table of 1 million rows as in one of 10 million?"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import pyarrow as pa

from benchmarks.loading import COLUMNS, load, require_rows
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from tests.support.events import Topic
from tests.support.site import Site

CHANGES, COMMITS, TRIES = 1000, 10, 7
LIMIT = 2


def seconds(read, *expected, tries=TRIES):
    times = []
    for _ in range(tries):
        started = time.perf_counter()
        rows = read()
        times.append(time.perf_counter() - started)
        require_rows(rows, *expected)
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
        frame = table.changes(since=since, images=images).to_pandas()
        return pa.Table.from_struct_array(pa.array(frame["after"]))

    def scan(**choices):
        return table.snapshot_batches(**choices).read_all()

    return {
        "latest_state": seconds(lambda: feed(False), numbers, numbers),
        "every_change": seconds(lambda: feed(True), numbers, numbers),
        "whole_table": seconds(scan, range(rows), numbers, tries=3),
        "whole_table_before_them": seconds(lambda: scan(as_of=since), range(rows), tries=3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[1_000_000, 10_000_000])
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        host = Site(Path(folder, "host")).ctx.project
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
