"""Reads a source database's table, and never writes to it."""

from collections.abc import Generator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from coexist_platform.core.errors import UsageError
from coexist_platform.project.settings import DatabaseSettings
from coexist_platform.sources.databases.connection import SourceDatabase

_PLAIN = (bool, int, float, Decimal, str, bytes, UUID, date, datetime, time)
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 20_000, 1000


class SourceTable:
    def __init__(self, database: DatabaseSettings, schema: str | None, name: str) -> None:
        self._database = SourceDatabase(database)
        with self._database.reflecting() as connection:
            try:
                self._table = sa.Table(
                    name, sa.MetaData(schema), autoload_with=connection, resolve_fks=False
                )
            except sa.exc.NoSuchTableError:
                cause = f"It has no table {f'{schema}.' if schema else ''}{name}."
                raise UsageError(
                    database.url, cause, "Set `table` under the table's source."
                ) from None

    @property
    def columns(self) -> dict[str, type | None]:
        """Each one's Python type. None where Debezium gives it a form of its own."""
        return {column.name: self._type(column.type) for column in self._table.columns}

    def rows(
        self, names: Sequence[str], among: Mapping[str, Sequence[object]] | None = None
    ) -> Generator[list[dict[str, Any]], None, None]:
        """In pieces. With `among`, those that have one of those values in one of those columns."""
        query = sa.select(*(self._value(self._table.c[name]) for name in names))
        queries = [
            query.where(self._table.c[name].in_(values[n : n + _VALUES_AT_ONCE]))
            for name, values in (among or {}).items()
            for n in range(0, len(values), _VALUES_AT_ONCE)
        ]
        with self._database.reading() as connection:
            for each in [query] if among is None else queries:
                result = connection.execution_options(yield_per=_ROWS_AT_ONCE).execute(each)
                for rows in result.partitions(_ROWS_AT_ONCE):
                    yield self._without_zero_dates([dict(zip(names, r, strict=True)) for r in rows])

    def is_empty(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(1).select_from(self._table).limit(1)) is None

    def _without_zero_dates(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """MySQL's driver gives one as text. Debezium sends null for it, or else 1970."""
        for column in self._table.columns if self._database.kind == "mysql" else ():
            if isinstance(column.type, sa.Date | sa.DateTime):
                for row in (row for row in rows if isinstance(row.get(column.name), str)):
                    row[column.name] = None if column.nullable else date(1970, 1, 1)
        return rows

    def logs_whole_rows(self) -> bool | None:
        """None for a kind of database that is not known."""
        with self._database.reading() as connection:
            if self._database.kind == "postgresql":
                name = connection.dialect.identifier_preparer.format_table(self._table)
                query = "SELECT relreplident = 'f' FROM pg_class WHERE oid = to_regclass(:name)"
                return bool(connection.scalar(sa.text(query), {"name": name}))
            if self._database.kind == "mysql":
                image = connection.scalar(sa.text("SELECT @@global.binlog_row_image"))
                return str(image).startswith("FULL")
        return None

    def _type(self, type_: sa.types.TypeEngine[Any]) -> type | None:
        if isinstance(type_, sa.ARRAY):
            return list if self._type(type_.item_type) else None
        if isinstance(type_, sa.JSON):
            return str if self._database.kind == "postgresql" else None
        if getattr(type_, "timezone", False) and isinstance(type_, sa.Time):
            return None
        try:
            return type_.python_type if type_.python_type in _PLAIN else None
        except NotImplementedError:
            return None

    def _value(self, column: sa.Column[Any]) -> sa.ColumnElement[Any]:
        """As MySQL's driver gives it: SQLAlchemy would round floats, and wrap times at 24:00."""
        if isinstance(column.type, sa.JSON):
            return sa.cast(column, sa.Text)
        is_mysql = self._database.kind == "mysql"
        if is_mysql and isinstance(column.type, sa.Float):
            return sa.type_coerce(column.op("+")(sa.literal_column("0e0")), sa.types.NullType())
        return sa.type_coerce(column, sa.types.NullType()) if is_mysql else column
