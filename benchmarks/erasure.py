"""How long from `coexist erase --now` until the proof, for one person and for a hundred?

Each is the command itself, in a table of its own, with the project's Spark server running.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.loading import COLUMNS, load, require_rows
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from tests.support.engines import paths_holding
from tests.support.events import Topic
from tests.support.site import Site

PEOPLE = (1, 100)
MOST_SECONDS, MOST_RATIO = 60, 2


def measure(folder, rows, people):
    site, topic = Site(folder), Topic(COLUMNS)
    site.table(personal_data={"subject": "customer", "by": "id"})
    with SparkAccess(site.ctx.project, Reporter()) as site.spark:
        load(site, topic, rows)
        ids = random.Random(1).sample(range(rows), people)
        for number in ids:
            topic.update(id=number, amount=-1, name=f"customer {number}")
        site.ingest(topic.records)
        started = time.perf_counter()
        done = site.run("erase", "customer", *ids, "--by", "benchmark", "--now", "--json")
        took = time.perf_counter() - started
        site.run("erasures", "verify")
        verified = time.perf_counter() - started - took
    states = [receipt["state"] for receipt in json.loads(done.stdout)]
    require_rows(site.reader().snapshot_batches().read_all(), list(set(range(rows)) - set(ids)))
    # The quote ends the name in a file's decoded rows, so that no longer number matches.
    if states != ["gone"] * people or paths_holding(folder, *(f"customer {n}'" for n in ids)):
        sys.exit("The erasure was not proved, or has left a name in a file.")
    return {"request_to_proof": round(took, 1), "later_verify": round(verified, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        results = {people: measure(Path(folder, str(people)), rows, people) for people in PEOPLE}
    one, hundred = (result["request_to_proof"] for result in results.values())
    report = {"rows": rows, "seconds": results, "ratio": round(hundred / one, 2)}
    sys.stdout.write(json.dumps(report, indent=2) + "\n")
    sys.exit(one > MOST_SECONDS or hundred > MOST_RATIO * one)


if __name__ == "__main__":
    main()
