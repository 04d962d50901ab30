"""Does a table stay as fast and as small after 2,000 commits as after 200?

One table takes small commits without pause, with the maintenance that runs beside ingest.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.maintenance.background import BackgroundMaintenance
from tests.support.events import Topic
from tests.support.feeds import feed_of
from tests.support.site import Site

ROWS, ROWS_IN_COMMIT = 100_000, 35
EARLY, WINDOW, READ_EVERY = 200, 100, 5
"""A window is as long as the cycle from one compaction to the next."""
LIMIT = 2


def measure(site, commits):
    chance, topic, names = random.Random(1), Topic(), dict.fromkeys(range(ROWS), "first")
    site.ingest(topic.snapshot(*({"id": n, "name": name} for n, name in names.items())))
    ctx, spec, store, samples = site.ctx, site.spec(), site.store(), []

    def update(number):
        before, names[number] = names[number], f"{chance.getrandbits(64):x}"
        return topic.send("u", *({"id": number, "name": name} for name in (before, names[number])))

    with BackgroundMaintenance() as maintenance:
        for commit in range(1, commits + 1):
            records = [update(number) for number in chance.sample(range(ROWS), ROWS_IN_COMMIT)]
            ingest, started = TableIngest(ctx, spec, feed_of(records)), time.perf_counter()
            progress = ingest.step()
            sample = {"commit_seconds": time.perf_counter() - started}
            if problems := maintenance.tend(ctx, [(spec, progress.counts["commits"])]):
                sys.exit(problems[0])
            if commit % READ_EVERY == 0:
                started = time.perf_counter()
                sum(map(len, store.scan(progress.checkpoint)))
                sample["read_seconds"] = time.perf_counter() - started
                folders = (store.table.path, store.journal.folder)
                sample["files"] = sum(1 for folder in folders for _ in folder.rglob("*"))
            samples.append(sample)
            if commit % WINDOW == 0:
                sys.stderr.write(f"{commit}: {level(samples, commit)}\n")
    if site.values() != sorted(names.items()):
        sys.exit("The table does not hold the rows that were written.")
    return samples


def level(samples, commit):
    window = samples[commit - WINDOW : commit]
    return {
        name: round(mean(sample[name] for sample in window if name in sample), 3)
        for name in ("commit_seconds", "read_seconds", "files")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=2000)
    parser.add_argument("--retention", default="20s", help="short, so that the run outlasts it")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder, "project")).table(retention=given.retention)
        with SparkAccess(site.ctx.project, Reporter()) as site.spark:
            samples = measure(site, given.commits)
    early, late = level(samples, EARLY), level(samples, given.commits)
    ratios = {name: round(late[name] / early[name], 2) for name in early}
    report = vars(given) | {"early": early, "late": late, "ratios": ratios}
    sys.stdout.write(json.dumps(report, indent=2) + "\n")
    sys.exit(max(ratios.values()) > LIMIT)


if __name__ == "__main__":
    main()
