"""Bounded looks at a table's rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from coexist_platform.core.errors import Outage
from coexist_platform.sources.databases.catalogue import Relation
from coexist_platform.sources.databases.connection import SourceDatabase

Texts = tuple[str | None, ...]

SAMPLE_ROWS = 5000
LONGEST_VALUE = 2000
_SAMPLE_SIZE = 16 * 10**6
_ROWS_COUNTED = 5_000_000
_SECONDS_FOR_A_QUERY = 30


class KeyTest(NamedTuple):
    rows: int
    repeats: int
    """Rows that have the value of an earlier one."""
    nulls: int
    is_whole: bool

    @property
    def passed(self) -> bool:
        return not self.repeats and not self.nulls


def sample_rows(database: SourceDatabase, relation: Relation) -> tuple[list[Texts], bool]:
    """The first rows as text, and whether they are all of them."""
    table = _table(relation)
    texts = (sa.func.substring(sa.cast(c, sa.Text), 1, LONGEST_VALUE) for c in table.columns)
    rows: list[Texts] = []
    with database.reading() as connection:
        query, room = (
            _bounded(database, connection, sa.select(*texts).limit(SAMPLE_ROWS)),
            _SAMPLE_SIZE,
        )
        with connection.execution_options(yield_per=200).execute(query) as result:
            for row in result:
                rows.append(tuple(None if value is None else str(value) for value in row))
                if (room := room - sum(len(text or "") for text in rows[-1])) < 0:
                    return rows, False
    return rows, len(rows) < SAMPLE_ROWS


def count_rows(database: SourceDatabase, relation: Relation) -> int:
    """At most a few million."""
    first = sa.select(sa.literal(1).label("one")).select_from(_table(relation)).limit(_ROWS_COUNTED)
    with database.reading() as connection:
        query = sa.select(sa.func.count()).select_from(first.subquery())
        return connection.scalar(_bounded(database, connection, query)) or 0


def try_key(database: SourceDatabase, relation: Relation, key: Sequence[str]) -> KeyTest | None:
    """Counted by the database, far beyond the sample. None if that takes it too long."""
    table = _table(relation)
    first = sa.select(*(table.c[name] for name in key)).limit(_ROWS_COUNTED).subquery()
    has_null = sa.case((sa.or_(*(column.is_(None) for column in first.c)), 1), else_=0)
    counted = sa.func.count().label("rows"), sa.func.max(has_null).label("has_null")
    group = sa.select(*counted).select_from(first).group_by(*first.c).subquery().c
    sums = (group.rows, (group.rows - 1) * (1 - group.has_null), group.rows * group.has_null)
    with suppress(Outage), database.reading() as connection:
        answer = connection.execute(
            _bounded(database, connection, sa.select(*map(sa.func.sum, sums)))
        ).one()
        rows, repeats, nulls = (int(number or 0) for number in answer)
        return KeyTest(rows, repeats, nulls, rows < _ROWS_COUNTED)
    return None


def _table(relation: Relation) -> sa.TableClause:
    columns = (sa.column(name, sa.types.NullType()) for name in relation.columns)
    return sa.table(relation.table.name, *columns, schema=relation.table.schema)


def _bounded(
    database: SourceDatabase, connection: sa.Connection, query: sa.Select[*tuple[object, ...]]
) -> sa.Executable:
    if database.kind == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = '{_SECONDS_FOR_A_QUERY}s'")
    elif database.is_mariadb:
        connection.exec_driver_sql(f"SET max_statement_time = {_SECONDS_FOR_A_QUERY}")
    elif database.kind == "mysql":
        connection.exec_driver_sql(f"SET max_execution_time = {_SECONDS_FOR_A_QUERY * 1000}")
    return query
