"""Feeds and the past on real tables, with Spark as the witness."""

import csv
import io
import json
import random
import subprocess
from datetime import date

import pytest

from coexist_platform import HistoryUnavailable, Register
from coexist_platform.maintenance import cleaning
from coexist_platform.table.hudi.timeline import all_instants
from tests.ingest.test_types import TYPES
from tests.support.database import COLUMNS, Database
from tests.support.engines import assert_same_rows
from tests.support.events import Topic
from tests.support.replica import Replica, by_id, moment, rows_of
from tests.support.site import COEXIST


def by_spark(spark, table, **options):
    frame = spark().read.format("hudi").options(**options).load(str(table.path))
    return by_id(frame.select(*COLUMNS).toArrow().to_pylist())


def kill_while_it_writes(site, *arguments):
    with subprocess.Popen([*COEXIST, *arguments], cwd=site.root, stdout=subprocess.PIPE) as reader:
        assert reader.stdout.readline()
        reader.kill()
    assert reader.returncode < 0


def test_replicas_and_the_past_survive_maintenance_a_rebuild_and_killed_consumers(
    site, spark, monkeypatch
):
    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 3)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 2)
    monkeypatch.setattr(cleaning, "_READERS_GRACE", cleaning.timedelta(0))
    settings = {"on_truncate": "apply", "cleaning": {"max_old_files": 0}}
    database, table = (
        Database(random.Random(6), logs_whole_rows=False),
        site.table(**settings).reader(),
    )
    replicas, past = {"latest": Replica(), "every": Replica()}, []

    def go_on():
        for _ in range(15):
            database.act()
        # More than a pipe holds, so that a reader can be killed with some of it unwritten.
        for number in (-1, -2):
            database.rows[number] = database.new_row(number) | {"text": f"{len(past)}" * 200_000}
            database.topic.update(**database.rows[number])
        database.saved_offset = len(database.topic.records)
        site.ingest(database.topic.records)
        past.append((table.version().instant, moment(), by_id(database.rows.values())))

    def follow():
        for name, replica in replicas.items():
            replica.follow(table, name, images=name == "every")
            assert replica.rows == past[-1][2]

    def assert_past_is_as_it_was():
        for instant, time, rows in past:
            assert rows_of(table, as_of=instant) == rows_of(table, as_of=time) == rows

    go_on()
    kill_while_it_writes(site, "changes", "items", "--consumer", "latest")
    go_on()
    follow()
    site.compact(everything=True)
    go_on()
    kill_while_it_writes(site, "changes", "items", "--consumer", "every", "--images")
    go_on()
    for instant, _, _ in past:
        assert rows_of(table, as_of=instant) == by_spark(spark, table, **{"as.of.instant": instant})

    site.compact(everything=True)
    assert site.clean().files
    assert past[0][0] in {i.time for i in all_instants(table.path) if i.is_archived}
    assert_past_is_as_it_was()
    assert table.version(as_of=past[0][1]).instant == past[0][0]
    follow()

    go_on()
    site.table(**settings, type="copy_on_write", index="bloom").rebuild()
    go_on()
    follow()
    assert_past_is_as_it_was()


def test_hudis_own_incremental_query_gives_the_rows_that_the_feed_does(site, spark):
    database, table, completions = (
        Database(random.Random(3), logs_whole_rows=True),
        site.reader(),
        [],
    )
    site.table(on_truncate="apply")
    for _ in range(3):
        for _ in range(12):
            database.act()
        site.ingest(database.topic.records)
        completions.append(next(all_instants(table.path)).completed)

    def assert_same_since(start):
        options = {"hoodie.datasource.query.type": "incremental"}
        options["hoodie.datasource.read.begin.instanttime"] = start
        ours = (
            table.changes(since=start).to_spark(spark()).where("op != 'delete'").select("after.*")
        )
        assert by_spark(spark, table, **options) == by_id(ours.toArrow().to_pylist()) != []

    assert_same_since("000")
    assert_same_since(completions[0])
    site.compact(everything=True)
    assert_same_since(completions[1])


def test_changes_of_every_type_reach_spark_and_the_command_line_whole(site, spark):
    topic = Topic({"id": "int32"} | {f"c{n}": case[0] for n, case in enumerate(TYPES)})
    row = {"id": 1} | {f"c{n}": case[1] for n, case in enumerate(TYPES)}
    for op in "cu":
        topic.send(op, after=row, source={"connector": "mysql"})
    site.ingest(topic.records)
    table = Register(site.root).table("items")
    frame = table.changes(images=True).to_spark(spark())
    stored = spark().read.format("hudi").load(str(table.path)).select(*row)
    assert frame.where("before IS NULL").select("op").collect()[0].op == "insert"
    before = frame.where("op = 'update'").select("before.*")
    assert_same_rows(before.toArrow(), stored.toArrow())
    assert len(table.changes(images=True).to_pandas()) == 2
    lines = site.run("changes", "items", "--images").stdout.splitlines()
    assert [json.loads(line)["before"] for line in lines] == [None, *site.rows()]


def test_the_commands_follow_a_table_and_show_its_past_without_java(site, topic):
    def run(*arguments, expect=0):
        return site.run(*arguments, expect=expect, env={"PATH": "/nowhere", "JAVA_HOME": ""})

    def lines(*arguments):
        return [json.loads(line) for line in run(*arguments).stdout.splitlines()]

    topic.snapshot({"id": 1, "name": "=a"}, {"id": 2, "name": "b"})
    site.ingest(topic.records)
    first, feed = site.reader().version().instant, ("changes", "items", "--consumer", "report")
    assert [(c["op"], c["snapshot"]) for c in lines(*feed)] == [("insert", True)] * 2
    topic.delete(id=1)
    site.ingest(topic.records)

    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert subprocess.run([*COEXIST, *feed], cwd=site.root, stdout=full, check=False).returncode
    [cells] = csv.DictReader(
        io.StringIO(run(*feed, "--peek", "--images", "--format", "csv").stdout)
    )
    assert (cells["key.id"], cells["before.name"], cells["after.name"]) == ("1", "'=a", "")
    seen = run("show", "items", "--as-of", first, "--where", "name = '=a'", "--key", 1, "--json")
    assert (json.loads(seen.stdout), first in seen.stderr) == ({"id": 1, "name": "=a"}, True)
    assert [(c["op"], c["key"], c["after"]) for c in lines(*feed)] == [("delete", {"id": 1}, None)]

    today = date.today()  # noqa: DTZ011
    reads = json.loads(run("consumers", "reads", "report", "--json").stdout)
    assert [read["confirmed"] for read in reads] == [True, False, True]
    assert lines("show", "items", "--seen-by", "report", "--as-of", today, "--json") == site.rows()
    for when in (reads[0]["at"], reads[0]["instant"]):
        assert len(site.reader().version(seen_by="report", as_of=when).to_pandas()) == 2
    assert json.loads(run("consumers", "--json").stdout)[0]["unread_changes"] == 0
    run("consumers", "reset", "report")
    assert site.reader().changes(consumer="report").is_snapshot

    site.clean_journal(gone_by=moment())
    assert "earliest time" in run("show", "items", "--as-of", first, expect=1).stderr
    with pytest.raises(HistoryUnavailable) as refusal:
        site.reader().version(as_of=first)
    assert rows_of(site.reader(), as_of=refusal.value.remedy.split()[-1][:-1]) == site.rows()


def test_a_read_under_way_shows_its_instant_whatever_is_committed_meanwhile(site, topic):
    for name in ("first", "second"):
        topic.update(id=1, name=name)
        site.ingest(topic.records)
    with site.reader().changes(consumer="report") as changes:
        topic.update(id=1, name="third")
        pieces = site.store().scan(site.store().checkpoint())
        site.ingest(topic.records)
        assert [piece["name"].to_pylist() for piece in pieces] == [["second"]]
        assert list(changes.to_pandas()["after"]) == [{"id": 1, "name": "second"}]
