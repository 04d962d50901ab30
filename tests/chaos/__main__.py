"""Runs two systems into the register while its processes, its disk and its clock fail."""

import argparse
import json
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from coexist_platform import Register
from coexist_platform.demo.story.write_back import turn_on_write_back
from coexist_platform.embedded.dagster import stop_dagster
from tests.chaos.broken_writer import commit_offsets_first
from tests.chaos.faults import Faults, deck, drawn
from tests.chaos.judge import COLUMNS, Judge, Wrong
from tests.chaos.world import WITH_VIEWS, open_world


def say(text):
    sys.stderr.write(f"{time.strftime('%H:%M:%S')} {text}\n")


def play(judge, seed, names, wanted):
    world, faults, landed = judge.world, Faults(judge, seed), Counter()
    tables = [Register(world.root).table(name) for name in COLUMNS]
    world.awaited(lambda: all(len(table.snapshot()) for table in tables))
    world.ctx = turn_on_write_back(world.ctx, world.stage.database)
    world.start_writer()
    with world.company.still:
        judge.settle()
    for number, name in enumerate(names):
        has_landed = faults.inflict(name, number)
        landed[name] += has_landed
        say(f"{landed.total()}: {name}{'' if has_landed else ' (did not land)'}")
        world.tend(), judge.follow()
        if landed.total() == wanted:
            break
    return +landed


def require_right(judge):
    """Only Dagster is left to bring it about."""
    judge.world.stop_writer()
    judge.settle(judge.unfinished_erasures)
    judge.world.finish(judge.world.command("compact", "--all", WITH_VIEWS))
    if found := judge.differences_by_spark() + judge.differences_in_views():
        raise Wrong(" ".join(found))
    if found := judge.files_with(judge.world.erased):
        raise Wrong(f"An erased value is in {', '.join(found)}.")


def require_sharp_eyes(judge):
    """The judge has to see a living customer, a wrong value, and a row that a writer loses."""
    world = judge.world
    if not judge.files_with(list(world.company.truth["customers"])[:1]):
        raise Wrong("The search for erased values is blind.")
    stop_dagster(world.ctx.project)
    with world.stage.database.connect("erp") as erp:
        erp.execute("INSERT INTO invoices VALUES (1000, NULL, current_date)")
        orders = sorted(world.company.truth["orders"])
        middle = [orders[len(orders) // 2]]
        erp.execute("UPDATE orders SET amount = amount + 0.01 WHERE order_id = %s", middle)
    exit_code = 0
    while not exit_code:  # Debezium has yet to send it.
        (broken := world.command("ingest", "invoices", first=commit_offsets_first)).join()
        exit_code = broken.exitcode
    (sound := world.command("ingest", "invoices")).join()
    found = list(judge.differences())
    tables = {finding.split()[0] for finding in found}
    if (exit_code, sound.exitcode) != (-signal.SIGKILL, 0) or tables != {"invoices", "orders"}:
        raise Wrong("A wrong value, or a writer that loses a row, was not caught.")
    return found


def main():
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="how many have to land")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--only", nargs="+", choices=sorted(set(deck())), metavar="FAULT")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="coexist-chaos-"))
    folder.chmod(0o711)
    say(f"Seed {given.seed}, in {folder}")
    try:
        with open_world(folder, given.seed) as world:
            judge = Judge(world)
            landed = play(judge, given.seed, given.only or drawn(given.seed), given.faults)
            with world.company.still:
                require_right(judge)
                caught = require_sharp_eyes(judge)
    except Wrong as wrong:
        sys.exit(
            f'{wrong}\nIt is kept in {folder}. To replay: make chaos ARGS="--seed {given.seed}"'
        )
    shutil.rmtree(folder)
    report = {"seed": given.seed, "faults": landed.total(), "erasures": len(world.erased)}
    report |= {"landed": dict(sorted(landed.items())), "with_a_broken_writer": caught}
    sys.stdout.write(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
