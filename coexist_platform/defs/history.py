"""Prunes old runs and check results, which Dagster would otherwise keep forever."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sa

from coexist_platform.core.units import format_moment
from coexist_platform.defs.jobs import OURS, Run, command_job
from coexist_platform.defs.overview import ERASURES, HEALTH, MIGRATION
from coexist_platform.defs.sensors import LOCATION_TAG
from coexist_platform.project.clock import trusted_now

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_PAGE = 500
# Dagster has no call that removes these rows, so its tables are named here.
_RESULTS = sa.table(
    "asset_check_executions",
    *map(sa.column, ("id", "asset_key", "check_name", "run_id", "evaluation_event_storage_id")),
    sa.column("create_timestamp", sa.DateTime),
)
_EVENTS = sa.table(
    "event_logs",
    *map(sa.column, ("id", "run_id", "asset_key", "dagster_event_type")),
    sa.column("timestamp", sa.DateTime),
)
_TAGS = sa.table("asset_event_tags", sa.column("event_id"))


class NoChoices(dg.Config):
    pass


def _prune(run: Run, _: NoChoices) -> None:
    instance, project = run.dagster.instance, run.ctx.project
    cutoff = trusted_now(project) - project.settings.dagster.history
    # A quiet table would otherwise look as if it had never been materialized.
    events = instance.get_latest_materialization_events(instance.get_asset_keys()).values()
    kept = {event.run_id for event in events if event}
    old, removed = dg.RunsFilter(statuses=_FINISHED, updated_before=cutoff, tags=_own(run)), 0
    while runs := [r for r in instance.get_run_ids(old, limit=_PAGE + len(kept)) if r not in kept]:
        for run_id in runs:
            _delete_run(instance, run_id)
        _delete_results(instance, _RESULTS.c.run_id.in_(runs))
        removed += len(runs)
    names = [*((name,) for name in project.names), HEALTH, MIGRATION, ERASURES]
    _delete_reports(instance, [run.register.key(*name).to_string() for name in names], cutoff)
    run.say(f"Removed {removed:,} runs from before {format_moment(cutoff)}.")


prune_history = command_job(
    "prune_history",
    "Remove runs and check results older than `dagster.history`.",
    NoChoices,
    _prune,
)
history_pruning = dg.ScheduleDefinition(
    name="history_pruning",
    description="Launches `prune_history` each night.",
    job=prune_history,
    cron_schedule="45 3 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)


def _own(run: Run) -> dict[str, str]:
    """The history of another code location, or of a team's own jobs, is not ours to remove."""
    location = run.dagster.run.tags_for_storage().get(LOCATION_TAG)
    tags = {LOCATION_TAG: location} if location else {}
    return tags | OURS if run.register.is_component or not location else tags


def _delete_run(instance: dg.DagsterInstance, run_id: str) -> None:
    """Delete a run and its files, which Dagster's `delete_run` leaves behind."""
    instance.delete_run(run_id)
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    for file in Path(instance.root_directory, "history", "runs").glob(f"{run_id}.db*"):
        file.unlink(missing_ok=True)


def _delete_results(instance: dg.DagsterInstance, *conditions: sa.ColumnElement[bool]) -> None:
    """Check results outlive their runs. Each check keeps its latest."""
    storage: Any = instance.event_log_storage
    results = _RESULTS.c
    latest = sa.select(sa.func.max(results.id)).group_by(results.asset_key, results.check_name)
    doomed = (*conditions, results.id.not_in(latest))
    their_events = sa.select(results.evaluation_event_storage_id).where(*doomed)
    with storage.index_transaction() as connection:
        is_runless = _EVENTS.c.run_id == ""
        connection.execute(_EVENTS.delete().where(is_runless, _EVENTS.c.id.in_(their_events)))
        connection.execute(_RESULTS.delete().where(*doomed))


def _delete_reports(instance: dg.DagsterInstance, keys: Sequence[str], cutoff: datetime) -> None:
    """What sensors have reported of these assets, but for the latest of each kind."""
    storage: Any = instance.event_log_storage
    events, moment = _EVENTS.c, cutoff.replace(tzinfo=None)
    _delete_results(instance, _RESULTS.c.asset_key.in_(keys), _RESULTS.c.create_timestamp < moment)
    are_ours = events.asset_key.in_(keys)
    latest = sa.select(sa.func.max(events.id)).where(are_ours)
    latest = latest.group_by(events.asset_key, events.dagster_event_type)
    doomed = (are_ours, events.run_id == "", events.timestamp < moment, events.id.not_in(latest))
    with storage.index_transaction() as connection:
        their_tags = _TAGS.c.event_id.in_(sa.select(events.id).where(*doomed))
        connection.execute(_TAGS.delete().where(their_tags))
        connection.execute(_EVENTS.delete().where(*doomed))
