"""Does reconciliation find one øre, one missing row and one extra among a million, and how fast?

Before that it runs under traffic alone, through Debezium, where it has to find nothing.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import psutil

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.running.stack import open_stack
from tests.support.servers import Servers
from tests.support.site import COEXIST, Site, eventually

BOOKS = """
CREATE TABLE items (
    id bigint PRIMARY KEY, amount numeric(14, 2), currency char(3), booked date, text text
);
INSERT INTO items SELECT n, n %% 100000 / 100.0, (ARRAY['NOK', 'SEK'])[n %% 2 + 1],
    date '2026-01-01' + n %% 365, 'voucher ' || n FROM generate_series(1, %d) n
"""
# The connector is told of none of these.
UNSEEN = """
ALTER PUBLICATION coexist_books SET (publish = '');
UPDATE items SET amount = amount + 0.01 WHERE id = 4711;
DELETE FROM items WHERE id = 4712;
INSERT INTO items VALUES (0, 1, 'NOK', '2026-01-01', 'unseen')
"""
KINDS = ("missing", "extra", "different", "unsettled")
TOTALS = {"totals": [{"sum": "amount", "by": ["currency", "month(booked)"]}]}


@contextmanager
def traffic(site, database, rows):
    """Twenty updates a second, with ingest running."""

    def trade():
        while not ending.wait(0.05):
            database.execute(
                "UPDATE items SET amount = amount + 1 WHERE id = %s", [dice.randint(1, rows)]
            )

    dice, ending, thread = random.Random(1), Event(), Thread(target=trade)
    with site.ctx.drain_lock().held():
        ingest = psutil.Popen(
            [*COEXIST, "ingest", "--continuous"], cwd=site.root, stdout=sys.stderr
        )
        thread.start()
        try:
            yield
        finally:
            ending.set(), thread.join(), ingest.terminate(), ingest.wait()


def timed(site):
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen([*COEXIST, "reconcile", "--json"], cwd=site.root, stdout=output)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
        output.seek(0)
        [report] = json.load(output)
    found = {kind: report[kind] for kind in KINDS}
    unequal = sum(total["source"] != total["register"] for total in report["totals"])
    seconds = round(time.perf_counter() - started, 1)
    return found | {"totals_unequal": unequal, "seconds": seconds, "peak_mb": peak // 10**6}


def measure(folder, rows):
    site = Site(folder).table(topic="books.public.items", reconcile=TOTALS)
    project = site.ctx.project
    with (
        open_stack(project, None, Reporter()) as stack,
        SparkAccess(project, Reporter()) as site.spark,
    ):
        servers = Servers(stack)
        (database := servers.create_database("books")).execute(BOOKS % rows)
        with servers.capturing(site, "books", servers.postgresql_settings("books")):
            url = f"postgresql://postgres@127.0.0.1:{servers.postgresql.port}/books"
            servers.attach(site, database={"url": url, "password": servers.postgresql.password})
            eventually(lambda: site.catch_up() or site.store().checkpoint().rows == rows, 1800)
            site.compact(everything=True)
            results = {"quiet": timed(site)}
            with traffic(site, database, rows):
                results["under_traffic"] = timed(site)
            for statement in UNSEEN.split(";"):
                database.execute(statement)
            return results | {"three_faults": timed(site)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        results = measure(Path(folder, "project"), parser.parse_args().rows)
    sys.stdout.write(json.dumps(results, indent=2) + "\n")
    found = [[run[kind] for kind in KINDS] for run in results.values()]
    sys.exit(found != [[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 1, 0]])


if __name__ == "__main__":
    main()
