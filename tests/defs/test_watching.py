"""Schedules, alerts of runs and of users' checks, and the pruning of Dagster's history."""

import time
from itertools import pairwise

import dagster as dg
import time_machine
from dagster._core.definitions.freshness import FreshnessState, FreshnessStateChange

from coexist_platform.defs.project import project_definitions
from tests.support.dagster import deployed
from tests.support.http import webhook


@dg.asset_check(asset="items")
def plausible():
    return dg.AssetCheckResult(passed=False, description="private-value")


@dg.op
def explode():
    raise ValueError("private-value")


@dg.job
def fragile():
    explode()


@dg.asset
def report():
    pass


OWN = dg.Definitions(
    assets=[report],
    asset_checks=[plausible],
    jobs=[
        fragile,
        dg.define_asset_job("judge", dg.AssetSelection.checks(plausible)),
        dg.define_asset_job("write", [report]),
    ],
)


def test_every_table_is_on_a_running_schedule_for_each_chore(site):
    site.table("copied", type="copy_on_write").table(
        "rare", compaction={"schedule": "*/5 1-3,9 * * *"}
    )
    site.table("a", check_schedule="* * * * *").table("b", check_schedule="* * * * *")
    definitions = project_definitions(site.root)
    among = {s.name: s.description.partition("among: ")[2] for s in definitions.schedules}
    assert {name: tables for name, tables in among.items() if tables} == {
        "compaction": "a, b, items.",
        "compaction_rare": "rare.",
        "cleaning": "a, b, copied, items, rare.",
        "full_checks": "copied, items, rare.",
        "full_checks_every_minute": "a, b.",
        "reconciliation": "a, b, copied, items, rare.",
    }
    assert all(one.description for one in (*definitions.schedules, *definitions.sensors))
    assert {d.default_status.value for d in (*definitions.schedules, *definitions.sensors)} == {
        "RUNNING"
    }


def test_failed_runs_and_the_users_own_checks_alert_without_their_text(site, tmp_path, pass_time):
    with webhook() as (url, messages), deployed(site, tmp_path / "home", OWN) as deployment:
        site.resources("alerts", alerts={"team": {"webhook": url}})
        failure = deployment.launch("fragile")
        assert deployment.launch("judge").success
        sensor = deployment.repository.get_sensor_def("failed_runs")
        for _ in range(2):
            context = dg.build_run_status_sensor_context(
                "failed_runs",
                failure.get_run_failure_event(),
                deployment.instance,
                failure.dagster_run,
                resources=deployment.definitions.resources,
            )
            with context:
                sensor(context)
            deployment.tick("send_alerts")
            pass_time(61)
    [message] = messages
    assert message["text"].splitlines() == [
        "project: 1 run failed, 1 check failed",
        f"Failed: fragile run. See run {failure.run_id} in Dagster.",
        "Failed: items plausible. See it in Dagster.",
    ]


def test_a_typo_in_resources_which_stops_everything_is_alerted(site, tmp_path, pass_time):
    with webhook() as (url, messages), deployed(site, tmp_path / "home") as deployment:
        site.resources("all", alerts={"team": {"webhook": url}}, spork={})
        for _ in range(2):
            deployment.tick("send_alerts")
            pass_time(6)
    assert "resources/all.yaml:1: `spork` is not a known key" in messages[0]["text"]


def test_pruning_removes_old_runs_with_their_files_and_keeps_each_latest_result(site, tmp_path):
    with deployed(site, home := tmp_path / "home", OWN) as deployment:
        instance = deployment.instance
        runs = [deployment.launch(job).run_id for job in ("write", "judge", "judge", "write")]
        anothers = deployment.launch("fragile", location="__repository__@elsewhere").run_id
        for seconds in (1, 2):
            instance.report_runless_asset_event(dg.AssetObservation("items", str(seconds)))
        assert deployment.launch("prune_history").success
        assert set(runs) <= set(instance.get_run_ids())

        site.resources("short", dagster={"history": "0s"})
        pruning = deployment.launch("prune_history")
        assert set(instance.get_run_ids()) == {runs[3], anothers, pruning.run_id}
        assert len(instance.fetch_observations(dg.AssetKey("items"), limit=9).records) == 1
        assert [path for run in runs[:3] for path in home.rglob(f"{run}*")] == []
        key = dg.AssetCheckKey(dg.AssetKey("items"), "plausible")
        assert len(instance.event_log_storage.get_asset_check_execution_history(key, 9)) == 1


def test_a_clock_that_jumps_ahead_prunes_nothing(site, tmp_path):
    with deployed(site, tmp_path / "home", OWN) as deployment:
        first = deployment.launch("prune_history").run_id
        with time_machine.travel(time.time() + 365 * 86_400):
            assert deployment.launch("prune_history").success
        assert first in deployment.instance.get_run_ids()


def test_a_failed_freshness_policy_is_alerted(site, tmp_path):
    with deployed(site.table(freshness="1h"), tmp_path / "home") as deployment:
        states = [FreshnessState.UNKNOWN, FreshnessState.FAIL, FreshnessState.PASS]
        for before, after in pairwise(states):
            change = FreshnessStateChange(
                key=dg.AssetKey("items"),
                previous_state=before,
                new_state=after,
                state_change_timestamp=time.time(),
            )
            deployment.instance._report_runless_asset_event(change), deployment.tick("send_alerts")
    alerts = site.ctx.ledger.alerts.after(0)
    assert [(one.check_name, one.passed) for one in alerts] == [
        ("freshness", False),
        ("freshness", True),
    ]


def test_a_check_that_an_asset_declares_itself_alerts_too(site, tmp_path):
    @dg.asset(check_specs=[dg.AssetCheckSpec("balanced", asset="ledger")])
    def ledger():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=False)])

    with deployed(site, tmp_path / "dagster", dg.Definitions([ledger])) as deployment:
        deployment.materialize("ledger"), deployment.tick("send_alerts")
    assert [(a.subject, a.check_name) for a in site.ctx.ledger.alerts.after(0)] == [
        ("ledger", "balanced")
    ]
