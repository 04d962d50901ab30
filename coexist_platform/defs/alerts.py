"""Sensors that send alerts, which open-source Dagster has no built-in support for."""

from collections.abc import Iterator

import dagster as dg

from coexist_platform.core.errors import UsageError
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.sensors import running_sensor
from coexist_platform.defs.shown_checks import CHECKS_STEP, has_passed, latest_results
from coexist_platform.ledger.alerts import CheckState
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.monitoring.alerts.delivery import deliver
from coexist_platform.monitoring.checks.catalog import CHECKS
from coexist_platform.project.loader import load_alerts_only, load_project, load_project_again
from coexist_platform.project.project import Project


@running_sensor(5)
def send_alerts(
    context: dg.SensorEvaluationContext, coexist_register: RegisterResource
) -> dg.SkipReason:
    """Sends changed check results and failed runs to each alert channel."""
    try:
        project = load_project_again(coexist_register.project)
        results = [
            CheckState("resources", "readable", True, ""),
            *_users_checks(context, coexist_register, project),
        ]
    except UsageError as error:
        project = load_alerts_only(coexist_register.project)
        why = f"Nothing runs until it is mended. {error}"
        results = [CheckState("resources", "readable", False, why)]
    ledger = Ledger(project)
    results += _freshness(context.instance, coexist_register, project, ledger)
    before = ledger.alerts.check_states({result.subject for result in results})
    ledger.alerts.record_checks(
        r for r in results if before.get((r.subject, r.check_name)) != r.passed
    )
    if not project.settings.alerts:
        return dg.SkipReason("No alert channel is configured. Add `alerts` to resources/.")
    outcomes = [f"{name}: {outcome}" for name, outcome in deliver(project, ledger).items()]
    return dg.SkipReason(" ".join(outcomes) or "Nothing has changed.")


def _users_checks(
    context: dg.SensorEvaluationContext, register: RegisterResource, project: Project
) -> Iterator[CheckState]:
    """The results of user-defined checks, without their messages, which might quote a row."""
    assert context.repository_def is not None
    tables = {register.key(name).parts: name for name in project.names}
    graph = context.repository_def.asset_graph
    theirs = {
        key: tables.get(key.asset_key.parts) or key.asset_key.to_user_string()
        for key in graph.asset_check_keys
        if not graph.assets_def_for_key(key).node_def.name.startswith(CHECKS_STEP)
    }
    for key, record in latest_results(context.instance, list(theirs)).items():
        if (passed := has_passed(record)) is not None:
            yield CheckState(theirs[key], key.name, passed, "See it in Dagster.")
    defined = {(subject, key.name) for key, subject in theirs.items()}
    for subject, check, *_ in Ledger(project).alerts.checks_not_passed():
        is_theirs = check not in (*CHECKS, "freshness", "new_tables") and subject in tables.values()
        if is_theirs and (subject, check) not in defined:
            yield CheckState(subject, check, True, "The check has been removed.")


def _freshness(
    instance: dg.DagsterInstance, register: RegisterResource, project: Project, ledger: Ledger
) -> Iterator[CheckState]:
    """Dagster evaluates the policies. A table whose policy was removed has recovered."""
    failed = {s.subject for s in ledger.alerts.checks_not_passed() if s.check_name == "freshness"}
    specs = {register.key(n): s for n, s in project.tables.items() if s.freshness or n in failed}
    records = instance.get_freshness_state_records(list(specs)) if specs else {}
    for key, record in records.items():
        why = "It has had no change for longer than `freshness`. See that its source is written to."
        yield CheckState(specs[key].name, "freshness", record.freshness_state.name != "FAIL", why)


@dg.run_failure_sensor(
    description="Notes each failed run for `send_alerts`, without its error.",
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def failed_runs(context: dg.RunFailureSensorContext, coexist_register: RegisterResource) -> None:
    try:
        project = load_project(coexist_register.project)
    except UsageError:
        project = load_alerts_only(coexist_register.project)
    run, ledger = context.dagster_run, Ledger(project)
    ledger.alerts.record_failed_run(run.job_name, f"See run {run.run_id} in Dagster.")
