"""What a target cannot take, and what keeps write-back from running away."""

import json
import time
from datetime import UTC, datetime

import pytest

from coexist_platform.core.errors import Outage, TableStopped
from coexist_platform.migration.handover import handover_gates
from coexist_platform.migration.write_back import delivery
from coexist_platform.migration.write_back.running import is_due
from coexist_platform.migration.write_back.status import write_back_statuses
from coexist_platform.monitoring.checks.catalog import evaluate
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.metrics import metrics_text
from coexist_platform.repair import pausing
from tests.support.dagster import deployed
from tests.support.engines import paths_holding

PERSONAL = {"subject": "customer", "by": ["id"]}


def gate(pair):
    return next(g for g in handover_gates(pair.ctx, "contact", "erp") if g.name == "written_back")


def test_a_value_that_does_not_fit_is_kept_and_the_other_keys_go_on(pair):
    pair.crm("UPDATE items SET telephone = iif(erp_no = 1, 'far too long', '44')")
    pair.settle()
    assert [row[2] for row in pair.erp.rows()] == ["11", "44"]
    [(key, cause)] = pair.failures()
    assert (key, cause) == ("1", "The value for `phone` of main.items is longer than its column.")
    assert not pair.site.check("write_back").passed
    assert not gate(pair).passed
    assert 'coexist_write_back_failures{source="erp",table="items"} 1.0' in metrics_text(pair.ctx)

    pair.crm("UPDATE items SET telephone = 'short' WHERE erp_no = 1")
    pair.settle()
    assert (pair.erp.rows()[0][2], pair.failures(), pair.conflicts()) == ("short", [], [])
    assert pair.site.check("write_back").passed
    assert gate(pair).passed


@pytest.mark.parametrize(("country", "cause"), [("FI", "several codes"), ("DK", "no code")])
def test_a_code_without_one_reverse_is_kept(pair, country, cause):
    pair.erp("UPDATE items SET country = ? WHERE id = 1", country)
    pair.settle()
    assert pair.failures("crm") == [("1", f"The value of `country` has {cause} in the target.")]
    assert pair.crm.rows()[0][4] == 47


def test_a_refused_row_is_listed_retried_and_discarded_from_the_command_line(pair):
    pair.erp("CREATE TRIGGER no BEFORE UPDATE ON items BEGIN SELECT raise(ABORT, 'Secret'); END")
    pair.crm("UPDATE items SET telephone = 'Private' || erp_no")
    pair.ingest()
    assert "2 not delivered" in pair.site.run("write-back", expect=1).stderr
    first, second = json.loads(pair.site.run("deliveries", "--json").stdout)
    assert (first["key"], first["cause"]) == (
        "1",
        "The database refuses it (SQLITE_CONSTRAINT_TRIGGER).",
    )
    pair.erp("DROP TRIGGER no")
    pair.site.run("deliveries", "discard", "items", first["number"], "--yes")
    assert "has not failed" in pair.site.run("deliveries", "retry", "items", 999, expect=2).stderr
    assert "1 updated" in pair.site.run("deliveries", "retry", "items", second["number"]).stdout
    assert [row[2] for row in pair.erp.rows()] == ["11", "Private2"]
    log = json.loads(pair.site.run("deliveries", "log", "--json", "--limit", 3).stdout)
    assert [(d["kind"], d["updated"], d["failed"]) for d in log] == [
        ("changes", 0, 2),
        ("discard", 0, 1),
        ("changes", 1, 0),
    ]
    ledger = list((pair.site.root / ".coexist").glob("ledger.sqlite*"))
    assert not any(
        b"Private" in path.read_bytes() or b"Secret" in path.read_bytes() for path in ledger
    )


def test_an_outage_is_retried_and_the_lag_is_shown(pair):
    pair.declare(max_lag="0s")
    pair.crm("UPDATE items SET telephone = '33'"), pair.ingest(), time.sleep(0.1)
    assert "has 2 changes waiting" in pair.site.check("write_back").message
    assert (pair.site.check("write_back").passed, gate(pair).passed) == (False, False)
    pair.erp("DROP TABLE log")
    with pytest.raises(Outage, match="cannot be written to"):
        pair.deliver()
    assert not is_due(pair.ctx, pair.target())
    pair.erp("CREATE TABLE log (tab, op, old, new)")
    pair.settle()
    assert ([row[2] for row in pair.erp.rows()], pair.failures()) == (["33", "33"], [])
    assert pair.site.check("write_back").passed


def test_it_stops_before_an_unusual_number_of_deletes(pair):
    pair.limits(max_deletes_per_hour=1)
    pair.erp("DELETE FROM orders"), pair.erp("DELETE FROM items"), pair.ingest()
    for _ in range(2):
        with pytest.raises(TableStopped, match="more than 1 rows"):
            pair.deliver()
    assert len(pair.crm.rows()) == 2
    pausing.resume(pair.ctx, pair.site.spec(), accept=True)
    pair.settle()
    assert pair.crm.rows() == []
    pair.erp("INSERT INTO items (name) VALUES ('A'), ('B')"), pair.settle()
    pair.erp("DELETE FROM items"), pair.ingest()
    with pytest.raises(TableStopped):
        pair.deliver()


def test_the_rate_limit_sizes_the_batches_and_waits_between_them(pair, monkeypatch):
    pair.limits(max_changes_per_second=1)
    pair.crm("UPDATE items SET telephone = '33'"), pair.ingest()
    monkeypatch.setattr(delivery.time, "sleep", (waits := []).append)
    pair.deliver()
    assert [d.updated for d in pair.ctx.ledger.write_backs.deliveries(pair.target(), 2)] == [1, 1]
    assert max(waits) > 0


def test_a_pause_and_a_dry_run_write_nothing(pair):
    pair.site.run("pause", "items", "--write-back")
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1")
    pair.settle()
    said = pair.site.run("write-back", "items", "--dry-run").stdout
    assert "items to erp: would insert 0, update 1 and delete 0, writing phone." in said
    assert (pair.erp.rows()[0][2], pair.site.values()[0][2]) == ("11", "33")
    assert "Write-back to erp is paused" in pair.site.check("write_back").message
    pausing.resume(pair.ctx, pair.site.spec())
    assert is_due(pair.ctx, pair.target())
    pair.settle()
    assert pair.erp.rows()[0][2] == "33"


def test_an_erased_person_leaves_the_queue_and_is_not_deleted_there(pair):
    pair.declare(personal_data=PERSONAL)
    pair.erp("INSERT INTO items VALUES (3, 'Per', '66', 'NO')")
    pair.crm("UPDATE items SET telephone = 'far too long' WHERE erp_no = 1"), pair.settle()
    pair.crm("UPDATE items SET telephone = 'Queued' WHERE erp_no = 3"), pair.ingest()
    before = pair.erp.rows(), pair.crm.rows()
    pair.site.erase(1, 3)
    assert pair.failures() == []
    pair.deliver(
        items=[one.sequence for one in pair.ctx.ledger.write_backs.undelivered(pair.target())]
    )
    pair.crm("UPDATE items SET telephone = 'Queued' WHERE erp_no = 3"), pair.settle()
    assert (pair.erp.rows(), pair.crm.rows()) == before
    assert pair.ctx.ledger.write_backs.undelivered(pair.target()) == []
    assert pair.ctx.ledger.write_backs.all_assigned("items") == [("2", "502")]
    assert paths_holding(pair.site.root / ".coexist" / "journal", "Queued") == []


def test_changes_that_retention_has_removed_stop_it_until_a_catch_up(pair):
    pair.crm("UPDATE items SET telephone = '33'"), pair.ingest()
    pair.site.clean_journal(datetime.now(UTC))
    with pytest.raises(TableStopped, match="Retention has removed"):
        pair.deliver()
    pair.site.run("write-back", "items", "--catch-up", "--yes")
    pair.settle()
    assert [row[2] for row in pair.erp.rows()] == ["33", "33"]
    assert pair.site.check("write_back").passed


def test_dagsters_jobs_try_a_failure_again_and_catch_a_target_up(pair, tmp_path):
    pair.erp("CREATE TRIGGER shut BEFORE UPDATE ON items BEGIN SELECT RAISE(ABORT, 'No'); END")
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1"), pair.settle()
    assert pair.site.run("deliveries", "--json").stdout.count('"cause"') == 1
    pair.erp("DROP TRIGGER shut")
    with deployed(pair.site, tmp_path / "dagster") as dagster:
        assert dagster.run("redeliver_table", table="items").success
        assert [row[2] for row in pair.erp.rows()] == ["33", "22"]
        pair.erp("UPDATE items SET phone = '99' WHERE id = 2"), pair.erp("DELETE FROM log")
        assert dagster.run("catchup_table", table="items").success
        assert [row[2] for row in pair.erp.rows()] == ["33", "22"]


def test_commits_and_deliveries_during_a_round_of_checks_are_not_taken_for_damage(pair):
    pair.erp("UPDATE items SET phone = 'Stray' WHERE id = 2"), pair.ingest()
    assert json.loads(pair.site.run("conflicts", "--json").stdout)
    inspection = Inspection.quick(pair.ctx, [])
    inspection.ctx.store(spec := pair.site.spec()).checkpoint()
    pair.crm("UPDATE items SET telephone = '33'"), pair.settle()
    pair.erp("UPDATE items SET phone = 'Again' WHERE id = 1"), pair.settle()
    results = evaluate(inspection, "items", ["ownership", "write_back"])
    assert [result.message for result in results if not result.passed] == []
    assert [one.problem for one in write_back_statuses(inspection.ctx, spec)] == [None, None]
