"""Times SQL beside DuckDB on plain Parquet, and the reading of one row's history."""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import duckdb

from benchmarks.loading import COLUMNS, load
from coexist_platform import Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.read.row_history import row_history
from tests.support.events import Topic
from tests.support.site import Site

QUERY = "SELECT amount % 100 AS part, sum(id)::BIGINT AS total FROM {} GROUP BY 1 ORDER BY 1"
TRIES, CHANGES_IN_COMMIT = 7, 1000


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def aggregate(site, plain):
    """The two take turns. Each opens its files and its connection anew."""
    register = Register(site.root)
    rows = register.table("items").snapshot_batches()
    duckdb.from_arrow(rows).write_parquet(str(plain))

    def ours():
        return register.sql_batches(QUERY.format("items")).read_all()

    def theirs():
        with duckdb.connect() as connection:
            return connection.sql(QUERY.format(f"'{plain}'")).to_arrow_table()

    turns = [(timed(ours), timed(theirs)) for _ in range(TRIES)]
    if any(one[0].to_pylist() != other[0].to_pylist() for one, other in turns):
        sys.exit("The two gave different answers.")
    seconds = [median(turn[n][1] for turn in turns) for n in (0, 1)]
    return {"coexist": seconds[0], "plain": seconds[1], "ratio": seconds[0] / seconds[1]}


def one_row(site, numbers):
    """Each of those rows was loaded, and then changed once."""
    turns = [timed(lambda n=n: list(row_history(site.store(), n))) for n in numbers]
    for number, (versions, _) in zip(numbers, turns, strict=True):
        if [version.row["amount"] for version in versions] != [number, -1]:
            sys.exit("A row's history is wrong.")
    return median(seconds for _, seconds in turns)


def measure(site, rows, plain):
    load(site, topic := Topic(COLUMNS), rows)
    found = {"compacted": aggregate(site, plain)}
    commits = site.store().spec.compaction.max_log_files
    numbers = random.Random(1).sample(range(rows), commits * CHANGES_IN_COMMIT)
    for number in numbers:
        row = {"id": number, "amount": number, "name": f"customer {number}"}
        topic.send("u", row, row | {"amount": -1})
    site.ingest_in_batches_of(CHANGES_IN_COMMIT, topic.records)
    logs = max(len(one.logs) for one in site.store().files().current.values())
    found["with_logs"] = aggregate(site, plain) | {"logs_in_file_group": logs}
    site.clean()
    size = sum(file.path.stat().st_size for file in site.store().history.all_files())
    return found | {"history": {"one_row": one_row(site, numbers[:TRIES]), "bytes": size}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        host = Site(Path(folder, "host")).ctx.project
        with SparkAccess(host, Reporter()) as spark:
            site = Site(Path(folder, "register"), spark)
            site.table(
                history="10y", index={"type": "bucket", "buckets": max(2, rows // 1_250_000)}
            )
            found = measure(site, rows, Path(folder, "plain.parquet"))
    sys.stdout.write(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()
