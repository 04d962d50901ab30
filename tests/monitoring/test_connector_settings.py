"""The `connector_settings` check. tests/engines runs it against live databases."""

import json
import sqlite3
from contextlib import closing

import pytest

from coexist_platform.project.settings import DatabaseSettings
from coexist_platform.sources.databases.catalogue import TableName
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.databases.log_settings import binlog_faults, supplemental_faults
from tests.sources.debezium.test_audit import ours
from tests.support.events import Topic, semantic
from tests.support.http import serving

COLUMNS = {
    "id": "int32",
    "name": "string",
    "span": semantic("int64", "time.MicroDuration"),
    "status": {"type": "string", "default": "new"},
}


@pytest.mark.parametrize(
    ("setting", "value", "exclude", "passes"),
    [
        ("poll.interval.ms", "10", [], True),
        ("decimal.handling.mode", "double", [], False),
        ("skipped.operations", "t", [], False),
        ("include.unknown.datatypes", "false", [], False),
        ("unavailable.value.placeholder", "(same)", [], False),
        ("interval.handling.mode", "numeric", [], False),
        ("interval.handling.mode", "numeric", ["span"], True),
        ("value.converter.replace.null.with.default", "true", [], False),
        ("value.converter.replace.null.with.default", "true", ["status"], True),
        ("column.include.list", r"public\.items\.id", [], False),
        ("column.exclude.list", r"public\.items\.name", [], False),
        ("column.exclude.list", ".*_secret", [], False),
        ("column.exclude.list", r"public\.items\.n\x{61}me", ["name"], True),
        ("column.exclude.list", "public.others.name", [], True),
        ("column.truncate.to.5.chars", "public.items.name", [], False),
        ("column.truncate.to.5.chars", "public.others.name", [], True),
        ("snapshot.mode", "no_data", [], False),
    ],
)
def test_a_setting_fails_the_check_of_each_table_that_it_can_harm(
    site, setting, value, exclude, passes
):
    site.table(source={"exclude": exclude}).ingest([Topic(COLUMNS).insert(id=1)])
    with serving(
        lambda _: (200, json.dumps(ours("postgresql") | {setting: value}).encode())
    ) as url:
        source = {"kafka": {"bootstrap_servers": "127.0.0.1:1"}, "connect": {"url": url}}
        site.resources("erp", sources={"erp": source})
        result = site.check("connector_settings")
    assert (result.passed, setting in result.message) == (passes, not passes)


@pytest.mark.parametrize(
    ("name", "unsafe", "safe"),
    [
        ("binlog_row_image", "NOBLOB", "FULL"),
        ("binlog_row_value_options", "PARTIAL_JSON", ""),
        ("binlog_transaction_compression", "ON", "OFF"),
        ("binlog_legacy_event_pos", "OFF", "ON"),
    ],
)
def test_a_binlogs_setting_is_named_with_its_statement(name, unsafe, safe):
    assert [fault.statement for fault in binlog_faults({name: unsafe})] == [
        f"SET GLOBAL {name} = '{safe}'"
    ]
    assert list(binlog_faults({name: safe})) == []


@pytest.mark.parametrize(
    ("everywhere", "table", "faults"),
    [("NO", "OTHERS", 1), ("NO", "ITEMS", 0), ("YES", "OTHERS", 0)],
)
def test_oracle_has_to_log_all_columns_of_the_table_or_of_all(tmp_path, everywhere, table, faults):
    """On tables that are shaped like Oracle's dictionary views."""
    with closing(sqlite3.connect(path := tmp_path / "views.db")) as views:
        views.executescript(f"""
            CREATE TABLE v$database AS SELECT '{everywhere}' AS supplemental_log_data_all;
            CREATE TABLE all_log_groups AS
            SELECT 'APP' AS owner, '{table}' AS table_name, 'ALL COLUMN LOGGING' AS log_group_type;
        """)
    database = SourceDatabase(DatabaseSettings(url=f"sqlite:///{path}"))
    assert len(supplemental_faults(database, TableName("APP", "ITEMS"))) == faults
