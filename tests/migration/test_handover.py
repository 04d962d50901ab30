"""Gates, the barrier, and the end of a source."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from coexist_platform import UsageError
from coexist_platform.core.errors import Outage
from coexist_platform.core.reconciliation import Reconciliation
from coexist_platform.core.signature import signed
from coexist_platform.io.leases import leased
from coexist_platform.migration.handover import hand_over, handover_gates
from coexist_platform.migration.processes import processes, progress_summary
from coexist_platform.migration.retirement import retire
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.status import table_statuses
from tests.support.replica import Replica, rows_of
from tests.support.systems import System, Systems


def reconciled(site, source="crm", hours_ago=0, **found):
    at = datetime.now(UTC) - timedelta(hours=hours_ago)
    result = Reconciliation(table="items", source=source, processes=["contact"], at=at, **found)
    site.ctx.ledger.reconciliations.record(result)


def closed(gates):
    return [gate.name for gate in gates if not gate.passed]


@pytest.mark.parametrize(
    ("gate", "spoil"),
    [
        ("caught_up", lambda s: s.erp.update(1, name="unread")),
        ("caught_up", lambda s: s.crm.update(1, title="unread")),
        ("no_conflicts", lambda s: (s.crm.update(1, title="stray"), s.ingest())),
        ("no_dead_letters", lambda s: (s.erp.topic.append(None, b"?"), s.ingest())),
        ("has_columns", lambda s: s.declare(parts=[{"process": "contact", "columns": "fax"}])),
        ("reconciled", lambda s: reconciled(s.site, different=1)),
        ("reconciled", lambda s: reconciled(s.site, hours_ago=25)),
        ("reconciled", lambda s: reconciled(s.site, problem="It cannot be read.")),
    ],
)
def test_each_gate_stands_in_the_way_unless_it_is_forced(site, systems, gate, spoil):
    reconciled(site)
    assert closed(handover_gates(systems.ctx, "contact", "crm")) == []
    spoil(systems)
    refused = systems.hand_over("contact", force=False)
    assert (closed(refused.gates), refused.handover) == ([gate], None)
    forced = systems.hand_over("contact").handover
    assert (forced.forced_past[0].split(":")[0], forced.signed.reason) == (gate, "A test")


def test_a_gate_that_cannot_be_evaluated_is_not_passed(site, systems):
    reconciled(site)
    [gate] = (gate for gate in handover_gates(site.ctx, "contact", "crm") if not gate.passed)
    assert (gate.name, gate.message[:23]) == ("caught_up", "It cannot be evaluated.")


def test_nothing_is_decided_under_a_lock_that_was_lost(systems, monkeypatch):
    def lost():
        raise Outage("The ledger", "A lock was lost.", "Try again.")

    @contextmanager
    def losing(*arguments):
        with leased(*arguments) as lease:
            lease.confirm = lost
            yield lease

    monkeypatch.setattr("tests.support.memory.leased", losing)
    with pytest.raises(Outage):
        systems.hand_over("contact")
    with pytest.raises(Outage):
        retire(systems.ctx, "erp", signed("Kari", "A test"), force=True)
    assert {process.owner for process in processes(systems.ctx)} == {"erp"}
    assert systems.ctx.ledger.decisions.retired() == {}


def test_handing_back_takes_a_reconciliation_of_its_own(site, systems):
    reconciled(site), reconciled(site, "erp")
    assert systems.hand_over("contact", force=False).handover
    assert closed(systems.hand_over("contact", "erp", force=False).gates) == ["reconciled"]
    reconciled(site, "erp")
    assert systems.hand_over("contact", "erp", force=False).handover


@pytest.mark.parametrize(
    ("process", "to", "reason", "message"),
    [
        ("contacts", "crm", "x", "Did you mean `contact`"),
        ("contact", "shop", "x", "takes no changes from `shop`"),
        ("contact", "erp", "x", "erp owns it already"),
        ("contact", "crm", "", "Give --reason"),
    ],
)
def test_a_wrong_call_moves_nothing(systems, process, to, reason, message):
    with pytest.raises(UsageError, match=message):
        hand_over(systems.ctx, process, to, signed("Kari", reason), force=True)


def test_the_new_owners_changes_wait_behind_the_barrier(site, systems):
    systems.erp.update(1, phone="the ERP's last")
    systems.hand_over("contact")
    systems.crm.update(1, telephone="the CRM's first"), systems.erp.update(1, phone="too late")
    assert systems.step(systems.crm) == "the other sources to reach the handover of contact"
    assert [(p.owner, p.waiting_tables) for p in processes(site.ctx)][1] == ("crm", ["items"])
    systems.ingest()
    assert [change[2][2] for change in site.changes()] == [
        "11",
        "the ERP's last",
        "the CRM's first",
    ]
    assert [conflict[3] for conflict in systems.conflicts()] == [{"phone": "too late"}]
    assert progress_summary(site.ctx) == "Of 3 processes, erp owns 2, crm owns 1."


def test_a_source_retires_only_when_it_is_drained_and_owns_nothing_that_changes(site, systems):
    def gates(*frozen):
        return closed(retire(systems.ctx, "erp", signed("Kari"), frozen).gates)

    systems.hand_over("customers"), systems.hand_over("contact")
    assert gates() == ["owns_nothing_that_changes"]
    systems.erp.update(1, name="Ås")
    assert gates("export") == ["drained"]
    systems.ingest()
    assert gates("export") == []
    with pytest.raises(UsageError, match="erp is retired"):
        systems.hand_over("contact", "erp")


def test_afterwards_the_table_goes_on_in_silence_and_a_late_write_fails_a_check(site, systems):
    def failing():
        return [r.message for r in run_checks(Inspection(systems.ctx), "items") if not r.passed]

    (replica := Replica()).follow(site.reader(), "copy")
    for process in ("customers", "contact", "export"):
        systems.hand_over(process)
    assert retire(systems.ctx, "erp", signed("Kari")).retirement
    systems.all.remove(systems.erp)
    systems.crm.update(1, title="On its own"), systems.ingest()
    replica.follow(site.reader(), "copy")
    assert (replica.rows, failing()) == (rows_of(site.reader()), [])
    assert table_statuses(systems.ctx)[0].state == "caught_up"
    systems.all.append(systems.erp), systems.erp.update(1, name="Late")
    assert [message[:38] for message in failing()] == ["erp is retired, and has sent 1 record "]
    retire(systems.ctx, "erp", signed("Kari", "Seen"), force=True)
    assert (failing(), site.values()[0][1]) == ([], "On its own")


def test_a_column_that_only_the_erp_has_keeps_it_from_retiring(site):
    systems = Systems(
        site, System("crm", {"no": "int32"}, "no"), {"columns": {"id": "no"}}, parts=[]
    )
    systems.erp.insert(1, "Ås", "11", "NO"), systems.crm.insert(1), systems.ingest()
    systems.hand_over("customers")
    refused = retire(systems.ctx, "erp", signed("Kari"))
    assert "It owns name, phone, country in customers" in refused.gates[0].message
    assert retire(systems.ctx, "erp", signed("Kari"), ["customers"]).retirement


def test_a_table_that_has_read_further_meanwhile_has_caught_up(site, systems):
    reconciled(site)
    earlier = systems.ctx
    systems.erp.update(1, name="Since"), systems.ingest()
    assert closed(handover_gates(earlier, "contact", "crm")) == []
