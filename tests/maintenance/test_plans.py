"""What compaction and cleaning choose to do, and what their checks say of it."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from coexist_platform.core.point import instant_time
from coexist_platform.maintenance.background import maintain_in_background
from coexist_platform.maintenance.cleaning import plan_clean
from coexist_platform.maintenance.compaction import plan_compaction
from coexist_platform.monitoring.checks import tables
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.table.hudi.timeline import timeline_folder
from tests.support.files import MB, Files


@pytest.fixture
def files(site):
    return Files(site)


def chosen(files, **choices):
    plan = plan_compaction(files.ctx, files.site.spec(), **choices)
    return [(c.file_id, c.reason) for c in plan.chosen]


def check(files, name):
    return run_checks(Inspection(files.ctx), "items", [name])[0]


def doomed(files):
    return sorted(
        re.sub(r"_.*?\.(\w+).*", r" \1", f.path.name)
        for f in plan_clean(files.ctx, files.site.spec()).files
    )


@pytest.fixture
def mixed(files, site):
    site.table(compaction={"max_log_files": 10})
    for group in ("old", "many", "large", "idle"):
        files.base(group, 100 * MB, days=9)
    files.base("tiny", 5000, days=9)
    files.logs("old", 1, days=6, hours=23)
    files.logs("many", 10, hours=1)
    files.logs("large", 2, 20 * MB, hours=1)
    files.logs("idle", 9, hours=1)
    files.logs("tiny", 1, hours=1)
    return files


def test_the_overdue_go_first_and_then_the_best_buys(mixed):
    due = [("old", "age"), ("tiny", "small"), ("large", "log_size"), ("many", "log_files")]
    assert chosen(mixed) == due
    assert chosen(mixed, everything=True) == [*due, ("idle", "asked")]
    assert chosen(mixed, background=True) == [("old", "age"), ("many", "log_files")]
    assert check(mixed, "compaction_debt").passed


def test_the_budget_holds_over_any_day_and_the_check_says_how_short_it_is(mixed, site, pass_time):
    site.table(compaction={"max_log_files": 10, "budget": "250 MB/day"})
    assert [group for group, _ in chosen(mixed)] == ["old", "tiny", "large"]
    mixed.ctx.ledger.spending.record("items", "1", 100 * MB)
    assert [group for group, _ in chosen(mixed)] == ["old", "tiny"]
    debt = check(mixed, "compaction_debt")
    assert (debt.passed, debt.figures["bytes_short"]) == (False, 90 * MB + 16_000)
    assert "90.0 MB more than `compaction.budget`" in debt.message
    pass_time(86_401)
    assert len(chosen(mixed)) == 3


def test_the_budget_is_saved_up_for_a_group_that_a_deleted_row_waits_for(mixed, site):
    site.table(compaction={"budget": "150 MB"})
    mixed.ctx.ledger.spending.record("items", "1", 60 * MB)
    assert chosen(mixed) == []


def test_a_group_larger_than_the_budget_fails_the_check_and_holds_up_no_other(mixed, site):
    site.table(compaction={"budget": "1 MB"})
    assert chosen(mixed) == [("tiny", "small")]
    assert not check(mixed, "compaction_debt").passed


def test_relief_between_schedules_is_paced_to_the_budget(mixed, pass_time):
    pass_time(-400)
    mixed.ctx.ledger.spending.record("items", "1", 100 * MB)
    assert chosen(mixed, background=True) == []
    pass_time(-40)
    mixed.ctx.ledger.spending.record("items", "1", 100 * MB)
    assert chosen(mixed, background=True)


@pytest.mark.parametrize(
    ("number", "ago", "words"),
    [
        (1, {"days": 8}, "Check that the compaction schedule runs"),
        (21, {"days": 1}, "up to 21 log files"),
        (21, {"minutes": 10}, "Keeping up takes 30."),
    ],
)
def test_logs_that_pile_up_fail_the_check(files, site, number, ago, words):
    site.table(compaction={"max_log_files": 10})
    files.base("a", 100 * MB, days=9)
    files.logs("a", number, **ago)
    debt = check(files, "compaction_debt")
    assert not debt.passed
    assert words in debt.message


def test_a_version_is_kept_for_the_retention_after_it_was_superseded(files):
    for group, days in (("a", 8), ("b", 6)):
        files.base(group, MB, days=30)
        files.logs(group, 1, days=20)
        files.base(group, MB, days=days)
        files.logs(group, 1, days=days)
    files.base("quiet", MB, days=30)
    assert doomed(files) == [".a log", "a parquet"]
    assert check(files, "retention").figures == {"overdue_files": 2}
    assert not check(files, "retention").passed
    files.site.table(retention="9d")
    assert (doomed(files), check(files, "retention").passed) == ([], True)


def test_a_log_that_completed_after_a_compaction_began_is_not_cleaned_with_the_old_version(files):
    files.base("a", MB, days=30)
    files.logs("a", 1, days=20, took=timedelta(days=2))
    files.base("a", MB, days=19)
    assert doomed(files) == ["a parquet"]


def test_an_unfinished_base_file_supersedes_nothing(files):
    files.base("a", MB, days=30)
    instant = instant_time(datetime.now(UTC) - timedelta(days=20))
    (timeline_folder(files.path) / f"{instant}.compaction.inflight").touch()
    files.file(f"a_0-1-1_{instant}.parquet", MB)
    files.logs("a", 1, days=10)
    assert doomed(files) == []


def test_too_many_old_files_go_early_but_not_under_a_reader(files, site):
    site.table(cleaning={"max_old_files": 2})
    for minutes in (60, 50, 40, 30):
        files.base("a", MB, minutes=minutes)
    assert len(doomed(files)) == 1
    for _ in range(5):
        files.base("a", MB, minutes=1)
    assert len(doomed(files)) == 3
    assert check(files, "retention").passed


def test_files_over_the_cap_do_not_fail_the_retention_check(files, site):
    site.table(cleaning={"max_old_files": 0})
    for hours in (9, 8):
        files.base("a", MB, hours=hours)
    assert (len(doomed(files)), check(files, "retention").passed) == (1, True)


def test_of_two_base_files_from_one_instant_neither_supersedes_the_other(files):
    files.file(f"a_0-9-9_{files.base('a', MB, days=30)}.parquet", 4)
    assert doomed(files) == []
    files.base("a", MB, days=20)
    assert doomed(files) == ["a parquet"] * 2


def test_a_compaction_under_way_is_not_counted_twice(files, site):
    site.table(compaction={"budget": "200 MB"})
    files.base("a", 100 * MB, days=1)
    files.logs("a", 1, 30 * MB, hours=1)
    instant = instant_time(datetime.now(UTC))
    (timeline_folder(files.path) / f"{instant}.compaction.inflight").touch()
    files.ctx.ledger.spending.record("items", instant, 130 * MB)
    assert check(files, "compaction_debt").passed


def test_relief_neither_waits_for_another_service_nor_takes_on_long_work(files, site):
    site.table(compaction={"max_log_files": 2})
    files.base("a", 3000 * MB, days=1)
    files.logs("a", 2, hours=1)
    assert (chosen(files), chosen(files, background=True)) == ([("a", "log_files")], [])
    files.base("b", MB, days=1)
    files.logs("b", 2, hours=1)
    with files.ctx.store(site.spec()).locks.holding("servicing"):
        maintain_in_background(files.ctx, site.spec())
    assert files.ctx.ledger.spending.last_day("items") == []


def test_the_journal_of_a_table_that_was_moved_aside_is_left_alone(site, topic):
    site.ingest([topic.insert(id=1)])
    assert "It has no commit" in site.run("clean", expect=1).stderr
    assert len(site.changes()) == 1


def test_keys_that_cannot_be_read_stay_in_doubt(files, monkeypatch):
    files.base("a", MB, days=1)
    stamp, _ = tables._stamps(files.ctx.store(files.site.spec()))
    files.ctx.ledger.audits.record_keys("items", stamp, 0)
    monkeypatch.setattr(tables, "_ALWAYS_READ_BELOW", 0)
    for thorough, passes in ((False, True), (True, False), (False, False)):
        inspection = Inspection(files.ctx, thorough=thorough)
        assert run_checks(inspection, "items", ["key_uniqueness"])[0].passed == passes
