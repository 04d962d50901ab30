"""The check fails when something has outstayed its deadline."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from coexist_platform.erasure import run
from coexist_platform.erasure.operations import finish_due
from coexist_platform.monitoring.checks import deletion
from tests.support.replica import Replica

DAY = 86_400


@pytest.fixture
def later(monkeypatch, pass_time):
    class Clock(datetime):
        @classmethod
        def now(cls, tz=UTC):
            return cls.fromtimestamp(time.time(), tz)

    monkeypatch.setattr(deletion, "datetime", Clock)
    return pass_time


def in_two_weeks():
    return (datetime.now(UTC) + timedelta(days=14)).date()


def verdict(site, table):
    result = site.check("deletion_complete", table, thorough=False)
    return result.passed, result.message


def test_an_erasure_that_is_overdue_fails_the_tables_that_hold_it_up_and_alerts(
    site, people, later
):
    people.declare("customers", personal_key=True)
    Replica().follow(site.reader("customers"), "asleep")
    site.erase(7)
    pending = site.check("deletion_complete", "customers", thorough=False)
    assert (pending.passed, pending.outcome) == (True, "pending")
    assert pending.message.startswith(f"Pending: erasure 1. To be gone by {in_two_weeks()}")
    later(31 * DAY)
    assert verdict(site, "customers")[1].startswith("Erasure 1: overdue")
    assert verdict(site, "orders")[0]
    [alert] = site.ctx.ledger.alerts.after(0)
    assert (alert.subject, alert.check_name, alert.passed) == (
        "customers",
        "deletion_complete",
        False,
    )


def test_a_request_that_nothing_has_taken_up_is_overdue_in_minutes(
    site, people, later, monkeypatch
):
    monkeypatch.setattr(run, "delete_logically", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        site.erase(7)
    later(3600)
    assert not verdict(site, "lines")[0]


def test_a_hold_that_has_ended_without_its_rows_going(site, people, later):
    site.erase(7)
    later(7 * 366 * DAY)
    assert not verdict(site, "invoices")[0]
    site.erasing(finish_due)
    assert verdict(site, "invoices")[0]


def test_a_delete_from_the_source_is_pending_and_then_overdue(site, people, later):
    people.customers.delete(id=8), people.ingest()
    passed, message = verdict(site, "customers")
    assert passed
    assert f"1 row that the source deleted will leave the files by {in_two_weeks()}" in message
    later(31 * DAY)
    assert "A row that was deleted 31 d ago" in verdict(site, "customers")[1]
    site.clean_journal(datetime.now(UTC), "customers")
    assert verdict(site, "customers")[0]
