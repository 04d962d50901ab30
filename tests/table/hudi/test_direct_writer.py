"""The direct writer and the lookup by key, with no JVM. tests/engines has Spark judge them."""

import json

import pyarrow as pa
import pytest

from coexist_platform import Register
from coexist_platform.io import parquet_rows
from coexist_platform.table.hudi import row_versions
from coexist_platform.table.hudi.direct import files, shuffle
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.hudi.timeline import active_instants
from coexist_platform.table.stored import Write
from tests.support.engines import assert_plain_hudi
from tests.support.events import Topic, decimal, semantic, unscaled, write_capture
from tests.support.histories import KEYS, History


@pytest.fixture
def site(disk_site):
    return disk_site


@pytest.fixture
def no_scans(monkeypatch):
    monkeypatch.setattr(HudiTable, "scan", lambda *_: pytest.fail("The table was scanned."))


def test_a_default_table_is_loaded_changed_and_read_without_java(site, topic, tmp_path):
    bare = {"PATH": "/nowhere", "JAVA_HOME": ""}
    topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    site.run("ingest", "--events", write_capture(tmp_path / "a.jsonl", topic.records), env=bare)
    topic.update(id=1, name="c"), topic.delete(id=2)
    site.run("ingest", "--events", write_capture(tmp_path / "b.jsonl", topic.records), env=bare)
    shown = site.run("show", "items", "--format", "jsonl", env=bare).stdout
    assert json.loads(shown) == {"id": 1, "name": "c"}


@pytest.mark.parametrize("layout", [{}, {"partition_by": "place", "index": {"buckets": 3}}])
def test_before_images_and_reads_by_key_need_no_scan(site, monkeypatch, no_scans, layout):
    monkeypatch.setattr(files, "ROW_GROUP", 2)
    monkeypatch.setattr(parquet_rows, "_ROWS_AT_ONCE", 3)
    history, table, instants = (
        History(seed=1),
        Register(site.table(**layout).root).table("items"),
        {},
    )
    for count in (60, 1, 8, 8, 30, 8):
        history.advance(count), site.ingest(history.topic.records)
        instants[site.store().table.last_commit().instant] = history.now
    assert site.changes() == history.changes
    for as_of, rows in list(instants.items())[-2:]:
        found = (table.snapshot(key=key, as_of=as_of).itertuples(index=False) for key in KEYS)
        assert sorted(tuple(row) for its in found for row in its) == rows


@pytest.mark.parametrize(
    ("type_", "sent", "asked"),
    [
        (decimal(6, 2), unscaled(150), "1.5"),
        (semantic("int32", "time.Date"), 1, "1970-01-02"),
        (semantic("int64", "time.MicroTimestamp"), 1, "1970-01-01 00:00:00.000001"),
        ("bytes", "/w==", b"\xff"),
        ("boolean", True, "true"),
    ],
)
def test_a_key_is_found_however_its_type_is_written(site, no_scans, type_, sent, asked):
    topic = Topic({"id": type_, "line": "int64"}, key=("id", "line"))
    site.table(key=topic.key).ingest([topic.insert(id=sent, line=line) for line in (1, 2)])
    assert list(Register(site.root).table("items").snapshot(key=(asked, "2"))["line"]) == [2]


def test_a_lookup_decodes_only_the_newest_row_group_that_has_the_key(site, topic, monkeypatch):
    def iter_batches(parquet, *choices, real=row_versions.pq.ParquetFile.iter_batches):
        batches = list(real(parquet, *choices))
        return decoded.extend(map(len, batches)) or batches

    monkeypatch.setattr(files, "ROW_GROUP", 10)
    site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(200))))
    for name in "bcd":
        site.ingest([topic.update(id=1, name=name)])
    store, decoded = site.store(), []
    store.find(keys := pa.array(["1", "50"]), store.checkpoint())
    monkeypatch.setattr(row_versions.pq.ParquetFile, "iter_batches", iter_batches)
    found = pa.concat_tables(store.find(keys, store.checkpoint()))
    assert (sorted(found["name"].to_pylist()), sorted(decoded)) == (["a", "d"], [1, 10])


@pytest.mark.parametrize("sequence", [0, 1, 2])
def test_a_late_row_with_an_old_sequence_is_merged_as_hudi_merges_it(site, topic, sequence):
    site.ingest([topic.insert(id=1, name="a")]), site.ingest([topic.update(id=1, name="b")])
    row = {"_coexist_key": "1", "_coexist_sequence": sequence, "id": 1, "name": "late"}
    with (store := site.store()).locked() as writer:
        nothing = Write.progress_only(store.checkpoint())
        writer.upsert(pa.Table.from_pylist([row]), nothing.deleted, nothing.checkpoint)
    assert site.values() == [(1, "late" if sequence == 2 else "b")]
    assert_plain_hudi(site, None)


def test_a_load_that_spills_leaves_one_base_file_for_each_bucket(site, topic, monkeypatch):
    monkeypatch.setattr(shuffle, "_IN_MEMORY", 100), monkeypatch.setattr(shuffle, "_PIECE", 300)
    site.table(partition_by="name").resources("small", ingest={"batch_size": "2 kB"})
    rows = [(n, "ab"[n % 3 == 0]) for n in range(100)]
    site.ingest(topic.snapshot(*({"id": n, "name": name} for n, name in rows)))
    table = site.store().table
    assert (len(active_instants(table.path)), len(table.require_intact())) == (1, 4)
    assert (site.values(), list(table.spills.iterdir())) == (rows, [])


def test_a_rebuild_and_an_added_column_need_no_spark(site):
    site.ingest([(topic := Topic()).insert(id=1, name="a")])
    site.table(index={"buckets": 5}).rebuild()
    topic.columns["more"] = "int32"
    site.ingest([topic.insert(id=2, more=3), topic.insert(id=6)])
    assert site.values() == [(1, "a", None), (2, None, 3), (6, None, None)]
    assert_plain_hudi(site, None)


def test_a_lookup_follows_a_rebuild_that_its_caller_has_not_seen(site, topic):
    site.ingest(topic.snapshot(*({"id": n} for n in range(20))))
    store, before = site.store(), site.store().checkpoint()
    site.table(index={"buckets": 7}).rebuild()
    assert sum(map(len, store.find(pa.array(map(str, range(20))), before))) == 20
