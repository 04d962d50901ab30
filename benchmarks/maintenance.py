"""Does a table stay as fast and as small at the end of a simulated year as in its second quarter?

Time is compressed: a day is 24 commits, and takes about a second.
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
from coexist_platform.maintenance.background import maintain_in_background
from coexist_platform.maintenance.compaction import compact
from coexist_platform.table.hudi.file_groups import data_files
from coexist_platform.table.hudi.timeline import archive_files, instant_files
from tests.support.events import Topic
from tests.support.feeds import feed_of
from tests.support.site import Site

ROWS, ROWS_IN_COMMIT, COMMITS_IN_A_DAY = 100_000, 40, 24
SETTINGS = {"retention": "7s", "cleaning": {"max_archive_size": "1 MB"}}
LIMIT = 1.5


def measure(site, days):
    """The figures of each day."""
    chance, topic, names = random.Random(1), Topic(), dict.fromkeys(range(ROWS), "first")
    site.ingest(topic.snapshot(*({"id": n, "name": name} for n, name in names.items())))
    ctx, spec = site.ctx, site.spec()

    def update(number):
        before, names[number] = names[number], f"{chance.getrandbits(64):x}"
        return topic.send("u", *({"id": number, "name": name} for name in (before, names[number])))

    def commit():
        records = [update(number) for number in chance.sample(range(ROWS), ROWS_IN_COMMIT)]
        return _timed(TableIngest(ctx, spec, feed_of(records)).step)

    for day in range(1, days + 1):
        seconds = mean(commit() for _ in range(COMMITS_IN_A_DAY))
        yield {"commit_seconds": seconds} | _state(ctx.store(spec))
        maintain_in_background(ctx, spec)
        if day % 7 == 0:
            compact(ctx, spec, everything=True)
    if site.values() != sorted(names.items()):
        sys.exit("The table does not hold the rows that were written.")


def _state(store):
    path = store.table.path
    return {
        "read_seconds": _timed(lambda: list(store.scan(store.checkpoint()))),
        "log_files": sum(not file.is_base for file in data_files(path)),
        "journal_files": len(store.journal.all_files()),
        "timeline_files": len(list(instant_files(path))),
        "archive_bytes": sum(file.path.stat().st_size for file in archive_files(path)),
    }


def _timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=364)
    quarter = parser.parse_args().days // 4
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder, "project")).table(**SETTINGS)
        with SparkAccess(site.ctx.project, Reporter()) as site.spark:
            days = list(measure(site, 4 * quarter))
    second, last = (
        {name: round(mean(day[name] for day in part), 4) for name in days[0]}
        for part in (days[quarter : 2 * quarter], days[-quarter:])
    )
    ratios = {name: round(last[name] / second[name], 2) for name in second}
    report = {"second_quarter": second, "last_quarter": last, "ratios": ratios}
    sys.stdout.write(json.dumps(report, indent=2) + "\n")
    sys.exit(max(ratios.values()) > LIMIT)


if __name__ == "__main__":
    main()
