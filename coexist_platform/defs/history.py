"""Prunes old runs and check results, which Dagster would otherwise keep forever."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sa

from coexist_platform.defs.resources import StorageResource
from coexist_platform.project.loader import load_project

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE = 500
# Dagster has no call that removes these rows, so its tables are named here.
_RESULTS = sa.table(
    "asset_check_executions",
    *map(sa.column, ("id", "asset_key", "check_name")),
    sa.column("create_timestamp", sa.DateTime),
)
_EVENTS = sa.table(
    "event_logs",
    *map(sa.column, ("run_id", "dagster_event_type")),
    sa.column("timestamp", sa.DateTime),
)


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
    """Delete a run and its files, which Dagster's `delete_run` leaves behind."""
    instance.delete_run(run_id)
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    for file in Path(instance.root_directory, "history", "runs").glob(f"{run_id}.db*"):
        file.unlink(missing_ok=True)


def _delete_check_results(instance: dg.DagsterInstance, cutoff: datetime) -> None:
    """Delete old check results, which outlive their runs. Each check keeps its latest."""
    storage: Any = instance.event_log_storage
    results, events, moment = _RESULTS.c, _EVENTS.c, cutoff.replace(tzinfo=None)
    latest = sa.select(sa.func.max(results.id)).group_by(results.asset_key, results.check_name)
    is_check = events.dagster_event_type == dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
    with storage.index_transaction() as connection:
        is_old = results.create_timestamp < moment
        connection.execute(_RESULTS.delete().where(is_old, results.id.not_in(latest)))
        is_old = events.timestamp < moment
        connection.execute(_EVENTS.delete().where(is_old, is_check, events.run_id == ""))
