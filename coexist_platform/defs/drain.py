"""The ingest job that `kafka_offsets` launches. It runs while a group's tables receive changes.

A run for each batch would add five to ten seconds of lag, and fill Dagster's history.
"""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import dagster as dg

from coexist_platform.core.errors import suggest
from coexist_platform.defs.jobs import OURS
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.defs.reports import Reports
from coexist_platform.embedded.drain_lock import DrainLock
from coexist_platform.ingest.follow import Follower, commits_in
from coexist_platform.maintenance.background import BackgroundMaintenance
from coexist_platform.migration.write_back.running import BackgroundWriteBack
from coexist_platform.project.settings import DEFAULT_GROUP

GROUP_TAG = "coexist/group"
LONGEST_RUN = 600
# Dagster launches its queue one by one, and each launch takes seconds.
_TAGS = OURS | {GROUP_TAG: DEFAULT_GROUP, "dagster/priority": "10"}
_TIME_TO_HAND_OVER = 120
_LONGEST_IDLE = 30
# Events are in the UI already. Printing them too would add megabytes a day to the log.
_QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "WARNING"}}}}


@dg.op(out={})
def drain_tables(
    context: dg.OpExecutionContext,
    coexist_register: RegisterResource,
) -> Iterator[dg.AssetMaterialization]:
    with coexist_register.opened() as ctx:
        group = context.run.tags.get(GROUP_TAG, DEFAULT_GROUP)
        if group not in (known := ctx.project.settings.ingest.group_names):
            raise dg.Failure(f"{GROUP_TAG}: There is no group `{group}`. {suggest(group, known)}")
        lock, follower = ctx.drain_lock(group), Follower(ctx, group=group)
        if lock.is_taken:
            with suppress(Exception):  # The affected tables report the error when they ingest.
                follower.warm_up()
        with lock.held() as ours:
            if ours:
                yield from _drain(
                    context, Reports(context, coexist_register, follower), follower, lock, group
                )
            else:
                context.log.info("Another run is already draining the tables.")


def _drain(
    context: dg.OpExecutionContext,
    reports: Reports,
    follower: Follower,
    lock: DrainLock,
    group: str,
) -> Iterator[dg.AssetMaterialization]:
    deadline = time.monotonic() + LONGEST_RUN + _TIME_TO_HAND_OVER
    with BackgroundMaintenance() as maintenance, closing(reports):
        writing_back = BackgroundWriteBack(follower.ctx, follower.ctx.project.group(group))
        with closing(follower.rounds()) as rounds, writing_back:
            for finished in rounds:
                ctx, idle = follower.ctx, min(follower.idle_seconds, writing_back.idle_seconds)
                is_done = idle > _LONGEST_IDLE or time.monotonic() > deadline
                problems = maintenance.tend(ctx, [] if is_done else commits_in(finished))
                for problem in (*problems, *writing_back.tend(ctx, ctx.project.group(group))):
                    context.log.warning(for_the_ui(problem))
                reports.add(finished)
                yield from reports.due()
                # Keep ingesting while the run waits for background compaction to finish.
                is_over = is_done and not maintenance.is_busy
                if is_over or lock.has_successor or lock.is_asked_to_stop:
                    break
            # Release the lock before waiting for in-flight commits: one may be a long first load.
            lock.hand_over()
        reports.add(follower.last_round())
        yield from reports.remaining(is_paced=lock.is_with_another_run)


@dg.job(executor_def=dg.in_process_executor, config=_QUIET_CONSOLE, tags=_TAGS)
def drain_kafka() -> None:
    """Ingests a group of tables and writes back, until it is idle or the next run takes over."""
    drain_tables()
