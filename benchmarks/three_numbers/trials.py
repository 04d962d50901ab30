"""What is run. Each trial starts with new servers and tables, and ends by comparing the rows."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from operator import methodcaller

import psutil

from benchmarks.revisions import RELEASE, ROOT, check_out
from benchmarks.three_numbers.buyers import Erasures, choose_buyers
from benchmarks.three_numbers.commands import Commands
from benchmarks.three_numbers.delta import Delta
from benchmarks.three_numbers.measuring import (
    age,
    peak_memory,
    say,
    timed,
    wait_until_reached,
    written_in_a_day,
)
from benchmarks.three_numbers.ours import Platform
from benchmarks.three_numbers.paimon import Paimon
from benchmarks.three_numbers.source import JsonSource, Source
from benchmarks.three_numbers.stock import StockSpark
from benchmarks.three_numbers.targets import OURS, RELEASED, UNPACED
from tests.support.site import COEXIST


@dataclass(frozen=True)
class Scale:
    small: int = 1_000_000
    large: int = 10_000_000
    json_rows: int = 200_000
    warm_up_rows: int = 200_000
    warm_up_seconds: int = 25
    seconds: int = 60
    paced_seconds: int = 240
    """Long enough to hold a log merge of the large table, at its default pace."""
    day_commits: int = 288
    baseline_commits: int = 5
    """Stock Hudi compacts after every five."""
    people: int = 1000
    busy_tables: int = 50
    idle_tables: int = 450
    rows_in_busy_table: int = 20_000


class Trial(ExitStack):
    def __init__(self, folder, broker, scale):
        super().__init__()
        self.folder, self.broker, self.scale = folder, broker, scale

    @cached_property
    def platform(self):
        return self.enter_context(closing(Platform(self.folder / "project", self.broker)))

    @cached_property
    def stock_spark(self):
        return self.enter_context(closing(StockSpark(self.folder / "stock")))

    def source(self, name, *arguments, kind=Source, **choices):
        source = kind(self.broker, f"{self.folder.name}_{name}", *arguments, **choices)
        self.callback(source.remove)
        return source

    def contenders(self, source):
        ours = self.platform.table(source)
        paimon = self.enter_context(closing(Paimon(self.folder / "paimon", ours)))
        return ours, self.stock_spark.table(source), Delta(self.folder / "delta", ours), paimon

    def warm_up(self):
        """So that no figure has a JVM's start, or its first compiling, in it."""
        source = self.source("warm_up", self.scale.warm_up_rows)
        tables = self.contenders(source)
        for changes in (0, self.scale.warm_up_rows // 2, 500):
            source.change(changes)
            for table in tables:
                table.catch_up()
        (self.platform.site.root / "assets" / f"{source.topic}.yaml").unlink()
        for folder in (*tables[0].folders, tables[0].work_folder):
            shutil.rmtree(folder)

    def age_of(self, table):
        table.catch_up()
        with table.following():
            return age([table], self.scale.warm_up_seconds, self.scale.seconds)

    def our_age(self, tables, warm_up, seconds, midway=None):
        """Under Dagster. Midway it changes from one run to the next, unless given other work."""
        platform, servers = self.platform, self.platform.servers()

        def processes():
            return [server.process() for server in servers]

        platform.site.catch_up()
        platform.check_keys(tables)
        with platform.under_dagster(), peak_memory(processes) as peak:
            # Like the contenders' streams, the run has started before the traffic does.
            for table in tables:
                table.source.change(1)
            wait_until_reached(tables)
            found = age(tables, warm_up, seconds, midway or platform.launch_next_run, processes)
        return found | {"peak_bytes": peak[0]}

    def our_ages(self, source):
        """At the default pace, and then with `commit_interval: 0s`."""
        found = {}
        for name, settings, seconds in (
            (OURS, {}, self.scale.paced_seconds),
            (UNPACED, {"commit_interval": "0s"}, self.scale.seconds),
        ):
            table = self.platform.table(source, **settings)
            found[name] = self.our_age([table], self.scale.warm_up_seconds, seconds)
            say(f"Age, {name}: {found[name]}")
        return found


def each(what, tables, measure):
    found = {}
    for table in tables:
        found[table.name] = measure(table)
        say(f"{what}, {table.name}: {found[table.name]}")
    return found


def _load_and_backlog(tables, changes):
    found = {"load_seconds": each("First load", tables, lambda t: timed(t.catch_up))}
    return found | _backlog(tables, changes)


def _backlog(tables, changes):
    tables[0].source.change(changes)
    return {"backlog_seconds": each("Backlog", tables, lambda t: timed(t.catch_up))}


def small(trial):
    """From a source that sends full before images."""
    trial.warm_up()
    source = trial.source("orders", trial.scale.small)
    tables = _, *baselines = trial.contenders(source)
    found = _load_and_backlog(tables, trial.scale.small // 2)
    # The backlog's logs make a compaction due, which the first spell then holds.
    found["age"] = trial.our_ages(source)
    found["age"] |= each("Age", baselines, trial.age_of)
    _require_same_rows(tables)
    return found


def large(trial):
    """From a source that sends none, as most ERPs do."""
    scale, source = trial.scale, trial.source("orders", trial.scale.large, has_before_images=False)
    tables = ours, *baselines = trial.contenders(source)
    found = {"load_seconds": each("First load", [ours], lambda t: timed(t.catch_up))}
    with ThreadPoolExecutor(len(baselines)) as loaders:  # Untimed, to save many minutes.
        list(loaders.map(lambda table: table.catch_up(), baselines))
    found |= _backlog(tables, scale.small // 2)
    found["age_while_compacting"] = trial.our_age(
        [ours], scale.warm_up_seconds, scale.seconds, ours.compact
    )
    say(f"Age while compacting: {found['age_while_compacting']}")
    found["table_bytes"] = {OURS: sum(s.base_size for s in ours.store.files().current.values())}

    def day(table):
        table.catch_up()
        return written_in_a_day(
            table, scale.day_commits if table is ours else scale.baseline_commits
        )

    found["day"] = each("A day", [*baselines, ours], day)
    # A day is too short to hold the compaction that `max_wait` brings about.
    found["day"][OURS]["bytes"] += round(
        found["table_bytes"][OURS] * (timedelta(days=1) / ours.store.spec.compact_after)
    )
    found["key_seconds"] = each("A read by key", [ours], lambda t: t.read_by_key())
    found["age"] = trial.our_ages(source)
    found["age"] |= each("Age", baselines[1:], trial.age_of)
    _require_same_rows(tables)
    return found


def release(trial):
    """Whole commands, beside those of the last release."""
    scale, found = trial.scale, {}
    trees = {OURS: ROOT, RELEASED: check_out(RELEASE, trial.folder / "code")}
    for case, rows, choices in (
        ("avro", scale.small, {}),
        ("avro_without_images", scale.small, {"has_before_images": False}),
        ("json", scale.json_rows, {"kind": JsonSource}),
    ):
        source = trial.source(case, rows, **choices)
        tables = [Commands(n, code, trial.folder / case / n, source) for n, code in trees.items()]
        found[case] = _load_and_backlog(tables, rows // 2)
        source.require_same_rows(*tables)
    return found


def tables(trial):
    """The same traffic spread over many tables, beside many more that are idle."""
    scale, platform = trial.scale, trial.platform
    sizes = [scale.rows_in_busy_table] * scale.busy_tables + [100] * scale.idle_tables
    every = platform.tables([trial.source(f"t{n}", rows) for n, rows in enumerate(sizes)])
    platform.site.catch_up()
    platform.check_keys(every[scale.busy_tables :])
    found = trial.our_age(every[: scale.busy_tables], 2 * scale.warm_up_seconds, scale.seconds)
    say(f"Age, {len(every)} tables: {found}")
    for table in every:
        table.source.require_same_rows(table)
    return found


def memory(trial):
    """Of `coexist ingest`."""
    source = trial.source("orders", trial.scale.small)
    ours, found = trial.platform.table(source), {}
    ours.catch_up()
    for name, changes in (
        ("backlog", 3 * trial.scale.small // 10),
        ("tenfold", 3 * trial.scale.small),
    ):
        source.change(changes)
        command = [*COEXIST, "ingest", "--project", trial.platform.site.root]
        ingest = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with peak_memory(lambda ingest=ingest: [ingest]) as peak:
            if ingest.wait():
                raise SystemExit("`coexist ingest` has failed.")
        found[name] = {"changes": changes, "peak_bytes": peak[0]}
        say(f"Memory: {found[name]}")
    source.require_same_rows(ours)
    return found


def erasure(trial):
    """Request to proof, beside the last release, which neither finds nor redacts mentions."""
    code, found = check_out(RELEASE, trial.folder / "code"), {}
    for size in ("small", "large"):
        source, folder = trial.source(size, rows := getattr(trial.scale, size)), trial.folder / size
        ours = Erasures(OURS, ROOT, folder / OURS, source, redact_mentions=True)
        tables = [ours, theirs := Erasures(RELEASED, code, folder / RELEASED, source)]
        for changes in (0, rows // 100):
            source.change(changes)
            for table in tables:
                table.catch_up()
        source.require_same_rows(*tables)
        first, one, *crowd = buyers = choose_buyers(source.orders, 2 + trial.scale.people)
        for table in tables:
            table.add_buyers(buyers)
        with theirs.with_spark_of_release():
            each("Warming up", tables, methodcaller("erase", [first]))
            found[size] = {"one": each("One person", tables, methodcaller("erase", [one]))}
        found[size]["crowd"] = each("Many people", [ours], methodcaller("erase", crowd))
        theirs.require_gone([first, one], mentions_too=False)
        ours.require_gone(buyers, mentions_too=True)
    return found


def _require_same_rows(tables):
    for table in tables:
        table.catch_up()
    tables[0].source.require_same_rows(*tables)


TRIALS = {trial.__name__: trial for trial in (small, large, release, erasure, tables, memory)}
