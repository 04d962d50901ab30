"""Writes to a database. Each row is locked and compared before it is changed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import sqlalchemy as sa

from coexist_platform.core.errors import BadRecord
from coexist_platform.migration.write_back.change import Numbers, WriteBackChange, is_same
from coexist_platform.migration.write_back.targets.relations import Relation
from coexist_platform.migration.write_back.targets.sql_table import SqlTable, Values
from coexist_platform.sources.databases.writing import WritableDatabase, refusal_of

Key = tuple[Any, ...]
Names = dict[str, str]


@dataclass(slots=True)
class _Part:
    """What one change has to do with one table."""

    table: SqlTable
    key: Values
    names: Names
    """The change's columns, with the table's names for them."""
    values: Values
    row: Values | None = None


@dataclass(slots=True)
class _Work:
    change: WriteBackChange
    parts: list[_Part]
    updates: list[tuple[SqlTable, Values, Values]] = field(default_factory=list)
    others: Callable[[sa.Connection], None] | None = None


class SqlTarget:
    takes_net_changes = True

    def __init__(
        self, database: WritableDatabase, relations: Sequence[Relation], own_key: Sequence[str]
    ) -> None:
        """`own_key` has the source's names for the key that it gives a row, if that is its own."""
        self._database, self._own_key = database, own_key
        with database.reflecting() as connection:
            self._root, *self._joined = (SqlTable(connection, r, database.place) for r in relations)
        self._homes = {name: table for table in self._joined for name in table.relation.columns}
        self._layout = cache(self._tables_of)

    def has_column(self, name: str) -> bool:
        return name in self._homes or bool(self._root.name_of(name))

    def offsets(self) -> dict[int, int]:
        return {}

    def deliver(
        self, changes: Sequence[WriteBackChange], numbers: Numbers, since: dict[int, int] | None
    ) -> None:
        with self._database.writing(str(self._root.relation)) as connection:
            work = list(self._prepared(changes, numbers))
            self._lock(connection, work)
            for one in work:
                self._judge(one)
            self._write_all(connection, [one for one in work if not one.change.refusal])
            numbers.note([one.change for one in work if one.change.assigned is not None])

    def _prepared(self, changes: Sequence[WriteBackChange], numbers: Numbers) -> Iterator[_Work]:
        for change in changes:
            try:
                yield _Work(change, self._parts(change, self._key(change, numbers)))
            except BadRecord as error:
                change.refuse(str(error))

    def _key(self, change: WriteBackChange, numbers: Numbers) -> Values:
        """An insert that was under way at a kill is looked for under the number that it got."""
        if (
            change.needs_number
            and self._numbered(change) in change.key
            and (earlier := numbers.earlier(change))
        ):
            return dict.fromkeys(change.key, earlier)
        return change.key

    def _numbered(self, change: WriteBackChange) -> str | None:
        """The column in which the database numbers this row."""
        names = (self._own_key or list(change.key)) if change.needs_number else ()
        name = self._root.name_of(names[0]) if len(names) == 1 else None
        # A trigger may number it too.
        is_told = self._database.engine.dialect.insert_returning
        return names[0] if name and (is_told or self._root.numbers(name)) else None

    def _parts(self, change: WriteBackChange, key: Values) -> list[_Part]:
        parts = []
        for table, key_names, names in self._layout(
            change.op, tuple(key), (*change.seen, *change.values)
        ):
            its_key = {ours: table.fit(ours, key[name]) for name, ours in key_names.items()}
            values = {
                names[n]: table.fit(names[n], v) for n, v in change.values.items() if n in names
            }
            parts.append(_Part(table, its_key, names, values))
        return parts

    def _tables_of(
        self, op: str, key: Sequence[str], names: Sequence[str]
    ) -> list[tuple[SqlTable, Names, Names]]:
        """Those that such a change concerns, with their names for its key and its columns."""
        homes = {table: Names() for table in (self._root, *self._joined * (op == "delete"))}
        for name in names:
            table = self._homes.get(name, self._root)
            homes.setdefault(table, {})[name] = table.name_of(name) or name
        return [
            (table, {n: table.relation.match.get(n) or table.name_of(n) or n for n in key}, its)
            for table, its in homes.items()
        ]

    def _lock(self, connection: sa.Connection, work: Sequence[_Work]) -> None:
        alike = defaultdict(list)
        for one in work:
            for part in one.parts:
                alike[part.table, tuple(part.key)].append((one.change, part))
        for (table, by), parts in alike.items():
            columns = {column for _, part in parts for column in part.names.values()}
            columns.update(table.primary_key if table.relation.match else ())
            rows = table.locked(connection, by, (tuple(p.key.values()) for _, p in parts), columns)
            for change, part in parts:
                found = rows.get(tuple(part.key.values()), [])
                part.row = found[0] if found else None
                if len(found) > 1 and not (table.relation.match and table.primary_key):
                    change.refuse(f"Several rows of {table.relation} have its key.")

    def _judge(self, work: _Work) -> None:
        change, root = work.change, work.parts[0]
        if change.refusal:
            return
        if change.op == "insert":
            numbered = self._numbered(change)
            may_reuse = self._database.kind == "sqlite" and numbered in change.key
            is_reused = may_reuse and not _is_alike(root)
            if root.row is None or is_reused:
                work.others = lambda connection: self._insert(connection, work, numbered)
                return
            change.assigned = next(iter(root.key.values())) if numbered in change.key else None
        elif root.row is None:
            change.is_missing = change.op == "update"
            return
        theirs = {}
        for part in work.parts:
            for name, column in part.names.items():
                held = part.row[column] if part.row else None
                if column in part.values and is_same(held, part.values[column]):
                    del part.values[column]
                elif not _was_seen(change, name, held, part.table, column):
                    theirs[name] = held
                    part.values.pop(column, None)
        if theirs:
            change.conflict(**theirs)
        if change.op == "update":
            self._plan_update(work)
        elif change.op == "delete" and not theirs:
            work.others = lambda connection: _delete(connection, work)

    def _plan_update(self, work: _Work) -> None:
        changed = [part for part in work.parts if part.values]
        work.updates = [(part.table, _own_key(part), part.values) for part in changed if part.row]
        if new := [part for part in changed if not part.row]:
            work.others = lambda connection: _add(connection, new)

    def _insert(self, connection: sa.Connection, work: _Work, numbered: str | None) -> None:
        change, (root, *others) = work.change, work.parts
        returning = numbered and root.table.name_of(numbered)
        is_left_out = returning and root.table.numbers(returning)
        key = {n: value for n, value in root.key.items() if not (is_left_out and n == returning)}
        number = root.table.insert(connection, key | root.values, returning)
        for part in (part for part in others if any(v is not None for v in part.values.values())):
            its_key = dict.fromkeys(part.key, number) if numbered in change.key else part.key
            part.table.insert(connection, its_key | part.values)
        change.assigned = number

    def _write(self, connection: sa.Connection, work: Sequence[_Work]) -> None:
        """Updates go together, as far as no insert or delete comes between them."""
        alike: dict[tuple[SqlTable, Key, Key], list[tuple[Values, Values]]] = defaultdict(list)

        def flush() -> None:
            for (table, *_), rows in alike.items():
                table.update(connection, rows)
            alike.clear()

        for one in work:
            for table, key, values in one.updates:
                alike[table, tuple(key), tuple(values)].append((key, values))
            if one.others:
                flush()
                one.others(connection)
        flush()

    def _write_all(self, connection: sa.Connection, work: Sequence[_Work]) -> None:
        """One row may take a unique value that another, later in the batch, gives up."""
        self._write_or_refuse(connection, work)
        while 0 < len(refused := [one for one in work if one.change.refusal]) < len(work):
            for one in (work := refused):
                one.change.refusal, one.change.may_pass = None, False
            self._write_or_refuse(connection, work)

    def _write_or_refuse(self, connection: sa.Connection, work: Sequence[_Work]) -> None:
        """Halves what the database refuses, down to the rows that it does not take."""
        try:
            with connection.begin_nested():
                self._write(connection, work)
        except sa.exc.DBAPIError as error:
            if (refusal := refusal_of(error)) is None:
                raise
            if half := len(work) // 2:
                self._write_or_refuse(connection, work[:half])
                self._write_or_refuse(connection, work[half:])
            else:
                change = work[0].change
                (change.refusal, change.may_pass), change.assigned = refusal, None


def _was_seen(change: WriteBackChange, name: str, held: Any, table: SqlTable, column: str) -> bool:
    if name in change.seen and is_same(held, change.seen[name]):
        return True
    for value in (
        [change.seen[name], *change.also_seen.get(name, ())] if name in change.seen else ()
    ):
        with suppress(BadRecord):
            if is_same(held, table.fit(column, value)):
                return True
    return False


def _is_alike(part: _Part) -> bool:
    """SQLite gives the number of an insert that was rolled back to the next row."""
    given = {name: value for name, value in part.values.items() if value is not None}
    same = sum(is_same((part.row or {}).get(name), value) for name, value in given.items())
    return 2 * same >= len(given)


def _own_key(part: _Part) -> Values:
    """That of the very row which a join has picked."""
    names = part.table.primary_key if part.table.relation.match else ()
    return {name: (part.row or {})[name] for name in names} or part.key


def _add(connection: sa.Connection, parts: Sequence[_Part]) -> None:
    """The rows for a join to pick, where it had none."""
    for part in parts:
        part.table.insert(connection, part.key | part.values)


def _delete(connection: sa.Connection, work: _Work) -> None:
    for part in (part for part in reversed(work.parts) if part.row):
        part.table.delete(connection, _own_key(part))
