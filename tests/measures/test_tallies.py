import time

import pytest

from coexist_platform.model.tally import Tally, TallyMark


@pytest.mark.parametrize(("share", "seconds"), [(0.5, 1.02), (0.98, 1.02), (0.99, 2.05), (1, 4.1)])
def test_a_percentile_is_the_age_that_so_many_changes_did_not_exceed(share, seconds):
    assert Tally(ages={192: 1, 160: 98, 176: 1}).age_seconds(share) == seconds


def test_two_who_tally_at_once_count_nothing_twice(site):
    tallies, now = site.bench.ledger.tallies, int(time.time())
    periods = {now: Tally(ages={1: 1}), 0: Tally(ages={1: 1})}
    for old, new in ((0, 1), (0, 2), (1, 3)):
        tallies.add("items", periods, TallyMark(sequence=old), TallyMark(sequence=new))
    assert (tallies.since("items", 0), tallies.mark("items").sequence) == (
        {now: Tally(ages={1: 2})},
        3,
    )


def test_a_table_without_rows_has_a_report(site):
    lines = site.run("report", "--html", "page.html").stdout.splitlines()
    assert lines[1].split() == ["items", "-", "-", "-", "-", "-", "14d", "-"]
    assert "Give a file" in site.run("report", "--html", "no/page.html", expect=2).stderr
