"""What Dagster shows of a table's checks follows the facts."""

import dagster as dg

from coexist_platform.core.signature import signed
from coexist_platform.defs.register import RESOURCE_KEY
from coexist_platform.defs.shown_checks import ShownChecks
from coexist_platform.ledger.alerts import CheckState
from coexist_platform.monitoring.checks.catalog import recorded
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.repair import pausing


def test_a_pause_shows_with_its_author_and_reason_when_the_job_ends(disk_site, dagster):
    assert dagster.run("pause_table", table="items", by="Kari", reason="*Month* end").success
    shown = dagster.check("items", "flowing").description
    assert dagster.looks("items")["flowing"] == "yellow"
    assert shown.startswith("It was paused by Kari on ")
    assert shown.endswith(r"UTC: \*Month\* end. The job `resume_table` for items lets it go on.")
    dagster.run("resume_table", table="items")
    assert (dagster.looks("items")["flowing"], disk_site.ctx.ledger.alerts.after(0)) == (
        "green",
        [],
    )


def test_what_a_command_does_shows_at_the_next_quick_tick(disk_site, dagster):
    assert dagster.tick("table_states").skip_message == "Nothing has changed."
    for reason in ("Audit", "Stocktaking"):
        pausing.pause(disk_site.ctx, disk_site.spec(), signed("Ola", reason))
        dagster.tick("table_states")
        assert reason in dagster.check("items", "flowing").description
    assert "1 paused" in dagster.metadata("register", "health")["summary"]
    pausing.resume(disk_site.ctx, disk_site.spec()), dagster.tick("table_states")
    assert dagster.looks("items")["flowing"] == "green"


def test_an_edit_shows_its_consequences_and_the_command_that_signs_it(disk_site, dagster, topic):
    disk_site.ingest([topic.insert(id=1)]), disk_site.table(retention="1d", approved=False)
    dagster.tick("table_states")
    shown = dagster.check("items", "approved").description
    assert "removes history older than 1d for good" in shown
    assert "`coexist approve items --by NAME`" in shown


def test_nothing_is_green_that_was_not_checked(disk_site, dagster, topic):
    disk_site.ingest([topic.insert(id=1)]), dagster.tick("table_health")
    looks = dagster.looks("items")
    assert {name for name, look in looks.items() if look != "green"} == {
        *("reconciled", "key_uniqueness", "replication_slot"),
        *("lag", "kafka_retention", "captured", "connector_settings"),
    }
    assert set(looks.values()) == {"green", "yellow"}
    assert "Launch the job `reconcile_tables`" in dagster.check("items", "reconciled").description


def test_a_materialization_hides_no_result_for_longer_than_a_tick(disk_site, dagster, topic):
    topic.insert(id=1), topic.damage(topic.insert(id=2)), disk_site.ingest(topic.records)
    dagster.run("check_tables"), dagster.tick("table_health")
    before = dagster.looks("items")
    assert (before["dead_letters"], before["key_uniqueness"]) == ("red", "green")

    elsewhere = dg.asset(name="items")(lambda: None)
    dg.materialize([elsewhere], instance=dagster.instance)
    assert set(dagster.looks("items").values()) == {"not evaluated"}
    dagster.tick("table_health")
    assert dagster.looks("items") == before
    assert dagster.tick("table_health").asset_events == []


def test_a_commands_commit_and_a_checks_figures_are_shown(disk_site, dagster, topic, pass_time):
    for rows in (1, 2):
        topic.insert(id=rows), topic.damage(topic.insert(id=0)), disk_site.ingest(topic.records)
        pass_time(30), dagster.tick("table_health")
        facts, commit = dagster.metadata("items"), disk_site.store().table.last_commit()
        assert (facts["dagster/row_count"], facts["last_commit"]) == (
            rows,
            commit.completed.timestamp(),
        )
    [origin] = facts["dagster/column_lineage"].deps_by_column["id"]
    assert (origin.asset_key.path, origin.column_name) == (["kafka", "erp", topic.name], "id")

    topic.damage(topic.insert(id=0)), disk_site.ingest(topic.records)
    pass_time(30), dagster.tick("table_health")
    assert dagster.check("items", "dead_letters").metadata["open"].value == 3


def test_a_slow_evaluation_does_not_cover_a_later_one(disk_site, dagster):
    slow = ShownChecks(dagster.instance, dagster.definitions.resources[RESOURCE_KEY])
    earlier = disk_site.check("flowing")
    dagster.run("pause_table", table="items")
    dg.materialize([dg.asset(name="items")(lambda: None)], instance=dagster.instance)
    slow.report([earlier]), recorded(Inspection(disk_site.ctx), [earlier])
    assert dagster.looks("items")["flowing"] == "yellow"
    assert "paused" in {state.caveat for state in disk_site.ctx.ledger.alerts.checks_not_passed()}


def test_the_health_asset_looks_as_grave_as_the_gravest_check(disk_site, dagster, topic):
    def look():
        dagster.tick("table_health")
        return dagster.looks("register/health", ["all_passed"])["all_passed"]

    assert look() == "yellow"
    topic.damage(topic.insert(id=1)), disk_site.ingest(topic.records)
    assert look() == "red"
    dagster.tick("send_alerts")
    assert [alert.check_name for alert in disk_site.ctx.ledger.alerts.after(0)] == ["dead_letters"]


def test_a_reason_that_looks_like_a_command_stays_text(disk_site, dagster):
    pausing.pause(disk_site.ctx, disk_site.spec(), signed("Ola", "`coexist  ` [a](b)"))
    dagster.tick("table_states")
    assert "[a](b)" not in dagster.check("items", "flowing").description


def test_a_table_or_a_check_that_is_removed_leaves_no_failure(disk_site, dagster):
    alerts = disk_site.ctx.ledger.alerts
    alerts.record_checks([CheckState("items", "plausible", False, "")])
    dagster.tick("table_health"), dagster.tick("send_alerts")
    (disk_site.root / "assets" / "items.yaml").unlink(), dagster.tick("send_alerts")
    assert [(a.check_name, a.passed) for a in alerts.after(0)] == [
        ("plausible", False),
        ("plausible", True),
    ]


def test_a_failure_does_not_recover_because_kafka_is_switched_off(disk_site):
    alerts = disk_site.ctx.ledger.alerts
    alerts.record_checks([CheckState("items", "lag", False, "Late.")])
    assert (disk_site.check("lag").outcome, len(alerts.after(0))) == ("unchecked", 1)
