"""The table file's choices of layout and maintenance."""

import random
from contextlib import suppress
from datetime import timedelta

import pytest
from dagster._utils.schedules import is_valid_cron_string

from coexist_platform.core.cron import longest_gap
from coexist_platform.core.errors import TableStopped, UsageError
from coexist_platform.core.layout import Layout
from coexist_platform.project.loader import load_project
from coexist_platform.project.maintenance_spec import Cleaning
from coexist_platform.project.reserved_options import why_reserved
from coexist_platform.table.hudi.options import Tuning, table_options
from tests.support.events import Topic, decimal

START = "key: id\nsources:\n  erp: {topic: t}\n"


def table(site, lines):
    (site.root / "assets" / "items.yaml").write_text(START + lines)
    return site.approve().spec()


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        ("index: {type: bucket, global: true}", 4, "cannot be global"),
        ("index: {type: bloom, buckets: 8}", 4, "no buckets"),
        ("index: {type: record, globl: true}", 4, "`global`"),
        ("type: copy_on_write\nconcurrency: non_blocking", 5, "merge_on_read"),
        ("index: record\nconcurrency: non_blocking", 5, "index: bucket"),
        ("concurrency: non_blocking\nhudi_cdc: true", 5, "before images"),
        ("type: copy_on_write\ncompaction: {budget: 1 GB/day}", 5, "no logs"),
        ("index: record\nsecondary_indexes: name", 5, "global: true"),
        (
            "concurrency: non_blocking\nexpression_indexes: [{column: a, function: lower}]",
            5,
            "Concurrent",
        ),
        ("compaction:\n  schedule: hourly", 5, "five cron fields"),
        ("compaction:\n  schedule: 0 0 30 2 *", 5, "five cron fields"),
        ("cleaning:\n  schedule: 0 0 * * * *", 5, "five cron fields"),
        ("compaction:\n  budget: 20 GB/week", 5, "20 GB/day"),
        ("check_schedule: 0 0 * * 5L", 4, "five cron fields"),
        ("hudi_options: {hoodie.prewrite.cleaner.policy: clean}", 4, "maintenance"),
        ("hudi_options: {hoodie.client.init.callback.classes: x}", 4, "erasure"),
        ("index: {buckets: true}", 4, "a whole number"),
        ("retention: 7", 4, "a number and a unit"),
        (
            "hudi_options:\n  hoodie.parquet.block.size: 1\n  hoodie.clean.automatic: true",
            6,
            "maintenance",
        ),
        ("hudi_options:\n  _coexist.checkpoint: x", 5, "not one of Hudi's"),
    ],
)
def test_an_impossible_choice_is_refused_at_its_line(site, lines, line, words):
    table(site, lines)
    refusal = site.ctx.project.file_errors["items"]
    assert (refusal.place, words in str(refusal)) == (f"assets/items.yaml:{line}", True)


@pytest.mark.parametrize(
    "layout",
    [
        {"concurrency": "non_blocking", "partition_by": "a"},
        {"index": {"type": "record", "global": True}, "hudi_cdc": True},
        {"index": "record"},
        {"index": {"type": "bloom", "global": True}},
    ],
)
def test_of_our_own_options_only_those_for_speed_and_size_can_be_overridden(layout):
    ours = table_options("items", Layout(**layout), Tuning())
    free = ("parallelism", "codec", "filegroup.count", "filter.enabled", "stats.enable", ".size")
    assert [name for name in ours if not why_reserved(name) and not name.endswith(free)] == []


@pytest.mark.parametrize(
    ("cron", "gap"),
    [
        ("* * * * *", timedelta(minutes=1)),
        ("*/25 * * * *", timedelta(minutes=25)),
        ("0 8-17 * * *", timedelta(hours=15)),
        ("0 8,20 * * 1-5", timedelta(hours=60)),
        ("0 0 31 * *", timedelta(days=61)),
        ("0 0 29 2 *", timedelta(days=8 * 365 + 1)),
    ],
)
def test_a_schedules_longest_gap(cron, gap):
    assert longest_gap(cron) == gap


def test_dagster_takes_every_cron_that_a_table_file_does():
    fields = [
        ["0", "*/7", "5/10", "1-5,9", "60"],
        ["*", "22-2", "0-23/6"],
        ["*", "L", "LW", "15W", "?", "31"],
        ["*", "JAN-mar", "2"],
        ["*", "7", "5L", "L5", "FRIL", "1#2", "mon-FRI", "SAT-SUN", "1#2,3"],
    ]
    chance = random.Random(1)
    for cron in (" ".join(map(chance.choice, fields)) for _ in range(300)):
        with suppress(ValueError):
            Cleaning(schedule=cron)
            assert is_valid_cron_string(cron), cron


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("", "Readable 7d back; a deleted row is gone within 14d."),
        (
            "retention: 36 hours\ncompaction: {max_wait: 12h}",
            "1d 12h back; a deleted row is gone within 2d.",
        ),
        ("compaction: {schedule: '@weekly', max_wait: 1d}", "gone within 14d 1h."),
        ("type: copy_on_write", "gone within 7d 1h."),
    ],
)
def test_status_states_both_times(site, lines, said):
    table(site, lines)
    assert said in site.run("status").stdout


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"secondary_indexes": ["nme"]}, "Did you mean `name`"),
        ({"secondary_indexes": ["price"]}, r"`price` is decimal\(5,2\)"),
        ({"expression_indexes": [{"column": "id", "function": "lower"}]}, "takes only string"),
    ],
)
def test_an_index_on_an_unfit_column_stops_the_table_before_it_is_written(site, choices, words):
    topic = Topic({"id": "int32", "name": "string", "price": decimal(5, 2)})
    site.table(index={"type": "record", "global": True}, **choices)
    with pytest.raises(TableStopped, match=words):
        site.ingest([topic.insert(id=1)])
    assert site.values() == []


@pytest.mark.parametrize(
    "change",
    [
        {"index": {"buckets": 4}},
        {"index": "record"},
        {"concurrency": "non_blocking"},
        {"hudi_cdc": True},
    ],
    ids=str,
)
def test_a_change_that_a_stored_table_cannot_take_points_to_rebuild(site, topic, change):
    site.ingest([topic.insert(id=1)])
    with pytest.raises(
        TableStopped, match=f"another `{next(iter(change))}`.*coexist rebuild items"
    ):
        site.table(**change).ingest([topic.insert(id=2)])


def test_a_record_index_for_each_partition_refuses_to_move_a_row(site, topic):
    site.table(index="record", partition_by="name").ingest([topic.insert(id=1, name="a")])
    with pytest.raises(TableStopped, match="global: true"):
        site.ingest([topic.update(id=1, name="b")])
    assert site.values() == [(1, "a")]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"alerts": {"a": {}}}, "one of `slack`"),
        ({"alerts": {"a": {"slack": "hooks.example/private"}}}, "whole address"),
        (
            {"alerts": {"a": {"email": {"host": "h", "from": "a@b", "to": "a@b, private@d"}}}},
            "one plain",
        ),
        ({"sources": {"erp": {"database": {"url": "postgresql://u:private@h/d"}}}}, "its own key"),
    ],
)
def test_a_wrong_resource_is_refused_without_being_quoted(site, settings, words):
    site.resources("wrong", **settings)
    with pytest.raises(UsageError, match=words) as refusal:
        load_project(site.root)
    assert "private" not in str(refusal.value)


def test_a_number_can_come_from_the_environment(site, monkeypatch):
    monkeypatch.setenv("BUCKETS", "8")
    assert table(site, "index:\n  buckets: ${BUCKETS}").index.buckets == 8
