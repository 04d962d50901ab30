"""A clock that jumps ahead removes nothing that time has not."""

import time

import pytest

from coexist_platform.config import clock
from coexist_platform.erasure.operations import finish_due
from tests.support.people import WITHOUT_SEVEN, People

DAY, YEAR = 86_400, 365 * 86_400


def doubted_days(site):
    return round((time.time() - clock.trusted_now(site.bench.project).timestamp()) / DAY)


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
