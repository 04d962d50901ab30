"""A project to test in."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.arrow import plain_values
from coexist_platform.core.signature import signed
from coexist_platform.core.values import to_json
from coexist_platform.erasure import operations
from coexist_platform.erasure.ids import given_ids
from coexist_platform.ingest.catch_up import catch_up, ingest_file
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.maintenance.cleaning import clean
from coexist_platform.maintenance.compaction import compact
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.project.approvals_file import append_approvals
from coexist_platform.project.loader import load_project
from coexist_platform.read.points import point_at
from coexist_platform.read.rows import select_rows
from coexist_platform.read.table import Table
from coexist_platform.repair.dead_letters import choose_letters, replay_letters
from coexist_platform.repair.rebuild import rebuild
from coexist_platform.sources.connections import Sources
from coexist_platform.table.journal.maintenance import clean_journal, plan_journal_cleaning
from tests.support.events import TOPIC
from tests.support.feeds import feed_of
from tests.support.memory import MemoryContext, MemoryTable

COEXIST = [sys.executable, "-m", "coexist_platform"]


class Site:
    """Its tables are in memory, unless it is given a Spark, or they are to be `on_disk`."""

    def __init__(self, root, spark=None, *, on_disk=False):
        self.root = root
        self.memory = defaultdict(MemoryTable)
        self.spark, self._on_disk = spark, on_disk
        (root / "assets").mkdir(parents=True)
        (root / "resources").mkdir()
        if spark:
            spark()  # Replaces a session that a restart has ended, which Dagster would pick up.
            self.resources("spark", spark={"remote": spark.start()})

    def resources(self, file, **settings):
        (self.root / "resources" / f"{file}.yaml").write_text(json.dumps(settings))

    def table(self, name="items", key=("id",), topic=TOPIC, source=None, approved=True, **settings):
        spec = {"key": key, "sources": {"erp": {"topic": topic, **(source or {})}}, **settings}
        (self.root / "assets" / f"{name}.yaml").write_text(json.dumps(spec, ensure_ascii=False))
        return self.approve() if approved else self

    def approve(self):
        """Whatever waits, with none of the command's scruples."""
        proposals = load_project(self.root).proposals.values()
        append_approvals(self.root, [proposal.signed(signed("Kari")) for proposal in proposals])
        return self

    @property
    def ctx(self):
        project = load_project(self.root)
        parts = (project, Sources(project), Ledger(project))
        if self.spark or self._on_disk:
            return Context(*parts, self.spark or _no_spark)
        return MemoryContext(*parts, lambda: None, self.memory)

    def spec(self, name="items"):
        return load_project(self.root).table(name)

    def store(self, name="items"):
        return self.ctx.store(self.spec(name))

    def ingest(self, records, name="items", source="erp"):
        """Returns what it is left waiting for."""
        ingest = TableIngest(self.ctx, self.spec(name).through(source), feed_of(records))
        while progress := ingest.step():
            if progress.waits_for:
                return progress.waits_for
        return None

    def ingest_in_batches_of(self, size, records):
        for end in range(size, len(records) + size, size):
            self.ingest(records[:end])

    def ingest_file(self, path, *names):
        ctx = self.ctx
        _raise_errors(ingest_file(ctx, ctx.project.select(names), path, named=bool(names)))

    def catch_up(self, *names):
        ctx = self.ctx
        with ctx.sources:
            _raise_errors(catch_up(ctx, ctx.project.select(names)))

    def rows(self, name="items"):
        stored = self.store(name)
        rows = select_rows(stored, point_at(stored, None))
        return [
            {c.name: to_json(v, c.type) for c, v in zip(rows.columns, r, strict=True)}
            for r in rows.plain()
        ]

    def reader(self, name="items"):
        """What `Register.table` gives, but for tables in memory too."""
        return Table(load_project(self.root), self.store(name))

    def values(self, name="items"):
        return [tuple(row.values()) for row in self.rows(name)]

    def types(self, name="items"):
        return {column.name: str(column.type) for column in self.store(name).checkpoint().columns}

    def changes(self, name="items"):
        """The journal as (op, before, after), without the lines that changed nothing."""
        store = self.store(name)
        checkpoint = store.checkpoint()
        return [
            line
            for entries in store.journal.changes(checkpoint)
            for line in zip(
                entries["op"].to_pylist(),
                _images(entries["before"], checkpoint.columns),
                _images(entries["after"], checkpoint.columns),
                strict=True,
            )
            if line[0] != "unchanged"
        ]

    def compact(self, name="items", **choices):
        return compact(self.ctx, self.spec(name), **choices)

    def clean(self, name="items"):
        return clean(self.ctx, self.spec(name))

    def rebuild(self, name="items"):
        return rebuild(self.ctx, self.spec(name))

    def clean_journal(self, gone_by=None, name="items"):
        """Merge its files, and remove the entries that were written by that time."""
        store, kept = self.store(name), timedelta(days=7)
        now = gone_by + kept if gone_by else datetime.now(UTC)
        checkpoint = store.checkpoint()
        plan = plan_journal_cleaning(store.journal, checkpoint, now, kept, timedelta(0))
        with store.tidying() as lease:
            clean_journal(store.journal, plan, checkpoint, lease)

    def check(self, check, name="items", *, thorough=True):
        ctx = self.ctx
        with ctx.sources:
            return run_checks(Inspection(ctx, thorough=thorough), name, [check])[0]

    def erase(self, *ids, subject="customer", **choices):
        ctx = self.ctx
        with ctx.sources:
            people = given_ids(ctx.project, subject, ids)
            return operations.erase(ctx, subject, people, signed("Kari"), **choices)

    def erasing(self, operation, *arguments, **choices):
        ctx = self.ctx
        with ctx.sources:
            return operation(ctx, *arguments, **choices)

    def receipt(self, number=1):
        return self.ctx.ledger.erasures.all()[number - 1].receipt

    def letters(self):
        return choose_letters(self.ctx)

    def replay(self, *numbers):
        return dict(replay_letters(self.ctx, choose_letters(self.ctx, numbers)))

    def notices(self, name="items"):
        return "\n".join(self.ctx.ledger.notices.of(name))

    def run(self, *arguments, expect=0, env=None):
        command = [*COEXIST, *map(str, arguments)]
        environment = os.environ | (env or {})
        done = subprocess.run(
            command,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=environment,
        )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done


def _no_spark():
    raise AssertionError("Spark was asked for.")


def _raise_errors(outcomes):
    for _, outcome in list(outcomes):
        if outcome.error:
            raise outcome.error


def _images(images, columns):
    rows = pa.Table.from_struct_array(images)
    by_column = [[to_json(v, c.type) for v in plain_values(rows[c.name], c.type)] for c in columns]
    present = images.is_valid().to_pylist()
    return [
        row if has else None for row, has in zip(zip(*by_column, strict=True), present, strict=True)
    ]


def eventually(condition, seconds=120):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.1)
    return result
