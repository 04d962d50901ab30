"""What is run. Each trial starts with new servers and tables, and ends by comparing the rows."""

import shutil
import subprocess
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property

import psutil

from benchmarks.three_numbers.delta import Delta
from benchmarks.three_numbers.measuring import (
    Written,
    age,
    ages_since,
    data_size,
    peak_memory,
    say,
    timed,
    wait_until,
    written_in_a_day,
)
from benchmarks.three_numbers.ours import Platform
from benchmarks.three_numbers.source import Source
from benchmarks.three_numbers.stock import StockSpark
from tests.support.site import COEXIST


@dataclass(frozen=True)
class Scale:
    small: int = 1_000_000
    large: int = 10_000_000
    warm_up_rows: int = 200_000
    warm_up_seconds: int = 30
    seconds: int = 90
    day_commits: int = 288
    baseline_commits: int = 5
    """Stock Hudi compacts after every five."""
    busy_tables: int = 20
    all_tables: int = 200
    rows_in_busy_table: int = 60_000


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

    def source(self, name, *arguments, **choices):
        source = Source(self.broker, f"{self.folder.name}_{name}", *arguments, **choices)
        self.callback(source.remove)
        return source

    def contenders(self, source):
        ours = self.platform.table(source)
        return ours, self.stock_spark.table(source), Delta(self.folder / "delta", ours)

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

    def age_of(self, table, midway=lambda: None):
        table.catch_up()
        with table.following():
            return age([table], self.scale.warm_up_seconds, self.scale.seconds, midway)

    def our_ages(self, ours, *, after_idle=False):
        platform, scale = self.platform, self.scale
        ours.catch_up()
        platform.check_keys([ours])
        servers = platform.servers()
        with ours.following(), peak_memory(lambda: [s.process() for s in servers]) as peak:
            found = age([ours], scale.warm_up_seconds, scale.seconds, platform.launch_next_run)
            if after_idle:
                wait_until(lambda: not platform.is_draining)
                time.sleep(10)
                since = time.time()
                next(ours.source.one_at_a_time(1))
                found["after_idle"] = round(float(ages_since([ours], since)[0]), 2)
        return found | {"peak_bytes": peak[0]}


def each(what, tables, measure):
    found = {}
    for table in tables:
        found[table.name] = measure(table)
        say(f"{what}, {table.name}: {found[table.name]}")
    return found


def small(trial, **kind):
    """A first load, a backlog of half as many changes as rows, live traffic, and an erasure."""
    trial.warm_up()
    source = trial.source("orders", trial.scale.small, **kind)
    tables = ours, *baselines = trial.contenders(source)
    found = {"load_seconds": each("First load", tables, lambda t: timed(t.catch_up))}
    source.change(trial.scale.small // 2)
    found["backlog_seconds"] = each("Backlog", tables, lambda t: timed(t.catch_up))
    ours.compact()
    found["age"] = each("Age", [ours], lambda t: trial.our_ages(t, after_idle=not kind))
    if not kind:
        found["age"] |= each("Age", baselines, trial.age_of)
    return found | _ending(tables, erases=not kind)


def sparse(trial):
    """The same from a source without full before images, whose changes are to recent rows."""
    return small(trial, pattern="recent", has_before_images=False)


def large(trial):
    source = trial.source("orders", trial.scale.large)
    tables = ours, stock, delta = trial.contenders(source)
    found = {"load_seconds": each("First load", tables, lambda t: timed(t.catch_up))}
    found["table_bytes"] = each("Size", tables, data_size)

    def baseline_day(table):
        table.catch_up()
        return written_in_a_day(table, trial.scale.baseline_commits)

    found["day"] = each("A day", [stock, delta], baseline_day)
    found["day"] |= each("A day", [ours], lambda t: _our_day(t, trial.scale))
    found["age"] = each("Age", [ours], trial.our_ages) | each("Age", [delta], trial.age_of)
    return found | _ending(tables, erases=True)


def partitioned(trial):
    """A day in a table that is partitioned by month, whose changes are to recent rows."""
    source = trial.source("orders", trial.scale.large, "recent")
    ours = trial.platform.table(source, by_month=True)
    ours.catch_up()
    found = {"table_bytes": each("Size", [ours], data_size)}
    found["day"] = each("A day", [ours], lambda t: _our_day(t, trial.scale))
    return found | _ending([ours], erases=False)


def tables(trial):
    """The same traffic spread over many tables, and then with many more that are idle."""
    scale, platform, all_tables, found = trial.scale, trial.platform, [], {}
    for name, count, rows in (
        ("busy", scale.busy_tables, scale.rows_in_busy_table),
        ("with_idle", scale.all_tables, 100),
    ):
        sources = [trial.source(f"t{n}", rows) for n in range(len(all_tables), count)]
        all_tables += [platform.table(source) for source in sources]
        platform.site.catch_up()
        platform.check_keys(all_tables)
        with platform.under_dagster():
            busy, warm_up = all_tables[: scale.busy_tables], 2 * scale.warm_up_seconds
            found[name] = age(busy, warm_up, scale.seconds, platform.launch_next_run)
        say(f"Age, {count} tables: {found[name]}")
    for table in all_tables:
        table.source.require_same_rows(table)
    return found


def memory(trial):
    """`coexist ingest`, with a Spark server that it starts itself."""
    source = trial.source("orders", trial.scale.small)
    ours, found = trial.platform.table(source), {}
    ours.catch_up()
    trial.platform.close()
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


def _our_day(ours, scale):
    ours.catch_up()
    day, written = written_in_a_day(ours, scale.day_commits), Written(ours.folders)
    seconds = timed(ours.compact)
    weekly = {"compaction_bytes": written.look(), "compaction_seconds": seconds}
    return day | weekly | {"bytes": day["bytes"] + weekly["compaction_bytes"] // 7}


def _ending(tables, *, erases):
    ours, found = tables[0], {}
    for table in tables:
        table.catch_up()
    ours.source.require_same_rows(*tables)
    if erases:
        key = ours.source.orders.forget_one()
        found["erasure_seconds"] = each("Erasure", [ours], lambda t: t.erase(key))
        ours.source.require_same_rows(ours)
    return found


TRIALS = {trial.__name__: trial for trial in (small, large, partitioned, tables, memory, sparse)}
