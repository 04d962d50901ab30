"""A clock that jumps ahead removes nothing that time has not."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from coexist_platform.core.checkpoint import ClockReset
from coexist_platform.core.rollup import Rollup, RollupMark
from coexist_platform.erasure.operations import finish_due
from coexist_platform.project import clock
from coexist_platform.table.journal.maintenance import plan_journal_cleaning
from tests.support.people import WITHOUT_SEVEN, People

DAY, YEAR = 86_400, 365 * 86_400


def doubted_days(site):
    return round((time.time() - clock.trusted_now(site.ctx.project).timestamp()) / DAY)


def test_a_jump_ahead_is_believed_after_a_day(site, set_clock, pass_time):
    assert doubted_days(site) == 0
    pass_time(30 * DAY)
    assert doubted_days(site) == 0
    set_clock(YEAR)
    assert doubted_days(site) == 365
    pass_time(DAY - 60)
    assert doubted_days(site) == 365
    pass_time(120)
    assert doubted_days(site) == 0


def test_a_clock_that_is_set_back_is_believed_at_once(site, set_clock):
    doubted_days(site), set_clock(-YEAR)
    assert doubted_days(site) == 0


@pytest.mark.parametrize(("uptime", "days"), [(60, 365), (3600, 0)])
def test_after_a_boot_the_clock_gets_a_while_to_be_set(site, set_clock, monkeypatch, uptime, days):
    doubted_days(site), set_clock(YEAR)
    monkeypatch.setattr(clock, "boot_id", lambda: "another")
    monkeypatch.setattr(clock, "uptime", lambda: uptime)
    assert doubted_days(site) == days


def test_a_jump_does_not_end_a_legal_hold(empty_site, set_clock, pass_time):
    site, people = empty_site, People(empty_site)
    site.erase(7), set_clock(10 * YEAR), site.erasing(finish_due)
    assert people.ids() == WITHOUT_SEVEN
    pass_time(2 * DAY), site.erasing(finish_due)
    assert people.ids()["invoices"] == [7]


def test_a_jump_expires_no_alerts_or_metrics(site, set_clock, pass_time):
    ledger, mark = site.ctx.ledger, RollupMark()

    def kept_after(message):
        ledger.alerts.record_failed_run("job", message), ledger.rollups.add("items", {}, mark, mark)
        return [a.message for a in ledger.alerts.after(0)], len(ledger.rollups.since("items", 0))

    ledger.rollups.add("items", {int(time.time()): Rollup()}, mark, mark)
    kept_after("before"), set_clock(YEAR)
    assert kept_after("during") == (["before", "during"], 1)
    pass_time(2 * DAY)
    assert kept_after("after") == (["during", "after"], 0)


@pytest.mark.parametrize("was_behind", [True, False])
def test_what_was_journaled_under_a_wrong_clock_is_kept_for_its_retention(
    site, topic, set_clock, was_behind
):
    """The first change is dated by a clock that is 30 days ahead of the second's."""
    now, store = datetime.now(UTC), site.store()
    set_clock(0 if was_behind else 30 * DAY), site.ingest([topic.insert(id=1)])
    ahead_ms = int(time.time() * 1000)
    set_clock(-30 * DAY), site.ingest([topic.insert(id=2)])
    reset = ClockReset(1, ahead_ms, ahead_ms - 30 * DAY * 1000)
    checkpoint = store.checkpoint().but(clock_resets=(reset,))

    def expired(days):
        later, week = now + timedelta(days), timedelta(7)
        return [
            f.last
            for f in plan_journal_cleaning(store.journal, checkpoint, later, week, week).expired
        ]

    assert (expired(6), expired(8)) == ([], [1, 2])
