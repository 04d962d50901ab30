"""Prunes Dagster's own history, which it would keep for ever."""

from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import sqlalchemy as sa
from dagster._core.storage.event_log import SqlEventLogStorage, SqliteEventLogStorage
from dagster._core.storage.event_log.schema import (
    AssetCheckExecutionsTable,
    SqlEventLogStorageTable,
)
from dagster._core.storage.local_compute_log_manager import LocalComputeLogManager

from coexist_platform.defs.resources import StorageResource
from coexist_platform.project.loader import load_project

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE = 500


@dg.op
def prune(context: dg.OpExecutionContext, storage: StorageResource) -> None:
    instance = context.instance
    cutoff = datetime.now(UTC) - load_project(storage.project).settings.dagster.history
    # A quiet table would otherwise look as if it had never been materialized.
    events = instance.get_latest_materialization_events(instance.get_asset_keys()).values()
    kept = {event.run_id for event in events if event}
    old, removed = dg.RunsFilter(statuses=_FINISHED, updated_before=cutoff), 0
    while runs := [r for r in instance.get_run_ids(old, limit=_PAGE + len(kept)) if r not in kept]:
        for run_id in runs:
            _delete_run(instance, run_id)
        removed += len(runs)
    _delete_check_results(instance, cutoff)
    context.log.info(f"Removed {removed:,} runs from before {cutoff:%Y-%m-%d %H:%M} UTC.")


@dg.job(executor_def=dg.in_process_executor)
def prune_history() -> None:
    """Remove runs and check results older than `dagster.history`."""
    prune()


history_pruning = dg.ScheduleDefinition(
    name="history_pruning",
    job=prune_history,
    cron_schedule="45 3 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)


def _delete_run(instance: dg.DagsterInstance, run_id: str) -> None:
    """Dagster's own deletion leaves the run's files."""
    instance.delete_run(run_id)
    if isinstance(logs := instance.compute_log_manager, LocalComputeLogManager):
        logs.delete_logs(prefix=[run_id])
    if isinstance(events := instance.event_log_storage, SqliteEventLogStorage):
        for suffix in ("", "-wal", "-shm"):
            Path(events.path_for_shard(run_id) + suffix).unlink(missing_ok=True)


def _delete_check_results(instance: dg.DagsterInstance, cutoff: datetime) -> None:
    """They outlive their runs, and a sensor's have none. Each check keeps its latest."""
    if not isinstance(storage := instance.event_log_storage, SqlEventLogStorage):
        return
    results, events, moment = (
        AssetCheckExecutionsTable,
        SqlEventLogStorageTable,
        cutoff.replace(tzinfo=None),
    )
    latest = sa.select(sa.func.max(results.c.id)).group_by(
        results.c.asset_key, results.c.check_name
    )
    is_runless_check = (events.c.run_id == "") & (
        events.c.dagster_event_type == dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
    )
    with storage.index_transaction() as connection:
        connection.execute(
            results.delete().where(results.c.create_timestamp < moment, results.c.id.not_in(latest))
        )
        connection.execute(events.delete().where(is_runless_check, events.c.timestamp < moment))
