"""Statements on one table of a target's database, and its values as they are compared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import eq
from typing import Any

import sqlalchemy as sa

from coexist_platform.core.errors import BadRecord, UsageError
from coexist_platform.core.names import safe_name
from coexist_platform.migration.write_back.targets.relations import Relation
from coexist_platform.migration.write_back.targets.sql_values import fitter, read_back

Values = dict[str, Any]
_KEYS_AT_ONCE = 1000
_PLAIN = (sa.Integer, sa.String, sa.Numeric, sa.Boolean, sa.Date, sa.DateTime, sa.Uuid)


class SqlTable:
    def __init__(self, connection: sa.Connection, relation: Relation, place: str) -> None:
        try:
            self.table = sa.Table(
                relation.name,
                sa.MetaData(relation.schema),
                autoload_with=connection,
                resolve_fks=False,
            )
        except sa.exc.NoSuchTableError:
            remedy = "Grant its account the table, or set `table` under the table's source."
            raise UsageError(place, f"It has no table {relation}.", remedy) from None
        self.relation = relation
        dialect = connection.dialect.name.replace("mariadb", "mysql")
        # PostgreSQL takes a batch as arrays many times faster than row by row.
        self._arrays = {
            c.name: sa.ARRAY(c.type)
            for c in self.table.c
            if dialect == "postgresql"
            and isinstance(c.type, _PLAIN)
            and not isinstance(c.type, sa.Enum)
        }
        self._fits = {c.name: fitter(c.type, dialect) for c in self.table.c}
        self._names = {safe_name(c.name).lower(): c.name for c in self.table.c}
        self._names |= {c.name: c.name for c in self.table.c}
        for column in (c for c in self.table.c if isinstance(c.type, sa.JSON)):
            column.type.none_as_null = True  # type: ignore[attr-defined]
        for column in (c for c in self.table.c if isinstance(c.type, sa.Float)):
            column.type.asdecimal = False  # type: ignore[attr-defined]

    def name_of(self, name: str) -> str | None:
        """The database's, for a column of the source's row."""
        name = self.relation.columns.get(name, name)
        return self._names.get(name) or self._names.get(name.lower())

    def fit(self, column: str, value: Any) -> Any:
        """Raises BadRecord unless the column holds it exactly."""
        try:
            return None if value is None else self._fits[column](value)
        except BadRecord as error:
            raise BadRecord(f"The value for `{column}` of {self.relation} {error}.") from None

    def numbers(self, column: str) -> bool:
        """Whether the database gives that column a value by itself."""
        own = self.table.c[column]
        # SQLite counts in an INTEGER primary key without saying so.
        counts = own.autoincrement is True or (
            own.autoincrement == "auto" and str(own.type) == "INTEGER"
        )
        is_counter = own is self.table.autoincrement_column and counts
        return bool(own.server_default or own.identity or is_counter)

    @property
    def primary_key(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.table.primary_key)

    def locked(
        self,
        connection: sa.Connection,
        by: Sequence[str],
        keys: Iterable[tuple[Any, ...]],
        columns: Iterable[str],
    ) -> dict[tuple[Any, ...], list[Values]]:
        """The rows with those keys, in the relation's order. Nobody else can change them."""
        c, names = self.table.c, list(dict.fromkeys([*by, *columns]))
        query = sa.select(*(c[name] for name in names)).with_for_update()
        query = query.with_hint(self.table, "WITH (UPDLOCK)", "mssql")
        for name, values in self.relation.where.items() if self.relation.match else ():
            query = query.where(sa.or_(*(c[name] == self.fit(name, value) for value in values)))
        for name, is_descending, nulls_first in self.relation.order:
            is_last = sa.case((c[name].is_(None), 1 - nulls_first), else_=int(nulls_first))
            query = query.order_by(is_last, c[name].desc() if is_descending else c[name])
        readers = [(name, read) for name in names if (read := read_back(c[name].type))]
        found = defaultdict(list)
        for among in self._among(by, list(dict.fromkeys(keys))):
            for values in connection.execute(query.where(among)).all():
                row = dict(zip(names, values, strict=True))
                for name, read in readers:
                    row[name] = row[name] and read(row[name])
                found[tuple(map(row.get, by))].append(row)
        return found

    def update(self, connection: sa.Connection, rows: Sequence[tuple[Values, Values]]) -> None:
        """Each is a key and its new values, with the same columns."""
        key, values = rows[0]
        if self._arrays.keys() >= {*key, *values}:
            given = self._as_table([*key, *values], ((*k.values(), *v.values()) for k, v in rows))
            same = (self.table.c[name] == given.c[n] for n, name in enumerate(key))
            new = {name: given.c[n] for n, name in enumerate(values, len(key))}
            connection.execute(self.table.update().where(*same).values(new))
            return
        marks = {
            name: sa.bindparam(f"v{n}", type_=self.table.c[name].type)
            for n, name in enumerate(values)
        }
        statement = self.table.update().where(*self._by(key)).values(marks)
        names = [*(f"k{n}" for n in range(len(key))), *(f"v{n}" for n in range(len(values)))]
        connection.execute(
            statement, [dict(zip(names, (*k.values(), *v.values()), strict=True)) for k, v in rows]
        )

    def delete(self, connection: sa.Connection, key: Values) -> None:
        given = {f"k{n}": value for n, value in enumerate(key.values())}
        connection.execute(self.table.delete().where(*self._by(key)), given)

    def insert(
        self, connection: sa.Connection, values: Values, returning: str | None = None
    ) -> Any:
        """With the values that the relation's `where` asks for."""
        fixed = {name: self.fit(name, its[0]) for name, its in self.relation.where.items()}
        statement = self.table.insert().values(fixed | values)
        if returning is None:
            connection.execute(statement.inline())
            return None
        if connection.dialect.insert_returning:
            return connection.scalar(statement.returning(self.table.c[returning]))
        return connection.execute(statement).lastrowid

    def _among(
        self, by: Sequence[str], keys: Sequence[tuple[Any, ...]]
    ) -> Iterator[sa.ColumnElement[bool]]:
        """Conditions that together find those rows."""
        columns = [self.table.c[name] for name in by]
        if self._arrays.keys() >= set(by):
            yield sa.tuple_(*columns).in_(sa.select(self._as_table(by, keys)))
            return
        for some in (keys[n : n + _KEYS_AT_ONCE] for n in range(0, len(keys), _KEYS_AT_ONCE)):
            if len(by) == 1:
                yield columns[0].in_([value for (value,) in some])
            else:
                yield sa.or_(*(sa.and_(*map(eq, columns, key)) for key in some))

    def _as_table(
        self, names: Sequence[str], rows: Iterable[tuple[Any, ...]]
    ) -> sa.TableValuedAlias:
        columns = zip(names, zip(*rows, strict=True), strict=True)
        arrays = (sa.literal(list(values), self._arrays[name]) for name, values in columns)
        labels = (f"c{n}" for n in range(len(names)))
        return sa.func.unnest(*arrays).table_valued(*labels).render_derived()

    def _by(self, key: Mapping[str, Any]) -> list[sa.ColumnElement[bool]]:
        return [self.table.c[name] == sa.bindparam(f"k{n}") for n, name in enumerate(key)]
