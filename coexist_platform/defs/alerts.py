"""Sensors that send alerts, which open-source Dagster has no built-in support for."""

from collections.abc import Iterator

import dagster as dg

from coexist_platform.core.errors import UsageError
from coexist_platform.defs.metadata import latest_check_result
from coexist_platform.defs.resources import StorageResource
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.monitoring.alerts.delivery import deliver
from coexist_platform.monitoring.checks.catalog import CHECKS
from coexist_platform.project.loader import load_alerts_only, load_project, load_project_again
from coexist_platform.project.project import Project

_RUNNING = dg.DefaultSensorStatus.RUNNING


@dg.sensor(minimum_interval_seconds=5, default_status=_RUNNING)
def send_alerts(context: dg.SensorEvaluationContext, storage: StorageResource) -> dg.SkipReason:
    """Sends changed check results and failed runs to each alert channel."""
    try:
        project = load_project_again(storage.project)
        results = [("resources", "readable", True, ""), *_users_checks(context, project)]
    except UsageError as error:
        project = load_alerts_only(storage.project)
        results = [("resources", "readable", False, f"Nothing runs until it is mended. {error}")]
    ledger = Ledger(project)
    ledger.alerts.record_checks(results)
    if not project.settings.alerts:
        return dg.SkipReason("No alert channel is configured. Add `alerts` to resources/.")
    outcomes = [f"{name}: {outcome}" for name, outcome in deliver(project, ledger).items()]
    return dg.SkipReason(" ".join(outcomes) or "Nothing has changed.")


def _users_checks(
    context: dg.SensorEvaluationContext, project: Project
) -> Iterator[tuple[str, str, bool, str]]:
    """The results of user-defined checks, without their messages, which might quote a row."""
    assert context.repository_def is not None
    tables = {(name,) for name in project.names}
    for key in context.repository_def.asset_graph.asset_check_keys:
        is_ours = key.name in CHECKS and key.asset_key.parts in tables
        if not is_ours and (passed := latest_check_result(context.instance, key)) is not None:
            yield key.asset_key.to_user_string(), key.name, passed, "See it in Dagster."


@dg.run_failure_sensor(minimum_interval_seconds=15, default_status=_RUNNING)
def failed_runs(context: dg.RunFailureSensorContext, storage: StorageResource) -> None:
    """Records each failed run for `send_alerts`, without its error, which might quote a row."""
    try:
        project = load_project(storage.project)
    except UsageError:
        project = load_alerts_only(storage.project)
    run, ledger = context.dagster_run, Ledger(project)
    ledger.alerts.record_failed_run(run.job_name, f"See run {run.run_id} in Dagster.")
