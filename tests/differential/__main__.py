"""Compares the register with live databases. See docs/design/contributing.md."""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.project.loader import load_project
from coexist_platform.running.stack import open_stack
from tests.differential.run import Run
from tests.support.mysql import MARIADBD, MYSQLD
from tests.support.servers import Servers
from tests.support.site import Site

KINDS = ("postgresql", "mariadb", "mysql")
_STATEMENTS_IN_ROUND = 4000


def say(text):
    sys.stdout.write(f"{time.strftime('%H:%M:%S')} {text}\n")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--statements", type=int, default=100_000, help="on each database")
    parser.add_argument("--seed", type=int, default=2026)
    parser.add_argument("--kills", type=int, default=5)
    parser.add_argument("--only", choices=KINDS, action="append")
    given = parser.parse_args()
    kinds = given.only or KINDS
    if ("mariadb" in kinds and not MARIADBD) or ("mysql" in kinds and not MYSQLD):
        parser.error("Install MariaDB's server, and run `make mysql`; or choose with --only.")
    rounds = max(given.kills, given.statements // _STATEMENTS_IN_ROUND, 1)
    folder = Path(tempfile.mkdtemp(prefix="coexist-differential-"))
    say(f"Seed {given.seed}, in {folder}, which is kept if it fails")
    host = load_project(Site(folder / "servers").root)
    with (
        open_stack(host, None, Reporter()) as stack,
        SparkAccess(host, Reporter()) as spark,
        Run(Servers(stack), spark, folder, kinds, given.seed, say) as run,
    ):
        run.go(given.statements, rounds, given.kills)
        differences = run.differences()
        for copy in run.copies:
            changes = sum(copy.site.store(table).checkpoint().sequence for table in copy.replicas)
            say(f"{copy.name}: {changes:,} changes")
    for difference in differences[:200]:
        say(difference)
    say(f"{len(differences):,} differences")
    if not differences:
        shutil.rmtree(folder)
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
