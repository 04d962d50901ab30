"""Keys that move within a transaction, and keys with a null part."""

import random

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.ingest import lookup
from tests.support.events import UNAVAILABLE, Topic

SIZES = pytest.mark.parametrize("size", [1, 2, 1000])


def replayed(site):
    rows = {}
    for _, before, after in site.changes():
        assert rows.pop((before or after)[0], None) == before
        rows |= {after[0]: after} if after else {}
    return sorted(rows.values())


@pytest.mark.parametrize("seed", range(24))
def test_one_statement_may_give_the_keys_out_in_any_order(site, topic, seed, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    dice = random.Random(seed)
    rows = [{"id": n, "name": dice.choice("ab" if seed % 2 else "a")} for n in range(1, 6)]
    topic.snapshot(*rows)
    for _ in range(2):
        sources, keys = topic.transaction(), dice.sample(range(1, 8), len(rows))
        olds, rows = dice.sample(rows, len(rows)), []
        for old, key in zip(olds, keys, strict=True):
            rows.append(old | {"id": key})
            if key != old["id"]:
                topic.move(old, rows[-1], next(sources), has_headers=seed % 3)
    topic.redeliver(topic.records[5:])
    site.ingest_in_batches_of(dice.choice([1, 2, 5, 1000]), topic.records)
    assert site.values() == replayed(site) == sorted(tuple(row.values()) for row in rows)
    assert site.store().checkpoint().rows == 5


@SIZES
def test_a_shift_in_oracle_takes_each_rows_unsent_large_value_along(site, topic, size):
    topic.snapshot(*({"id": n, "name": f"text {n}"} for n in (1, 2, 3)))
    for n in (1, 2, 3):
        source = {
            "connector": "oracle",
            "commit_scn": "99999",
            "txId": "0a",
            "scn": str(n),
            "ts_ms": 9000,
        }
        topic.move({"id": n, "name": UNAVAILABLE}, {"id": n + 1, "name": UNAVAILABLE}, source)
    site.ingest_in_batches_of(size, topic.records)
    assert (site.values(), site.letters()) == ([(n + 1, f"text {n}") for n in (1, 2, 3)], [])


@SIZES
@pytest.mark.parametrize(("deleted", "left"), [("old", "new"), ("new", "old")])
def test_under_a_deferred_key_either_of_two_rows_may_be_deleted(
    site, topic, deleted, left, size, monkeypatch
):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    topic.snapshot({"id": 1, "name": "old"})
    sources = topic.transaction()
    topic.send("c", after={"id": 1, "name": "new"}, source=next(sources))
    topic.delete(next(sources), id=1, name=deleted)
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == replayed(site) == [(1, left)]


@SIZES
def test_a_key_is_changed_and_used_again(site, topic, size):
    topic.insert(id=1, name="first")
    sources = topic.transaction()
    topic.move({"id": 1, "name": "first"}, {"id": 2, "name": UNAVAILABLE}, next(sources))
    topic.send("c", after={"id": 1, "name": "second"}, source=next(sources))
    topic.move({"id": 1, "name": "second"}, {"id": 3, "name": UNAVAILABLE}, next(sources))
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == [(2, "first"), (3, "second")]


@pytest.mark.parametrize("kafka_key", [("name",), ()])
@pytest.mark.parametrize("new_ids", [(2, 1), (2, 3)])
def test_a_declared_key_is_swapped_or_shifted_by_updates(site, kafka_key, new_ids):
    topic = Topic(key=kafka_key)
    site.ingest(topic.snapshot(*(olds := [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}])))
    for old, number, source in zip(olds, new_ids, topic.transaction(), strict=False):
        topic.send("u", old, old | {"id": number}, source)
    site.ingest(topic.records)
    assert site.values() == replayed(site) == sorted(zip(new_ids, "ab", strict=True))


def test_an_update_onto_a_row_that_stays_stops_the_table(site):
    topic = Topic(key=("name",))
    site.ingest(topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "b"}))
    topic.update(id=2, name="a")
    with pytest.raises(TableStopped, match="one would be lost"):
        site.ingest(topic.records)


def lots():
    return Topic({"item": "string", "lot": "string", "count": "int32"}, ("item", "lot"))


@SIZES
def test_a_null_part_of_a_key_is_not_any_text(site, size):
    topic = lots()
    for lot in (None, "", "%00", "null"):
        topic.insert(item="a", lot=lot, count=1)
    topic.insert(item="b", lot=None, count=1)
    topic.update(item="a", lot=None, count=2)
    topic.delete(item="b", lot=None)
    site.table(key=topic.key).ingest_in_batches_of(size, topic.records)
    assert {row[1:] for row in site.values()} == {(None, 2), ("", 1), ("%00", 1), ("null", 1)}
    assert site.check("key_uniqueness").passed


def test_two_rows_that_a_unique_index_allows_for_their_nulls_stop_the_table(site):
    topic = lots()
    for count in (1, 2):
        topic.insert(item="a", lot=None, count=count)
    with pytest.raises(TableStopped, match="one would be lost"):
        site.table(key=topic.key).ingest(topic.records)


def test_a_delete_whose_null_may_be_a_filler_is_dead_lettered(site):
    (topic := lots()).key = ()
    topic.insert(item="a", lot="1", count=1)
    topic.send("d", {"item": "a"})
    site.table(key=["item", "lot"]).ingest(topic.records)
    assert ["names no row" in letter.cause for letter in site.letters()] == [True]
