"""A connector that restarts takes its snapshot again, and tells of no delete in between."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from coexist_platform.ingest import stream_ingest
from coexist_platform.ingest.sweep import sweep
from coexist_platform.migration.reconciliation.left_out import due_removals, remove_rows_left_out
from coexist_platform.monitoring.status import table_statuses
from coexist_platform.repair.pausing import acknowledge
from coexist_platform.repair.resnapshot import mark_asked
from coexist_platform.table.stored import Write
from tests.support.events import Topic
from tests.support.systems import Systems


def snapshot(topic, *keys, is_finished=True):
    source = topic.source()
    for key in keys:
        flag = "last_in_data_collection" if is_finished and key == keys[-1] else "true"
        topic.send("r", after={topic.key[0]: key}, source=source | {"snapshot": flag})


def left_out(site, source="erp"):
    return site.store().checkpoint().stream(source).rows_left_out


def is_owed(site):
    stream = site.store().checkpoint().stream("erp")
    return bool(stream.rows_left_out or stream.has_rows_to_count)


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("is_read_between", [False, True])
@pytest.mark.parametrize(("second", "missing"), [((1, 2, 3, 4, 5), 0), ((1, 3, 5), 2)])
def test_the_rows_that_it_lacks_are_counted(
    disk_site, partitions, is_read_between, second, missing
):
    topic = Topic(partitions=partitions)
    snapshot(topic, 1, 2, 3), topic.insert(id=4)
    if is_read_between:
        disk_site.ingest(topic.records)
    snapshot(topic, *second), topic.insert(id=6)
    disk_site.ingest(topic.records)
    assert (left_out(disk_site), len(disk_site.rows())) == (missing, 6)
    assert (is_owed(disk_site), disk_site.check("flowing").passed) == (bool(missing), not missing)


def test_the_first_snapshots_rows_may_be_read_last(disk_site):
    topic = Topic(partitions=2)
    snapshot(topic, 1, 2), snapshot(topic, 1)
    late = [record for record in topic.records if record.partition != topic.records[0].partition]
    early = [record for record in topic.records if record not in late]
    disk_site.ingest(early), disk_site.ingest([*early, *(replace(r, timestamp_ms=9) for r in late)])
    assert left_out(disk_site) == 1


def test_nothing_is_counted_before_its_end_and_a_kill_does_not_lose_the_count(
    disk_site, topic, monkeypatch
):
    snapshot(topic, 1, 2, 3), snapshot(topic, 1, is_finished=False), disk_site.ingest(topic.records)
    assert not is_owed(disk_site)
    snapshot(topic, 1, 2)
    with monkeypatch.context() as killed:
        killed.setattr(stream_ingest, "count_rows_left_out", lambda _: None)
        disk_site.ingest(topic.records)
    assert (is_owed(disk_site), left_out(disk_site)) == (True, 0)
    disk_site.ingest(topic.records)
    assert left_out(disk_site) == 1


def test_status_tells_of_them_until_a_person_keeps_them(disk_site, topic):
    snapshot(topic, 1, 2), snapshot(topic, 1), disk_site.ingest(topic.records)
    assert "without 1 row that the source may have deleted" in disk_site.check("flowing").message
    assert table_statuses(disk_site.ctx)[0].needs_attention
    acknowledge(disk_site.ctx, disk_site.spec())
    assert (is_owed(disk_site), disk_site.check("flowing").passed) == (False, True)


def test_a_resnapshot_removes_them_and_sets_off_no_other(disk_site, topic):
    snapshot(topic, 1, 2), snapshot(topic, 1), disk_site.ingest(topic.records)
    mark_asked(store := disk_site.store())
    since = store.checkpoint().sequence
    snapshot(topic, 1), disk_site.ingest(topic.records)
    with store.locked() as writer:
        store.commit(writer, Write.progress_only(sweep(store, writer, since)))
    topic.insert(id=3), disk_site.ingest(topic.records)
    assert (is_owed(disk_site), sorted(row["id"] for row in disk_site.rows())) == (False, [1, 3])


def test_only_rows_whose_existence_the_source_owns_count(empty_site):
    systems = Systems(empty_site)
    for system in systems.all:
        snapshot(system.topic, 1, 2), systems.ingest(system)
    for system in systems.all:
        snapshot(system.topic, 1), systems.ingest(system)
    assert (left_out(empty_site), left_out(empty_site, "crm")) == (1, 0)


def test_a_change_from_just_before_it_does_not_make_a_row_left_out(disk_site, topic):
    snapshot(topic, 1, 2), disk_site.ingest(topic.records)
    earlier = topic.source()
    snapshot(topic, 1, 2), topic.send("u", after={"id": 1, "name": "a"}, source=earlier)
    disk_site.ingest(topic.records)
    assert not is_owed(disk_site)


def test_a_resnapshot_that_is_cut_short_does_not_forget_them(disk_site, topic):
    snapshot(topic, 1, 2), snapshot(topic, 1), disk_site.ingest(topic.records)
    mark_asked(disk_site.store()), snapshot(topic, 1), disk_site.ingest(topic.records)
    assert left_out(disk_site) == 1


@pytest.mark.parametrize(
    ("in_database", "kept", "is_settled"),
    [((1, 2, 9), [1, 2], True), ((1, 2, 3), [1, 2, 3], True), ((), [1, 2, 3], False)],
    ids=["deleted", "filtered", "another database"],
)
def test_the_database_decides_which_are_removed(disk_site, topic, in_database, kept, is_settled):
    with closing(sqlite3.connect(path := disk_site.root / "erp.sqlite")) as erp, erp:
        erp.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT)")
        erp.executemany("INSERT INTO items (id) VALUES (?)", [[key] for key in in_database])
    snapshot(topic, 1, 2, 3), snapshot(topic, 1, 2), disk_site.ingest(topic.records)
    assert not any(due_removals(disk_site.ctx, [disk_site.spec()]))
    disk_site.resources("erp", sources={"erp": {"database": {"url": f"sqlite:///{path}"}}})
    disk_site.table(source={"table": "items"})
    [spec] = due_removals(ctx := disk_site.ctx, [disk_site.spec()])
    ctx.sources.look = lambda specs: dict.fromkeys(one.stream_name for one in specs)
    remove_rows_left_out(ctx, spec, settle=0)
    assert sorted(row["id"] for row in disk_site.rows()) == kept
    assert (not is_owed(disk_site), list(due_removals(ctx, [spec]))) == (is_settled, [])
