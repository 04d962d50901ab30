"""Real Hudi tables, written directly or through Spark, and read back by Spark and by hudi-rs."""

import csv
import io
import json
import os
from contextlib import nullcontext
from datetime import datetime
from decimal import Decimal

import hudi
import pyarrow as pa
import pytest

from coexist_platform import CoexistError, Register
from coexist_platform.repair.rebuild import rebuild
from coexist_platform.table.hudi.log_blocks import blocks
from coexist_platform.table.hudi.options import CHECKPOINT_KEY, Tuning, table_options
from coexist_platform.table.hudi.table import HudiTable
from tests.ingest.test_types import TYPES
from tests.support.captures import CAPTURES, assert_equals_final, describe_tables
from tests.support.engines import assert_plain_hudi, through_spark
from tests.support.events import Topic, semantic, write_capture
from tests.support.marks import long_except
from tests.support.outside import plant_duplicate
from tests.support.typed_events import TypedTopic


@pytest.mark.parametrize(
    "capture", ["types-avro3", "types-json", "lifecycle-avro", "evolution-avro"]
)
def test_a_capture_lands_as_plain_hudi(empty_site, spark, capture):
    names = describe_tables(empty_site, capture)
    empty_site.resources("small", ingest={"batch_size": "1.5 kB" if "avro" in capture else "50 kB"})
    empty_site.ingest_file(CAPTURES / capture / "records.jsonl")
    for name in names:
        assert_equals_final(empty_site, capture, name)
        assert_plain_hudi(empty_site, spark, name)


def test_every_type_survives_base_files_and_logs(site, spark):
    topic = Topic({"id": "int32"} | {f"c{n}": case[0] for n, case in enumerate(TYPES)})
    row = {f"c{n}": case[1] for n, case in enumerate(TYPES)}
    for number in (1, 2):
        topic.send("c", after={"id": number} | row, source={"connector": "mysql"})
        site.ingest(topic.records)
    for writer in (nullcontext, through_spark):
        topic.send("u", after={"id": 1} | row, source={"connector": "mysql"})
        with writer():
            site.ingest(topic.records)
    for number in range(2, 150):
        topic.send("u", after={"id": number} | row, source={"connector": "mysql"})
    site.ingest(topic.records)
    logs = site.store().table.path.glob(".*.log.*")
    assert {block.type.name for log in logs for block in blocks(log)} == {"AVRO", "PARQUET"}
    for _ in ("in logs", "compacted"):
        assert site.values() == [(n, *(case[3] for case in TYPES)) for n in range(1, 150)]
        assert_plain_hudi(site, spark)
        site.compact(everything=True)
    assert len(Register(site.root).table("items").snapshot()) == 149


def test_a_snapshot_of_many_batches_becomes_base_files_in_one_commit(site, spark):
    site.resources("small", ingest={"batch_size": "2 kB"})
    topic = TypedTopic(partitions=2)
    topic.snapshot(range(200))
    topic.change(1, is_delete=True), topic.change(2)
    assert len(topic.ingest(site, 200)) == 1
    assert [
        bool(group.base) + len(group.logs) for group in site.store().files().current.values()
    ] == [1, 1]
    topic.ingest(site)
    assert [row["id"] for row in site.rows()] == sorted(topic.rows)
    assert_plain_hudi(site, spark)


def test_awkward_names_and_keys_are_read_by_every_engine(site, spark):
    topic = Topic(
        {"beløp": "string", "Order No": "string", "1st": "int32"}, key=("beløp", "Order No")
    )
    keys = [("", "a:1,b:2"), ("__null__", " "), ("a|b", "%"), ("a", "b|%"), ("ø\n", "😀")]
    for value in (1, 2):
        for first, second in keys:
            topic.update(**{"beløp": first, "Order No": second, "1st": value})
        site.table(key=topic.key).ingest(topic.records)
    assert site.values() == [(*key, 2) for key in sorted(keys)]
    assert_plain_hudi(site, spark)


def test_the_commands_work_in_any_time_zone_and_reading_needs_no_java(empty_site):
    [name] = describe_tables(empty_site, "types-json")
    events = CAPTURES / "types-json" / "records.jsonl"
    done = empty_site.run("ingest", "--events", events, "--json", env={"TZ": "Asia/Shanghai"})
    assert json.loads(done.stdout)[0]["inserted"] == 12
    assert_equals_final(empty_site, "types-json", name)

    bare = {"TZ": "America/St_Johns", "PATH": "/nowhere", "JAVA_HOME": ""}
    lines = empty_site.run("show", name, "--format", "jsonl", env=bare).stdout.splitlines()
    assert [json.loads(line) for line in lines] == empty_site.rows(name)
    text = empty_site.run("show", name, "--format", "csv", "--column", "c_text", env=bare).stdout
    assert list(csv.reader(io.StringIO(text)))[2] == ['line1\nline2\t"q" \\']
    assert json.loads(empty_site.run("status", "--json", env=bare).stdout)[0]["rows"] == 11

    first = Register(empty_site.root).table(name).snapshot().iloc[0]
    assert first["c_numeric_12_2"] == Decimal("1234.56")
    assert first["c_timestamp"] == datetime.fromisoformat("2024-03-31 02:30:00.123456")


def test_the_uniqueness_check_fails_on_a_planted_duplicate(site, spark, topic):
    site.ingest(topic.snapshot({"id": 1, "name": "private"}, {"id": 2, "name": "b"}))
    site.run("check")
    plant_duplicate(site.root, spark)
    [failed, outside] = [
        r for r in json.loads(site.run("check", "--json", expect=1).stdout) if not r["passed"]
    ]
    assert (failed["check"], failed["figures"]) == ("key_uniqueness", {"rows": 3, "duplicates": 1})
    assert (outside["check"], outside["figures"]) == ("outside_commits", {"commits": 1})
    assert site.store().checkpoint().stream("erp").offsets == {0: 2}


def test_the_timeline_holds_offsets_and_no_row_value(site, topic):
    topic.insert(id=1, name="private-key")
    topic.delete(id=1)
    site.table(key=["name"]).ingest_in_batches_of(1, topic.records)
    timeline = b"".join(f.read_bytes() for f in site.store().table.path.glob(".hoodie/timeline/2*"))
    assert b'"offsets":{"0":3}' in timeline
    assert b"private-key" not in timeline


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "none of ours"), ({CHECKPOINT_KEY: '{"format": 99}'}, "later release")],
)
def test_a_table_we_cannot_continue_is_left_alone(site, spark, topic, options, words):
    rows = spark().sql("SELECT '1' _coexist_key, 1L _coexist_sequence")
    settings = table_options("items", site.spec().layout, Tuning()) | options
    rows.write.format("hudi").options(**settings).save(str(site.store().table.path))
    with pytest.raises(CoexistError, match=words):
        site.ingest([topic.insert(id=1)])


def test_a_wrong_row_in_the_middle_of_a_table_is_seen(site, spark, topic, monkeypatch):
    def scan(table, columns, real=HudiTable.scan):
        rows = pa.concat_tables(real(table, columns)).sort_by("_coexist_key").to_pydict()
        rows["name"][50] = "wrong"
        return [pa.table(rows)]

    site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(100))))
    monkeypatch.setattr(HudiTable, "scan", scan)
    with pytest.raises(AssertionError, match="name differs in 1 rows"):
        assert_plain_hudi(site, spark)


LAYOUTS = [
    {"type": "copy_on_write"},
    {"index": "bloom", "partition_by": "name"},
    {"index": {"buckets": 3}, "partition_by": {"column": "day", "by": "month"}},
    {"key": ["name", "id"]},
]


@pytest.mark.parametrize("layout", long_except(LAYOUTS, 1, 3))
def test_a_rebuilt_table_goes_on_with_its_offsets_and_journal(site, spark, layout):
    topic = Topic({"id": "int32", "name": "string", "day": semantic("int32", "time.Date")})
    site.ingest(topic.snapshot(*({"id": n, "name": "a/../b=%", "day": 100} for n in range(3))))
    rebuild(site.table(**layout).ctx, site.spec())
    for name, day in (("_p2", 200), (".p3", None)):
        topic.update(id=1, name=name, day=day)
        site.ingest(topic.records)
    topic.send("d", before={"id": 2, "name": "", "day": 0})
    site.ingest(topic.records)
    assert sorted(site.values()) == [(0, "a/../b=%", "1970-04-11"), (1, ".p3", None)]
    assert site.changes()[0] == ("insert", None, (0, "a/../b=%", "1970-04-11"))
    assert_plain_hudi(site, spark)


@pytest.mark.parametrize("renames_done", [0, 1, 2])
def test_a_rebuild_survives_a_kill_at_each_rename(site, topic, tmp_path, monkeypatch, renames_done):
    site.ingest([topic.insert(id=1, name="a")])
    site.table(type="copy_on_write")
    real_rename, allowed = os.rename, iter(range(renames_done))

    def rename(*paths):
        if next(allowed, None) is None:
            raise SystemExit
        real_rename(*paths)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "rename", rename), rebuild(site.ctx, site.spec())
    assert site.values() == [(1, "a")]

    topic.insert(id=2, name="b")
    site.run("rebuild", "items")
    site.ingest_file(write_capture(tmp_path / "records.jsonl", topic.records))
    assert site.values() == [(1, "a"), (2, "b")]
    assert hudi.HudiTable(str(site.store().table.path)).table_type == "COPY_ON_WRITE"
    assert [path.name for path in site.store().table.work_folder.iterdir() if path.is_dir()] == []


def test_dead_letters_are_listed_shown_replayed_and_discarded(site, tmp_path):
    topic = Topic({"id": "int32", "until": semantic("string", "time.ZonedTimestamp")})
    topic.insert(id=1, until="infinity")
    topic.append(None, b"private garbage")
    events = write_capture(tmp_path / "records.jsonl", topic.records)
    done = site.run("ingest", "--events", events, expect=1)
    assert "2 dead-lettered" in done.stderr
    listed = site.run("dead-letters", "--json").stdout
    assert ([d["offset"] for d in json.loads(listed)], "private" in listed) == ([0, 1], False)
    assert "value: private garbage" in site.run("dead-letters", "show", 2).stdout
    site.table(on_infinity="set_null")
    assert (
        "1 replayed, 0 superseded, 1 still open"
        in site.run("dead-letters", "replay", expect=1).stdout
    )
    assert "--yes" in site.run("dead-letters", "discard", 2, expect=2).stderr
    site.run("dead-letters", "discard", 2, "--yes")
    site.run("check")
    assert site.values() == [(1, None)]
