"""Compares the register with PostgreSQL, each read by its own driver."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import time, timedelta
from decimal import Decimal
from typing import Any, LiteralString

import psycopg
from psycopg import sql

from coexist_platform.core.checkpoint import Column
from coexist_platform.project.project import Project
from coexist_platform.read.table import Table
from coexist_platform.table.stored import StoredTable

_NONE = sql.SQL("false")
_TYPES = """
    WITH RECURSIVE types AS (
        SELECT attname, atttypid AS oid, attgenerated <> '' AS is_generated FROM pg_attribute
        WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attname, coalesce(nullif(typbasetype, 0), typelem), is_generated
        FROM types JOIN pg_type USING (oid) WHERE typbasetype <> 0 OR typcategory = 'A'
    ) SELECT attname::text, typname::text FROM types JOIN pg_type USING (oid)
    WHERE typbasetype = 0 AND typcategory <> 'A' AND NOT is_generated
"""
# Debezium changes these types' representation, so they are compared only for being null.
_RESHAPED = ("interval", "timetz", "bit", "varbit", "hstore", "tsrange", "tstzrange", "tsvector")
_CLAMPED: LiteralString = "least(greatest({0}, '0001-01-01'), '9999-12-31 23:59:59.999999')"
_READINGS: dict[str, LiteralString] = {
    "string": "format('%s', {0})",
    "decimal": "{0}::numeric",
    "decimal_text": "{0}::numeric",
    "float": "{0}::float8",
    "time": "{0}::interval",
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz"), _CLAMPED),
}
_ARRAYS: dict[str, LiteralString] = {"string": "{0}::text[]", "float": "{0}::float8[]"}


@dataclass(frozen=True)
class Comparison:
    table: str
    source_rows: int
    register_rows: int
    only_in_source: int
    """A row that differs in any column counts once here, and once as only in the register."""
    only_in_register: int
    nulls_only: tuple[str, ...] = ()
    """The columns whose values were not compared."""

    @property
    def is_equal(self) -> bool:
        return not self.only_in_source and not self.only_in_register


def compare(
    connection: psycopg.Connection[Any],
    relation: tuple[str | None, str],
    project: Project,
    table: str,
    but: sql.Composable | None = None,
) -> Comparison:
    """`but` is a condition for the source's rows that the register should lack."""
    files, name = StoredTable.of(project, table), sql.Identifier(*filter(None, relation))
    commit, excluded = files.table.last_commit(), project.table(table).source.exclude
    stored = {
        column.source_name: column for column in (commit.checkpoint.columns if commit else ())
    }
    types = dict(connection.execute(_TYPES, [name.as_string(connection)]).fetchall())
    wanted = [column for column in types if column not in excluded]
    vague = [c for c in wanted if c not in stored or not _is_comparable(stored[c], types[c])]
    readings = [_reading(c, None if c in vague else stored[c]) for c in wanted]
    [(is_plain,)] = connection.execute(
        "SELECT relkind = 'r' FROM pg_class WHERE oid = %s::regclass", [name.as_string(connection)]
    )
    query = sql.SQL("SELECT {} FROM {} {} WHERE NOT ({})").format(
        sql.SQL(", ").join(readings), sql.SQL("ONLY" if is_plain else ""), name, but or _NONE
    )
    theirs = _counted(connection.cursor().stream(query))

    def stored_rows() -> Iterator[list[object]]:
        for batch in Table(project, files).snapshot_batches():
            for row in batch.to_pylist():
                values = {c: row.get(stored[c].name) if c in stored else None for c in wanted}
                yield [_ours(v, None if c in vague else stored[c]) for c, v in values.items()]

    ours = _counted(stored_rows())
    counts = theirs.total(), ours.total(), (theirs - ours).total(), (ours - theirs).total()
    return Comparison(table, *counts, tuple(c for c in vague if c in stored))


def _is_comparable(column: Column, type_name: str) -> bool:
    type_ = column.type.element if column.type.kind == "array" else column.type
    is_unknown = type_.kind == "binary" and type_name != "bytea"
    return not (type_.children or is_unknown or type_name in _RESHAPED)


def _reading(name: str, column: Column | None) -> sql.Composable:
    reading: LiteralString = "true"
    if column and column.type.kind == "array":
        reading = _ARRAYS.get(column.type.element.kind, "{0}")
    elif column:
        reading = _READINGS.get(column.type.kind, "{0}")
    return sql.SQL("CASE WHEN num_nulls({0}) = 0 THEN " + reading + " END").format(
        sql.Identifier(name)
    )


def _ours(value: Any, column: Column | None) -> object:
    if value is None or column is None:
        return None if value is None else True
    if "decimal_text" in str(column.type):
        return [v and Decimal(v) for v in value] if isinstance(value, list) else Decimal(value)
    return value


def _counted(rows: Iterable[Sequence[object]]) -> Counter[object]:
    return Counter(tuple(map(_hashable, row)) for row in rows)


def _hashable(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, time):
        return timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    return "NaN" if value != value else value
