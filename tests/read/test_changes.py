from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coexist_platform import CoexistError, HistoryUnavailable
from coexist_platform.ingest import lookup
from coexist_platform.table.journal import files
from tests.support.events import Topic, decimal, semantic, unscaled
from tests.support.replica import Replica, listed, moment


def brief(changes):
    return [
        (c["op"], *c["key"].values(), c["after"] and c["after"]["name"]) for c in listed(changes)
    ]


def test_the_latest_state_of_each_changed_key_comes_once(site, topic):
    topic.snapshot(*({"id": n, "name": "old"} for n in range(4)))
    site.ingest(topic.records)
    start = moment()
    for name in ("a", "b"):
        topic.update(id=1, name=name)
        topic.update(id=8, name=name)
    topic.delete(id=2)
    topic.delete(id=3)
    topic.insert(id=3, name="back")
    topic.insert(id=9, name="brief")
    topic.delete(id=9)
    topic.snapshot({"id": 0, "name": "old"})
    site.ingest(topic.records)
    assert brief(site.reader().changes(since=start)) == [
        ("update", 1, "b"),
        ("insert", 8, "b"),
        ("delete", 2, None),
        ("update", 3, "back"),
        ("delete", 9, None),
    ]


def test_every_change_has_typed_images_and_its_origin(site):
    at = semantic("int64", "time.MicroTimestamp")
    topic = Topic({"id": "int32", "amount": decimal(10, 2), "at": at})
    topic.insert(id=1, amount=unscaled(150), at=0)
    topic.update(id=1, amount=unscaled(275), at=1)
    topic.delete(id=1)
    site.ingest(topic.records)
    changes = site.reader().changes(images=True)
    first = {"id": 1, "amount": Decimal("1.50"), "at": datetime.fromisoformat("1970-01-01")}
    second = first | {"amount": Decimal("2.75"), "at": first["at"].replace(microsecond=1)}
    assert [(c["before"], c["after"]) for c in listed(changes)] == [
        (None, first),
        (first, second),
        (second, None),
    ]
    frame = changes.to_pandas()
    assert frame.iloc[1].drop(["before", "after"]).to_dict() == {
        "op": "update",
        "key": {"id": 1},
        "source": "erp",
        "transaction": "1010",
        "source_time": datetime.fromtimestamp(1.01, UTC),
        "sequence": 2,
        "snapshot": False,
        "erased": False,
    }
    assert frame["after"].struct.field("amount").sum() == Decimal("4.25")
    assert frame.attrs["instant"] == changes.instant == site.memory["items"].instant


def test_a_span_of_time_and_chosen_columns(site, topic):
    times = []
    for name in "abc":
        topic.update(id=1, name=name)
        site.ingest(topic.records)
        times.append(moment())
    [change] = listed(site.reader().changes(since=times[0], until=times[1], columns=["name"]))
    assert (change["key"], change["after"]) == ({"id": 1}, {"name": "b"})
    for since in ("2001-01-01", (times[0] - timedelta(minutes=1)).astimezone().date()):
        assert len(listed(site.reader().changes(since=since, images=True))) == 3
    with pytest.raises(CoexistError, match="later than"):
        site.reader().changes(since=times[1], until=times[0])


def test_the_cost_follows_the_change(site, topic, monkeypatch):
    monkeypatch.setattr(files, "_ROW_GROUP", 10)
    topic.snapshot(*({"id": n, "name": "old"} for n in range(200)))
    site.ingest(topic.records)
    Replica().follow(site.reader(), "report")
    for start in range(0, 600, 200):
        for number in range(200):
            topic.update(id=number, name=f"{start}")
        site.ingest(topic.records)
    Replica().follow(site.reader(), "report")
    topic.update(id=1, name="new")
    site.ingest(topic.records)
    store = site.store()
    everything = [file.open() for file in store.journal.all_files()]
    merged = pa.concat_tables(parquet.read() for parquet, _ in everything)
    with store.tidying() as lease:
        store.journal.save(merged, everything[0][1], lease)

    decoded, read, scans = [], pq.ParquetFile.read_row_group, site.memory["items"].scans
    monkeypatch.setattr(
        pq.ParquetFile, "read_row_group", lambda *given: decoded.append(given[1]) or read(*given)
    )
    assert brief(site.reader().changes(consumer="report")) == [("update", 1, "new")]
    assert (set(decoded), site.memory["items"].scans) == ({79, 80}, scans)


@pytest.mark.parametrize("drop", [False, True])
def test_before_images_are_the_tables_own_after_a_change_of_columns(site, topic, monkeypatch, drop):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    site.ingest(topic.records)
    topic.columns = {"id": "int32", "vat": {"type": "int32", "default": 25 if not drop else None}}
    topic.columns |= {} if drop else {"name": "string"}
    for number, name in ((1, "a"), (2, "b")):
        row = {"id": number} if drop else {"id": number, "name": name, "vat": 25}
        topic.send("u", before=row, after=row | {"vat": 15})
        site.ingest(topic.records)
    assert [c["before"] for c in listed(site.reader().changes(images=True))][2:] == [
        {"id": 1, "name": "a", "vat": None},
        {"id": 2, "name": "b", "vat": None},
    ]


def test_an_append_only_tables_rows_are_known_by_number(site):
    topic = Topic(key=())
    topic.send("c", after={"id": 7, "name": "a"}, partition=0)
    topic.send("c", after={"id": 7, "name": "a"}, partition=0)
    site.table(key=(), append_only=True).ingest(topic.records)
    expected = [("insert", "1", "a"), ("insert", "2", "a")]
    assert (
        brief(site.reader().changes()) == brief(site.reader().changes(consumer="new")) == expected
    )


def test_a_new_key_that_earlier_rows_shared_gives_no_wrong_delete(site, topic):
    topic.snapshot({"id": 1, "name": "same"}, {"id": 2, "name": "same"})
    site.ingest(topic.records)
    start = moment()
    topic.delete(id=2)
    site.ingest(topic.records)
    site.table(key=["name"]).rebuild()
    with pytest.raises(HistoryUnavailable, match="does not tell its earlier rows apart"):
        listed(site.reader().changes(since=start))
    [change] = listed(site.reader().changes(since=start, images=True))
    assert change["before"] == {"id": 2, "name": "same"}


def test_a_table_with_no_rows_yet_has_no_changes(site):
    with site.reader().changes(consumer="early") as changes:
        assert (len(changes.to_pandas()), changes.instant) == (0, None)
    assert site.ctx.ledger.consumers.cursors() == []
