"""The run that the sensor launches. It drains every table while changes keep coming.

A run for each batch would add five to ten seconds of lag, and fill Dagster's history.
"""

import time
from collections.abc import Iterator
from contextlib import closing

import dagster as dg

from coexist_platform.defs.metadata import (
    check_evaluation,
    progress_metadata,
    topic_materialization,
)
from coexist_platform.defs.resources import (
    KafkaResource,
    SparkResource,
    StorageResource,
    workbench_of,
)
from coexist_platform.ingest.follow import Follower, Round
from coexist_platform.ingest.progress import Progress
from coexist_platform.measures.checks import run_checks
from coexist_platform.model.errors import describe
from coexist_platform.services.drain_lock import DrainLock

LONGEST_RUN = 600
_LONGEST_IDLE = 30
_REPORT_INTERVAL = 15
_TIME_IN_CHECKS = 0.05


@dg.op(out={})
def drain_tables(
    context: dg.OpExecutionContext,
    storage: StorageResource,
    kafka: KafkaResource,
    spark: SparkResource,
) -> Iterator[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
    with (
        workbench_of(storage, kafka, spark) as bench,
        (lock := DrainLock(bench.project)).held() as ours,
    ):
        if not ours:
            context.log.info("Another run is already draining the tables.")
            return
        follower, deadline = Follower(bench), time.monotonic() + LONGEST_RUN
        reports = _Reports(context, follower)
        with closing(follower.rounds()) as rounds:
            for finished in rounds:
                reports.add(finished)
                yield from reports.due()
                is_done = follower.idle_seconds > _LONGEST_IDLE or time.monotonic() > deadline
                if is_done or lock.is_asked_to_stop:
                    break
        reports.add(follower.last_round())
        yield from reports.due(everything=True)


@dg.job(executor_def=dg.in_process_executor)
def drain_kafka() -> None:
    """Applies changes from Kafka to every table, until they stop coming or ten minutes pass."""
    drain_tables()


class _Reports:
    """Gathers each table's commits into a materialization, with its checks, now and then."""

    def __init__(self, context: dg.OpExecutionContext, follower: Follower) -> None:
        self._context = context
        self._follower = follower
        self._unreported: dict[str, Progress | None] = {}
        self._not_before: dict[str, float] = {}
        self._last_problem: dict[str, str] = {}

    def add(self, finished: Round) -> None:
        for spec, outcome in finished:
            earlier = self._unreported.get(spec.name)
            if progress := outcome.progress:
                self._unreported[spec.name] = earlier + progress if earlier else progress
                self._last_problem.pop(spec.name, None)
                for notice in progress.notices:
                    self._context.log.warning(f"{spec.name}: {notice}")
            elif outcome.error and self._last_problem.get(spec.name) != describe(outcome.error):
                self._unreported[spec.name] = earlier
                self._last_problem[spec.name] = describe(outcome.error)
                self._context.log.error(f"{spec.name}: {describe(outcome.error)}")

    def due(
        self, *, everything: bool = False
    ) -> Iterator[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
        for table in list(self._unreported):
            started = time.monotonic()
            if not everything and started < self._not_before.get(table, 0):
                continue
            if progress := self._unreported.pop(table):
                if spec := self._follower.bench.project.tables.get(table):
                    yield topic_materialization(spec, progress)
                yield dg.AssetMaterialization(table, metadata=progress_metadata(progress))
            for result in run_checks(self._follower.bench, table):
                yield check_evaluation(self._context.instance, result)
            # Checks read the table, so a large one reports less often.
            wait = max(_REPORT_INTERVAL, (time.monotonic() - started) / _TIME_IN_CHECKS)
            self._not_before[table] = started + min(wait, LONGEST_RUN)
            if not everything:
                return  # One table a round, so that the writers are not kept waiting.
