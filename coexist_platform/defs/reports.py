"""Periodically reports each table's commits to Dagster as one materialization, with its checks."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import dagster as dg

from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.defs.metadata import materialization, progress_figures, topic_key
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.defs.shown_checks import ShownChecks
from coexist_platform.ingest.follow import Follower, Round
from coexist_platform.ingest.progress import Progress
from coexist_platform.monitoring.checks.catalog import CheckResult, run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures
from coexist_platform.monitoring.report.numbers import three_numbers

Events = Iterator[dg.AssetMaterialization]
Findings = tuple[ShownChecks, list[CheckResult], Figures]

# The interval doubles after each report: early feedback, without flooding Dagster's history.
_FIRST_WAIT, _LONGEST_WAIT = 15, 120
_ANSWERS_KEPT = 15
# A report is some twenty events. With many tables to report, they are spread out.
_MANY_TABLES, _REST_PER_REPORT, _LONGEST_REST = 8, 5, 5


class _Checking(NamedTuple):
    table: str
    began: float
    findings: Future[Findings]


class Reports:
    """Reports an ingest run's progress. Checks run on a thread, so they never block ingest."""

    def __init__(
        self, context: dg.OpExecutionContext, register: RegisterResource, follower: Follower
    ) -> None:
        self._context = context
        self._register = register
        self._follower = follower
        self._checker = ThreadPoolExecutor(1, "checks")
        self._checking: _Checking | None = None
        self._rests_until = 0.0
        self._inspection = Inspection(follower.ctx, thorough=False)
        self._inspected_at = time.monotonic()
        self._unreported: dict[str, Progress | None] = {}
        self._records: dict[str, Counter[dg.AssetKey]] = defaultdict(Counter)
        self._not_before: dict[str, float] = {}
        self._reported: Counter[str] = Counter()
        self._last_problem: dict[str, str] = {}

    def add(self, finished: Round) -> None:
        for spec, outcome in finished:
            earlier = self._unreported.get(spec.name)
            if progress := outcome.progress:
                self._unreported[spec.name] = earlier + progress if earlier else progress
                if spec.source.topic:
                    self._records[spec.name][topic_key(self._register, spec)] += progress.counts[
                        "records"
                    ]
                self._last_problem.pop(spec.stream_name, None)
                for notice in progress.notices:
                    self._context.log.warning(for_the_ui(f"{spec.name}: {notice}"))
            elif outcome.error and self._last_problem.get(spec.stream_name) != describe(
                outcome.error
            ):
                self._unreported[spec.name] = earlier
                self._not_before.pop(spec.name, None)
                self._last_problem[spec.stream_name] = describe(outcome.error)
                self._context.log.error(for_the_ui(f"{spec.name}: {describe(outcome.error)}"))

    def due(self) -> Events:
        """Yield the next report that is due. One table per call, so that ingest is not delayed."""
        now = time.monotonic()
        if self._checking and self._checking.findings.done():
            (table, began, findings), self._checking = self._checking, None
            yield from self._report(table, *findings.result())
            self._rests_until = time.monotonic() + self._rest_after(began)
        elif not self._checking and now >= self._rests_until:
            waiting = (t for t in self._unreported if now >= self._not_before.get(t, 0))
            if table := min(waiting, key=self._reported.__getitem__, default=""):
                self._checking = _Checking(table, now, self._checker.submit(self._check, table))

    def remaining(self, *, is_paced: Callable[[], bool]) -> Events:
        self.close()
        inspection = Inspection(self._follower.ctx, thorough=False)
        for table in list(self._unreported):
            began = time.monotonic()
            yield from self._report(table, *self._findings(inspection, table))
            time.sleep(is_paced() * self._rest_after(began))

    def _rest_after(self, began: float) -> float:
        is_crowded = len(self._unreported) > _MANY_TABLES
        return is_crowded * min(_LONGEST_REST, _REST_PER_REPORT * (time.monotonic() - began))

    def close(self) -> None:
        self._checker.shutdown(cancel_futures=True)

    def _check(self, table: str) -> Findings:
        started, ctx = time.monotonic(), self._follower.ctx
        if started - self._inspected_at > _ANSWERS_KEPT or self._inspection.ctx is not ctx:
            self._inspection, self._inspected_at = Inspection(ctx, thorough=False), started
        findings = self._findings(self._inspection, table)
        self._not_before[table] = started + min(
            _FIRST_WAIT * 2 ** self._reported[table], _LONGEST_WAIT
        )
        self._reported[table] += 1
        return findings

    def _findings(self, inspection: Inspection, table: str) -> Findings:
        shown = ShownChecks(self._context.instance, self._register)
        return shown, run_checks(inspection, table), three_numbers(inspection.ctx, table)

    def _report(
        self, table: str, shown: ShownChecks, results: list[CheckResult], figures: Figures
    ) -> Events:
        if progress := self._unreported.pop(table):
            # Dagster never writes to a topic, so the records read count as its materialization.
            for topic, records in self._records.pop(table, {}).items():
                yield dg.AssetMaterialization(topic, metadata={"records": records})
            figures = progress_figures(progress) | figures
            with suppress(CoexistError, OSError):  # The checks say what is wrong.
                if made := materialization(self._register, self._follower.ctx, table, figures):
                    yield made
        shown.report(results)
