import pytest

from coexist_platform.core.errors import CoexistError, TableStopped
from coexist_platform.ingest import lookup
from coexist_platform.repair import pausing
from coexist_platform.repair.rebuild import rebuild
from tests.support.events import Topic, decimal, semantic, unscaled, variable_decimal

LINES = {"order_id": "int32", "line_no": "int32", "sku": "string"}


def test_composite_keys_with_any_characters_stay_apart(site):
    topic = Topic({"a": "string", "b": "string"}, key=("a", "b"))
    parts = ["", "%", "|", "%7C", "a|b", "a", "b", "a:1,b:2", "__null__", "__empty__", " ", "ø\0"]
    pairs = sorted((a, b) for a in parts for b in parts)
    for a, b in pairs:
        topic.insert(a=a, b=b)
    site.table(key=["a", "b"]).ingest(topic.records)
    assert site.values() == pairs


def test_a_decimal_key_is_one_key_at_any_scale(site):
    topic = Topic({"id": variable_decimal(), "name": "string"})
    topic.insert(id={"scale": 0, "value": unscaled(100)}, name="first")
    topic.insert(id={"scale": 0, "value": unscaled(1)}, name="other")
    topic.update(id={"scale": 2, "value": unscaled(10_000)}, name="second")
    site.ingest_in_batches_of(1, topic.records)
    assert site.values() == [("1", "other"), ("100.00", "second")]


@pytest.mark.parametrize(
    ("narrow", "one", "wide", "same_one"),
    [
        ("int32", 1, "int64", 1),
        ("int64", 1, decimal(30, 2), unscaled(100)),
        (decimal(5, 1), unscaled(15), decimal(50, 3), unscaled(1500)),
        (semantic("int32", "time.Date"), 1, semantic("int64", "time.Timestamp"), 86_400_000),
    ],
)
def test_a_key_that_widens_still_finds_its_row(site, narrow, one, wide, same_one):
    topic = Topic({"id": narrow, "name": "string"})
    topic.insert(id=one, name="before")
    topic.columns["id"] = wide
    topic.update(id=same_one, name="after")
    site.ingest_in_batches_of(1, topic.records)
    assert [row["name"] for row in site.rows()] == ["after"]


def test_a_declared_key_may_differ_from_kafkas(site, topic):
    topic.insert(id=1, name="a")
    topic.insert(id=2, name="b")
    topic.update(id=1, name="c")
    topic.delete(id=2)
    site.table(key=["name"]).ingest_in_batches_of(1, topic.records)
    assert site.values() == [(1, "c")]


def test_insert_delete_and_insert_at_one_position_keeps_the_last(site, topic):
    source = topic.source()
    topic.send("c", after={"id": 1, "name": "same"}, source=source)
    topic.delete(source, id=1)
    topic.send("c", after={"id": 1, "name": "same"}, source=source)
    site.ingest_in_batches_of(1, topic.records)
    assert [op for op, _, _ in site.changes()] == ["insert", "delete", "insert"]


def test_a_delete_of_an_unknown_key_changes_nothing(site, topic):
    topic.delete(id=7)
    site.ingest(topic.records)
    assert (site.values(), site.changes(), site.letters()) == ([], [], [])


def test_a_tombstone_alone_deletes(site, topic):
    topic.append(topic.insert(id=1, name="a").key, None)
    site.ingest_in_batches_of(1, topic.records)
    assert [op for op, _, _ in site.changes()] == ["insert", "delete"]


def test_an_update_of_the_key_without_a_kafka_key_moves_the_row(site):
    topic = Topic(key=())
    topic.insert(id=1, name="a")
    topic.send("u", {"id": 1, "name": "a"}, {"id": 2, "name": "a"})
    site.ingest_in_batches_of(1, topic.records)
    assert site.values() == [(2, "a")]


@pytest.mark.parametrize("kafka_key", [("order_id", "line_no"), ()])
@pytest.mark.parametrize("op", ["c", "r"])
@pytest.mark.parametrize("size", [1, 10])
def test_a_wrong_key_stops_the_table_instead_of_merging_rows(site, kafka_key, op, size):
    topic = Topic(LINES, key=kafka_key)
    shared = topic.source() if op == "r" else None
    for line_no in (1, 2):
        topic.send(op, after={"order_id": 1, "line_no": line_no, "sku": "x"}, source=shared)
    site.table(key=["order_id"])
    with pytest.raises(TableStopped, match=r"same \(order_id\).*Correct `key`"):
        site.ingest_in_batches_of(size, topic.records)

    site.table(key=["order_id", "line_no"])
    if size == 1:
        with pytest.raises(TableStopped, match="coexist rebuild items"):
            site.ingest(topic.records)
        rebuild(site.ctx, site.spec())
    site.ingest(topic.records)
    assert site.values() == [(1, 1, "x"), (1, 2, "x")]


def test_a_person_can_let_one_row_replace_another(site, topic):
    for number in (1, 2, 3):
        topic.insert(id=number, name="same")
    site.table(key=["name"])
    for survivor in ([], [(2, "same")]):
        with pytest.raises(TableStopped):
            site.ingest(topic.records)
        assert site.values() == survivor
        pausing.resume(site.ctx, site.spec(), accept=True)


def test_a_misspelt_key_names_the_nearest_column(site, topic):
    topic.insert(id=1, name="a")
    with pytest.raises(TableStopped, match="Did you mean `name`"):
        site.table(key=["nme"]).ingest(topic.records)


def test_a_row_with_a_null_key_is_dead_lettered(site, topic):
    topic.insert(id=1, name=None)
    site.table(key=["name"]).ingest(topic.records)
    assert "key column is null" in site.letters()[0].cause


def test_a_rebuild_under_a_key_that_is_not_unique_is_refused(site, topic):
    topic.snapshot({"id": 1, "name": "same"}, {"id": 2, "name": "same"})
    site.ingest(topic.records)
    with pytest.raises(CoexistError, match="1 row would have another row's key"):
        rebuild(site.table(key=["name"]).ctx, site.spec())
    assert len(site.values()) == 2


@pytest.mark.parametrize("size", [1, 10])
def test_an_append_only_table_keeps_equal_rows_and_drops_redelivered_ones(site, size):
    topic = Topic(key=())
    topic.insert(id=0, name="earlier")
    source = topic.source()
    for _ in range(2):
        topic.send("c", after={"id": 1, "name": "copied"}, source=source)
    topic.redeliver(topic.records)
    site.table(key=[], append_only=True).ingest_in_batches_of(size, topic.records)
    assert site.values() == [(0, "earlier"), (1, "copied"), (1, "copied")]


def test_an_append_only_table_stops_at_an_update(site, topic):
    topic.insert(id=1, name="a")
    topic.update(id=1, name="b")
    with pytest.raises(TableStopped, match="append-only"):
        site.table(key=[], append_only=True).ingest(topic.records)
    assert site.values() == [(1, "a")]


@pytest.mark.parametrize(("image", "scans"), [({"name": "a"}, 0), ({}, 1)])
def test_a_delete_spares_the_lookup_only_if_its_image_proves_itself_whole(
    site, topic, monkeypatch, image, scans
):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 1)
    site.ingest(topic.snapshot({"id": 1, "name": "a"}))
    topic.delete(id=1, **image)
    site.ingest(topic.records)
    assert (site.memory["items"].scans, site.changes()[-1]) == (scans, ("delete", (1, "a"), None))


def test_whole_before_images_spare_a_large_table_its_lookup(site, topic, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 1)
    site.ingest(topic.snapshot({"id": 1, "name": "a"}))
    topic.send("u", {"id": 1, "name": "a"}, {"id": 1, "name": "b"})
    site.ingest(topic.records)
    assert site.memory["items"].scans == 0
    topic.update(id=1, name="c")
    site.ingest(topic.records)
    assert site.memory["items"].scans == 1
    assert [before for _, before, _ in site.changes()] == [None, (1, "a"), (1, "b")]
