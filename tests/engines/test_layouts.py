"""Each choice of layout on real Hudi, through ingest, compaction and cleaning."""

import json

import pyarrow.parquet as pq
import pytest

from coexist_platform.table.hudi.query_indexes import built_indexes
from coexist_platform.table.hudi.timeline import active_instants
from tests.support.engines import assert_plain_hudi, files_holding
from tests.support.events import Topic
from tests.support.marks import long_except

GLOBAL_RECORD = {"type": "record", "global": True}
LAYOUTS = [
    {"index": "bucket"},
    {"index": "bloom"},
    {"index": {"type": "bloom", "global": True}},
    {"index": GLOBAL_RECORD},
    {"concurrency": "non_blocking"},
    {"type": "copy_on_write", "hudi_cdc": True},
    {"type": "copy_on_write", "index": GLOBAL_RECORD},
    {"hudi_cdc": True},
]


@pytest.fixture
def topic():
    return Topic({"id": "int32", "place": "string", "name": "string"})


def query(site, spark, **options):
    return spark().read.format("hudi").options(**options).load(str(site.store().table.path))


@pytest.mark.parametrize("layout", long_except(LAYOUTS, 0, 3, 5))
def test_moved_and_deleted_rows_leave_nothing_behind(site, spark, topic, layout):
    site.table(partition_by="place", retention="0s", **layout)
    rows = [(1, "p1", "moves"), (2, "p1", "deleted-name"), (3, "alone", "deleted-name")]
    site.ingest(topic.snapshot(*(dict(zip(topic.columns, row, strict=True)) for row in rows)))
    topic.delete(id=2), topic.delete(id=3), topic.delete(id=99)
    for place in ("p2", "p3", "p1"):
        topic.update(id=1, place=place, name="moves")
        site.ingest(topic.records)
        assert site.values() == [(1, place, "moves")]
    assert_plain_hudi(site, spark)

    assert files_holding(site, "deleted-name")
    site.compact(), site.clean()
    assert files_holding(site, "deleted-name") == []
    topic.insert(id=2, place="p3", name="back"), topic.update(id=1, place="p2", name="moves")
    site.ingest(topic.records)
    assert site.values() == [(1, "p2", "moves"), (2, "p3", "back")]
    assert_plain_hudi(site, spark)


def test_a_record_index_for_each_partition_and_a_stale_delete(site, spark, topic):
    site.table(index="record", partition_by="place")
    topic.insert(id=1, place="a"), topic.insert(id=2, place="b")
    stale = topic.delete(id=1)
    topic.insert(id=1, place="a", name="again")
    site.ingest(topic.records)
    topic.redeliver([stale]), topic.delete(id=2)
    site.ingest(topic.records)
    site.compact()
    topic.update(id=1, place="a", name="found by its index entry")
    site.ingest(topic.records)
    assert site.values() == [(1, "a", "found by its index entry")]
    assert_plain_hudi(site, spark)
    assert (site.store().table.path / ".hoodie" / "metadata" / "record_index").is_dir()


def test_indexes_for_queries_are_built_kept_true_and_dropped(site, spark, topic):
    path, lower = site.store().table.path, [{"column": "name", "function": "lower"}]
    choices = {"index": GLOBAL_RECORD, "retention": "0s", "expression_indexes": lower}
    site.table(secondary_indexes=["place"], **choices)
    site.ingest(topic.snapshot(*({"id": n, "place": "a", "name": "Old"} for n in range(3))))
    assert built_indexes(path) == {"secondary_index_place", "expr_index_lower_name"}
    topic.update(id=1, place="z", name="Zed"), topic.delete(id=2)
    site.ingest(topic.records)

    def found(condition):
        rows = query(site, spark, **{"hoodie.metadata.enable": "true"}).where(condition)
        return [row.id for row in rows.collect()]

    for maintenance in (lambda: None, lambda: (site.compact(), site.clean())):
        maintenance()
        conditions = ("place = 'z'", "place = 'a'", "lower(name) = 'zed'")
        assert list(map(found, conditions)) == [[1], [0], [1]]

    site.table(index=GLOBAL_RECORD, secondary_indexes=["name"])
    for name in ("First", "Second"):
        site.ingest([topic.update(id=0, place="a", name=name)])
    assert (built_indexes(path), found("name = 'Second'")) == ({"secondary_index_name"}, [0])
    assert site.values() == [(0, "a", "Second"), (1, "z", "Zed")]


@pytest.mark.parametrize("type_", ["merge_on_read", "copy_on_write"])
def test_hudis_own_change_queries_give_the_changes(site, spark, topic, type_):
    site.table(type=type_, hudi_cdc=True, partition_by="place")
    site.ingest(topic.snapshot({"id": 1, "place": "a", "name": "old"}, {"id": 2, "place": "a"}))
    late = topic.update(id=1, place="a", name="late")
    topic.update(id=1, place="a", name="new"), topic.delete(id=2), topic.delete(id=99)
    topic.insert(id=3, place="fresh"), topic.delete(id=3)
    site.ingest(topic.records)
    topic.redeliver([late])
    site.ingest(topic.records)

    since = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.read.begin.instanttime": active_instants(site.store().table.path)[
            0
        ].completed,
    }
    assert [row["name"] for row in query(site, spark, **since).collect()] == ["new"]
    changes = query(site, spark, **since, **{"hoodie.datasource.query.incremental.format": "cdc"})
    assert sorted((c.op, json.loads(c.before)["id"]) for c in changes.collect()) == [
        ("d", 2),
        ("u", 1),
    ]


def test_raw_options_reach_ingest_and_compaction(site, topic):
    site.table(index={"buckets": 1}, hudi_options={"hoodie.parquet.compression.codec": "gzip"})
    site.ingest_in_batches_of(1, [topic.insert(id=1), topic.insert(id=2)])
    site.compact()
    files = [pq.ParquetFile(path) for path in site.store().table.path.glob("*.parquet")]
    assert [file.metadata.row_group(0).column(0).compression for file in files] == ["GZIP"] * 2
