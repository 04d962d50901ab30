"""Redelivery, snapshots, restored databases, truncates and mass deletes."""

import json
import time

import pytest

from coexist_platform.core.errors import TableStopped, UsageError
from coexist_platform.core.signature import signed
from coexist_platform.ingest.follow import next_commit_at
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.repair import pausing
from tests.support.events import Topic, struct, wrapped
from tests.support.feeds import feed_of

POSITIONS = {
    "postgresql": lambda n: {"sequence": f'["{100 + n}","{500 - n}"]', "lsn": 500 - n},
    "mysql": lambda n: {"file": f"binlog.{999_998 + n}", "pos": 900 - n, "row": 0},
    "mariadb": lambda n: {"file": "binlog.000007", "pos": 4, "row": n},
    "sqlserver": lambda n: {"commit_lsn": "0000002a:00000f00:0003", "change_lsn": f"2a:{9 - n}"},
    "oracle": lambda n: {"commit_scn": str(8 + n), "scn": "7", "txSeq": 1},
    "db2": lambda n: {"commit_lsn": f"00000000:00001a2b:{9 + n:016x}", "change_lsn": "0:1"},
}


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("resent_from", [0, 1, 2])
@pytest.mark.parametrize("connector", POSITIONS)
def test_each_connectors_redelivery_is_dropped(site, topic, connector, resent_from, size):
    def send(number):
        source = {"connector": connector, "ts_ms": 5000, **POSITIONS[connector](number)}
        topic.send("u" if number else "c", after={"id": 1, "name": f"v{number}"}, source=source)

    for number in range(3):
        send(number)
    topic.redeliver(topic.records[resent_from:])
    send(3)
    site.ingest_in_batches_of(size, topic.records)
    assert [after[1] for _, _, after in site.changes()] == ["v0", "v1", "v2", "v3"]


def test_a_row_may_go_back_and_forth_at_one_position(site, topic):
    source = topic.source()
    for name in "abab":
        topic.send("u", after={"id": 1, "name": name}, source=source)
    site.ingest_in_batches_of(1, topic.records)
    assert [after[1] for _, _, after in site.changes()] == list("abab")


@pytest.mark.parametrize("size", [1, 10])
def test_a_late_change_that_the_table_never_had_is_not_taken_for_a_repeat(site, topic, size):
    earlier = topic.source()
    topic.insert(id=2, name="in order")
    topic.redeliver([topic.send("c", after={"id": 1, "name": "late"}, source=earlier)])
    site.ingest_in_batches_of(size, topic.records)
    assert [after for _, _, after in site.changes()] == [(2, "in order"), (1, "late")]


def test_a_stale_delete_and_its_tombstone_leave_the_row(site, topic):
    stale = topic.source()
    topic.insert(id=1, name="newer")
    topic.delete(stale, id=1)
    site.ingest_in_batches_of(1, topic.records)
    assert site.values() == [(1, "newer")]


def test_a_redelivered_lone_tombstone_cannot_lose_a_row(site, topic):
    topic.append(topic.insert(id=1, name="first").key, None)
    topic.insert(id=1, name="second")
    topic.redeliver(topic.records[1:])
    site.ingest_in_batches_of(1, topic.records)
    assert site.values() == [(1, "second")]


def test_an_update_wins_over_a_snapshot_row_with_no_position(site, topic):
    topic.send("r", after={"id": 1, "name": "old"}, source={"file": "", "pos": 0, "ts_ms": 0})
    topic.update(id=1, name="new")
    site.ingest(topic.records)
    assert site.values() == [(1, "new")]


def test_a_second_snapshot_repairs_rows_and_repeats_nothing(site, topic):
    topic.snapshot({"id": 1, "name": "right"}, {"id": 2, "name": "wrong"})
    topic.insert(id=3, name="live")
    again = {"sequence": '[null,"5"]', "ts_ms": 9000, "snapshot": "true"}
    for row in ({"id": 1, "name": "right"}, {"id": 2, "name": "mended"}):
        topic.send("r", after=row, source=again)
    site.ingest(topic.records)
    assert site.changes()[3:] == [("update", (2, "wrong"), (2, "mended"))]


def test_a_new_replication_slot_is_not_a_restore(site, topic):
    topic.insert(id=1, name="a")
    topic.send(
        "u", after={"id": 1, "name": "b"}, source={"sequence": '[null,"9000"]', "ts_ms": 9000}
    )
    site.ingest(topic.records)
    assert site.values() == [(1, "b")]


def test_a_restored_database_stops_the_table_until_a_person_decides(site, topic):
    topic.insert(id=1, name="before")
    topic.send(
        "u", after={"id": 1, "name": "after"}, source={"sequence": '["5","6"]', "ts_ms": 9000}
    )
    with pytest.raises(TableStopped, match=r"restored.*coexist resnapshot items"):
        site.ingest(topic.records)
    assert site.values() == [(1, "before")]
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.ingest(topic.records)
    assert site.values() == [(1, "after")]


def test_a_key_keeps_its_order_when_partitions_are_added(site, topic):
    for partition, name in [(1, "a"), (1, "b"), (0, "c"), (2, "d")]:
        topic.send("u", after={"id": 1, "name": name}, partition=partition)
    site.resources("ingest", ingest={"batch_size": 1})
    site.ingest(topic.records)
    assert [after[1] for _, _, after in site.changes()] == list("abcd")


@pytest.mark.parametrize(
    "payload",
    [
        {"ts_ms": 1},
        {"status": "END", "id": "7:9", "event_count": 1, "data_collections": [], "ts_ms": 1},
        {"source": {"db": "erp"}, "ddl": "ALTER TABLE items ADD x int", "tableChanges": []},
        {"op": "m", "source": {}, "message": {"prefix": "p", "content": ""}},
    ],
)
def test_housekeeping_records_only_move_the_offset(site, topic, payload):
    topic.append(b'{"serverName": "erp"}', json.dumps(payload).encode())
    site.ingest(topic.records)
    assert (site.types(), site.letters()) == ({}, [])
    assert site.store().checkpoint().stream("erp").offsets == {0: 1}


def test_flattened_events_in_each_delete_mode(site, topic):
    def send(number, name, **added):
        schema = struct({"id": "int32", "name": "string"} | dict.fromkeys(added, "string"))
        key = wrapped(struct({"id": "int32"}), {"id": number})
        return topic.append(key, wrapped(schema, {"id": number, "name": name} | added))

    send(1, "plain")
    send(2, "rewritten", __op="c", __deleted="false")
    send(2, "", __op="d", __deleted="true")
    topic.append(send(3, "tombstoned").key, None)
    site.ingest(topic.records)
    assert site.rows() == [{"id": 1, "name": "plain"}]


@pytest.fixture
def truncated():
    topic = Topic(partitions=3)
    topic.snapshot(*({"id": number, "name": "old"} for number in range(3)))
    topic.truncate()
    topic.insert(id=1, name="new")
    return topic


def test_by_default_a_truncate_stops_and_each_acceptance_passes_one(site, truncated):
    truncated.truncate()
    for rows in (3, 1):
        with pytest.raises(TableStopped, match=r"truncated.*on_truncate: apply"):
            site.ingest(truncated.records)
        assert len(site.values()) == rows
        pausing.resume(site.ctx, site.spec(), accept=True)
    site.ingest(truncated.records)
    assert site.values() == []


def test_a_truncate_can_be_ignored(site, truncated):
    site.table(on_truncate="ignore").ingest(truncated.records)
    assert site.values() == [(0, "old"), (1, "new"), (2, "old")]


def test_a_snapshot_after_a_truncate_is_not_taken_for_older_rows(site, truncated):
    source = {"sequence": '[null,"9000"]', "ts_ms": 9000, "snapshot": "true"}
    truncated.send("r", after={"id": 2, "name": "sent again"}, source=source)
    site.table(on_truncate="apply").ingest(truncated.records)
    assert site.values() == [(1, "new"), (2, "sent again")]


@pytest.mark.parametrize(("size", "kept"), [(1, 7), (100, 10)])
def test_a_mass_delete_stops_the_table_across_batches(site, topic, size, kept):
    site.table(max_deletes_per_hour=3).ingest(topic.snapshot(*({"id": n} for n in range(10))))
    for number in range(9):
        topic.delete(id=number)
    with pytest.raises(TableStopped, match="more than 3 rows within an hour"):
        site.ingest_in_batches_of(size, topic.records)
    assert len(site.values()) == kept
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.ingest(topic.records[:-4])
    site.ingest(topic.records)
    assert len(site.values()) == 1


def test_deletes_spread_over_hours_are_no_mass_delete(site, topic):
    topic.snapshot(*({"id": number} for number in range(4)))
    for number in range(4):
        topic.delete(topic.source() | {"ts_ms": (number + 1) * 3_600_000}, id=number)
    site.table(max_deletes_per_hour=1).ingest(topic.records)
    assert site.values() == []


def test_nothing_can_be_accepted_ahead_of_a_stop(site):
    with pytest.raises(UsageError, match="not stopped"):
        pausing.resume(site.ctx, site.spec(), accept=True)


def test_a_paused_table_takes_nothing_until_resumed(site, topic, tmp_path):
    events = tmp_path / "events.jsonl"
    events.write_bytes(topic.insert(id=1, name="a").value)
    pausing.pause(site.ctx, site.spec(), signed("Kari"))
    site.ingest_file(events)
    assert site.values() == []
    pausing.resume(site.ctx, site.spec())
    site.ingest_file(events)
    assert site.values() == [(1, "a")]


def test_a_commit_interval_starts_only_once_the_backlog_is_gone(site, topic):
    site.table(commit_interval="1h").resources("small", ingest={"batch_size": "1 B"})
    ingest = TableIngest(site.ctx, site.spec(), feed_of([topic.insert(id=1), topic.insert(id=2)]))
    due = [ingest.step() and next_commit_at(ingest.store) for _ in range(2)]
    assert (due[0], due[1] > time.time() + 3000) == (0, True)


@pytest.mark.parametrize(
    ("edit", "is_read"),
    [({"ts_ms": 1700000000000.0}, True), ({"ts_ms": 1.05}, False), ({"sequence": "1,2"}, False)],
)
def test_an_origin_is_read_exactly_or_dead_lettered(site, topic, edit, is_read):
    topic.send("r", after={"id": 1}, source=topic.source() | edit)
    site.ingest(topic.records)
    snapshot = site.store().checkpoint().stream("erp").snapshot
    assert (snapshot and snapshot.time_ms, len(site.letters())) == (
        (1700000000000, 0) if is_read else (None, 1)
    )
