import os
import time

import pytest

from coexist_platform.core.rollup import Rollup, RollupMark, in_all
from coexist_platform.maintenance.rollups import roll_up
from coexist_platform.table.hudi.timeline import active_instants, next_time, timeline_folder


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


def sizes(site):
    folders = (site.store().table.path, site.store().journal.folder)
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.stat().st_size for path in found}


def load(site, topic):
    site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(50))))
    return sizes(site)


def completion(site):
    return site.store().table.last_commit().completed.timestamp()


def set_times(paths, seconds):
    for path in paths:
        os.utime(path, (seconds, seconds))


def compaction_plan(site):
    """Where the plan of a compaction that begins now would be."""
    table = site.store().table.path
    return timeline_folder(table) / f"{next_time(active_instants(table))}.compaction.requested"


def rolled_up(site):
    roll_up(store := site.ctx.store(site.spec()))
    return in_all(store.ledger.rollups.since("items", 0).values())


def test_a_load_is_no_rewriting_if_written_in_the_millisecond_of_its_commit(
    disk_site, topic, pass_time
):
    set_times(loaded := load(disk_site, topic), completion(disk_site) + 0.0009)
    pass_time(60)
    assert rolled_up(disk_site).written == {"snapshots": sum(loaded.values())}


@pytest.mark.parametrize("skew", [-2, 2])
def test_a_file_counts_with_its_commit_whatever_the_storages_clock_says(
    disk_site, topic, pass_time, skew
):
    loaded = load(disk_site, topic)
    disk_site.ingest([topic.update(id=1, name="b")])
    changed = {path: size for path, size in sizes(disk_site).items() if path not in loaded}
    for path in loaded | changed:
        set_times([path], path.stat().st_mtime + skew)
    pass_time(60)
    written = rolled_up(disk_site).written
    assert "base_files" not in written
    assert written["logs"] == sum(size for path, size in changed.items() if ".log." in path.name)
    assert [written["journal"]] == [s for path, s in changed.items() if path.suffix == ".parquet"]


def test_a_load_that_is_rolled_up_at_once_counts_once_and_as_a_load(
    disk_site, topic, set_clock, monkeypatch
):
    set_times(loaded := load(disk_site, topic), now := completion(disk_site))
    monkeypatch.setattr(time, "time", lambda: now)
    rolled_up(disk_site), set_clock(60)
    assert rolled_up(disk_site).written == {"snapshots": sum(loaded.values())}


def test_a_load_beside_a_compaction_is_no_rewriting(disk_site, topic, pass_time):
    load(disk_site, topic)
    plan = compaction_plan(disk_site)
    disk_site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(50, 99))))
    plan.touch(), pass_time(60), rolled_up(disk_site), plan.unlink()
    assert rolled_up(disk_site).written == {"snapshots": sum(sizes(disk_site).values())}


def test_a_change_is_aged_once_though_its_files_are_counted_later(disk_site, topic, pass_time):
    load(disk_site, topic)
    plan = compaction_plan(disk_site)
    disk_site.ingest([topic.update(id=1, name="b")])
    plan.touch(), pass_time(60)
    early = rolled_up(disk_site)
    plan.unlink()
    late = rolled_up(disk_site)
    assert (early.changes, "logs" in early.written) == (1, False)
    assert (late.changes, "logs" in late.written) == (1, True)
