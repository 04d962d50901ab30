import time

import pytest

from coexist_platform.core.rollup import Rollup, RollupMark


@pytest.mark.parametrize(("share", "seconds"), [(0.5, 1.02), (0.98, 1.02), (0.99, 2.05), (1, 4.1)])
def test_a_percentile_is_the_age_that_so_many_changes_did_not_exceed(share, seconds):
    assert Rollup(ages={192: 1, 160: 98, 176: 1}).age_seconds(share) == seconds


def test_two_who_tally_at_once_count_nothing_twice(site):
    rollups, now = site.ctx.ledger.rollups, int(time.time())
    periods = {now: Rollup(ages={1: 1}), 0: Rollup(ages={1: 1})}
    for old, new in ((0, 1), (0, 2), (1, 3)):
        rollups.add("items", periods, RollupMark(sequence=old), RollupMark(sequence=new))
    assert (rollups.since("items", 0), rollups.mark("items").sequence) == (
        {now: Rollup(ages={1: 2})},
        3,
    )


def test_a_table_without_rows_has_a_report(site):
    lines = site.run("report", "--html", "page.html").stdout.splitlines()
    assert lines[1].split() == ["items", "-", "-", "-", "-", "14", "d", "-"]
    assert "Give a file" in site.run("report", "--html", "no/page.html", expect=2).stderr
