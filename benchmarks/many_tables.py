"""What a project costs as its tables grow in number. See docs/design/performance.md."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import dagster as dg

from benchmarks.three_numbers.measuring import costs, say, timed, wait_until, wait_until_reached
from benchmarks.three_numbers.ours import Platform
from benchmarks.three_numbers.source import Broker, Source, play_traffic
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded import streaming
from coexist_platform.embedded.dagster import reload_definitions
from coexist_platform.embedded.server import Server
from coexist_platform.running.stack import open_stack
from tests.support.site import Site

BUSY, ROWS = 50, 100
_SPELL = 300


def measure(platform, tables):
    site, project = platform.site, platform.site.ctx.project
    names = sorted(table.source.topic for table in tables)
    site.catch_up()
    platform.check_keys(tables)
    dagster = Server.of(project, "dagster")
    found = {"definitions, s": timed(load_definitions, project.root)}
    with platform.under_dagster(), dg.DagsterInstance.from_config(str(dagster.folder)) as instance:
        found["reload, s"] = timed(reload_definitions, project)
        found["first checks, s"] = timed(wait_until, partial(_are_shown, instance, names))
        say(f"{len(tables)} tables: {found}")

        started = time.time()
        found["idle, cores"] = costs([], lambda: [dagster.process()], _SPELL)["cores"]
        found["checks when idle, s"] = _round_of_checks(instance, names, started)
        say(f"{len(tables)} tables: {found}")

        started, busy = time.time(), tables[:: len(tables) // BUSY]
        with ThreadPoolExecutor(1) as helper:
            traffic = helper.submit(play_traffic, [table.source for table in busy], _SPELL)
            seconds = [time.sleep(_SPELL / 6) or timed(site.run, "status") for _ in range(3)]
            traffic.result()
        found["status when busy, s"] = statistics.median(seconds)
        found["checks when busy, s"] = _round_of_checks(instance, names, started)
        wait_until_reached(busy)
    for table in tables:
        table.source.require_same_rows(table)
    return found


def load_definitions(root):
    command = ["-m", "dagster", "definitions", "validate", "-m", "coexist_platform.definitions"]
    subprocess.run([sys.executable, *command], cwd=root, check=True, capture_output=True)


def _are_shown(instance, names):
    time.sleep(5)
    keys = [dg.AssetCheckKey(dg.AssetKey(name), "lag") for name in names]
    shown = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return len(shown) == len(names)


def _round_of_checks(instance, names, since):
    """Seconds until every table had been checked. The sensor's cursor is the last that it did."""
    [state] = (s for s in instance.all_instigator_state() if s.instigator_name == "table_health")
    ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id)
    place, done = None, 0
    for tick in (tick for tick in reversed(ticks) if tick.cursor and tick.end_timestamp):
        earlier, place = place, names.index(tick.cursor)
        if tick.timestamp >= since and (done := done + (place - earlier) % len(names)) >= len(
            names
        ):
            return round(tick.end_timestamp - since)
    return f"over {_SPELL}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 1000])
    with tempfile.TemporaryDirectory(prefix="coexist-bench-") as folder:
        project, reporter = Site(Path(folder, "servers")).ctx.project, Reporter()
        with open_stack(project, None, reporter) as stack:
            stack.run("kafka", partial(streaming.start_kafka, project, reporter))
            stack.run("registry", partial(streaming.start_registry, project, reporter))
            broker = Broker(project)
            for count in parser.parse_args().counts:
                sources = [Source(broker, f"t{count}_{n}", ROWS) for n in range(count)]
                with closing(Platform(Path(folder, str(count)), broker)) as platform:
                    found = measure(platform, platform.tables(sources))
                sys.stdout.write(f"{count} tables: {found}\n")


if __name__ == "__main__":
    main()
