"""How far each target has been written to, and what is left. It has no row values."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field

from coexist_platform.core.errors import later_release
from coexist_platform.core.frozen import Frozen
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import (
    assigned_keys,
    deliveries,
    echoes,
    undelivered,
    write_back_cursors,
)
from coexist_platform.project.table_spec import TableSpec

DeliveryKind = Literal["changes", "catch-up", "resolution", "discard"]
_RECORD_KEPT = 400 * 86_400
_AT_ONCE = 5000


class Sending(Frozen):
    """A batch that may have arrived. After a kill, the very same one is sent again."""

    through: int
    retried: tuple[int, ...] = ()
    offsets: dict[int, int] = Field(default_factory=dict)
    """Where the target's topic ended before it."""


class WriteBackCursor(Frozen):
    format: Literal[1] = 1
    turned_on_ms: int
    sequence: int
    written_ms: int | None
    sending: Sending | None = None
    deletes_accepted_through: int = 0
    loaded_through: int | None = None
    """Where the table's first load had ended by. None while it goes on."""


@dataclass(frozen=True)
class Undelivered:
    """A journal entry that has yet to reach the target. Its values are the journal's."""

    sequence: int
    cause: str
    may_pass: bool
    """Whether it waits for another row, and so is tried again without being asked."""
    at: float
    tried_at: float


@dataclass(frozen=True)
class Delivery:
    at: float
    kind: DeliveryKind
    first: int
    last: int
    """The range of journal entries."""
    columns: str = ""
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    conflicts: int = 0
    failed: int = 0


@dataclass(frozen=True)
class AssignedKey:
    text: str
    is_committed: bool
    at: float


class WriteBacks:
    """Each method takes a table through the source that is written to."""

    def __init__(self, database: Database, trusted_now: Callable[[], datetime]) -> None:
        self._database, self._trusted_now = database, trusted_now

    def cursor(self, target: TableSpec) -> WriteBackCursor | None:
        if not (rows := self._select(write_back_cursors, target)):
            return None
        if (document := json.loads(rows[0]["document"]))["format"] != 1:
            raise later_release("The ledger", "a write-back's cursor", document["format"])
        return WriteBackCursor.model_validate(document)

    def save(
        self,
        target: TableSpec,
        cursor: WriteBackCursor,
        delivery: Delivery | None = None,
        closed: Collection[int] = (),
        left: Iterable[Undelivered] = (),
    ) -> None:
        """All at once. `closed` are the undelivered entries to remove, before `left` are added."""
        whose, earlier = _whose(target), self.cursor(target)
        with self._database.transaction() as connection:
            if earlier and earlier.turned_on_ms != cursor.turned_on_ms:
                connection.execute(undelivered.delete().filter_by(**whose))
            connection.execute(write_back_cursors.delete().filter_by(**whose))
            _insert(
                connection, write_back_cursors, [whose | {"document": cursor.model_dump_json()}]
            )
            if closed:
                one = undelivered.delete().filter_by(**whose, sequence=sa.bindparam("closed"))
                connection.execute(one, [{"closed": sequence} for sequence in closed])
            _insert(connection, undelivered, [whose | asdict(one) for one in left])
            _insert(connection, deliveries, [whose | asdict(delivery)] if delivery else [])

    def record(self, target: TableSpec, delivery: Delivery) -> None:
        with self._database.transaction() as connection:
            _insert(connection, deliveries, [_whose(target) | asdict(delivery)])

    def undelivered(self, target: TableSpec) -> list[Undelivered]:
        found = (Undelivered(**row) for row in self._select(undelivered, target))
        return sorted(found, key=lambda one: one.sequence)

    def deliveries(self, target: TableSpec, most: int) -> list[Delivery]:
        """The newest first."""
        names = [column for column in deliveries.c if column.name in Delivery.__annotations__]
        query = sa.select(*names).filter_by(**_whose(target)).order_by(deliveries.c.at.desc())
        with self._database.transaction() as connection:
            return [Delivery(**row) for row in connection.execute(query.limit(most)).mappings()]

    def deleted_since(self, target: TableSpec, at: float, sequence: int) -> int:
        query = sa.select(sa.func.sum(deliveries.c.deleted)).filter_by(**_whose(target))
        with self._database.transaction() as connection:
            return int(
                connection.scalar(query.where(deliveries.c.at > at, deliveries.c.last > sequence))
                or 0
            )

    def assigned(self, target: TableSpec, keys: Collection[str]) -> dict[str, AssignedKey]:
        """The keys that the target gave to the rows which it was sent under these."""
        listed, column = list(keys), assigned_keys.c.key
        chunks = (listed[n : n + _AT_ONCE] for n in range(0, len(listed), _AT_ONCE))
        rows = (
            row for its in chunks for row in self._select(assigned_keys, target, column.in_(its))
        )
        return {r["key"]: AssignedKey(r["assigned"], r["is_committed"], r["at"]) for r in rows}

    def assign(self, target: TableSpec, keys: Mapping[str, str], *, is_committed: bool) -> None:
        if not keys:
            return
        facts = _whose(target) | {"is_committed": is_committed, "at": time.time()}
        with self._database.transaction() as connection:
            one = assigned_keys.delete().filter_by(**_whose(target), key=sa.bindparam("old"))
            connection.execute(one, [{"old": key} for key in keys])
            rows = [facts | {"key": key, "assigned": text} for key, text in keys.items()]
            _insert(connection, assigned_keys, rows)

    def all_assigned(self, table: str) -> list[tuple[str, str]]:
        """Each key, with what some target has assigned to it."""
        query = sa.select(assigned_keys.c.key, assigned_keys.c.assigned).filter_by(table_name=table)
        with self._database.transaction() as connection:
            return [(key, assigned) for key, assigned in connection.execute(query)]

    def unassign(self, table: str, keys: Collection[str], source: str | None = None) -> None:
        """For rows that are gone, whose keys may be used again."""
        c, listed = assigned_keys.c, list(keys)
        theirs = assigned_keys.delete().filter_by(table_name=table)
        theirs = theirs.filter_by(source=source) if source else theirs
        for start in range(0, len(listed), _AT_ONCE):
            with self._database.transaction() as connection:
                connection.execute(theirs.where(c.key.in_(listed[start : start + _AT_ONCE])))

    def note_echoes(self, source: TableSpec, records: Collection[tuple[int, int]]) -> None:
        """By partition and offset: those that echo a value, and change the source's own."""
        if new := set(records) - (self.echoes(source) if records else set()):
            facts = _whose(source) | {"at": time.time()}
            rows = [facts | {"kafka_partition": p, "kafka_offset": offset} for p, offset in new]
            with self._database.transaction() as connection:
                _insert(connection, echoes, rows)

    def echoes(self, source: TableSpec) -> set[tuple[int, int]]:
        return {(r["kafka_partition"], r["kafka_offset"]) for r in self._select(echoes, source)}

    def prune(self, table: str, journal_kept: float) -> None:
        """Echoes are needed only for entries that the journal has."""
        now = self._trusted_now().timestamp()
        kept = {echoes: journal_kept, assigned_keys: _RECORD_KEPT, deliveries: _RECORD_KEPT}
        cursors = sa.select(write_back_cursors.c.document).filter_by(table_name=table)
        with self._database.transaction() as connection:
            # Without its keys, a batch that is sent again would insert its rows a second time.
            if any(json.loads(cursor).get("sending") for cursor in connection.scalars(cursors)):
                del kept[assigned_keys]
            for one, seconds in kept.items():
                old = one.delete().filter_by(table_name=table)
                connection.execute(old.where(one.c.at < now - seconds))

    def _select(
        self, table: sa.Table, target: TableSpec, *where: sa.ColumnElement[bool]
    ) -> list[dict[str, Any]]:
        whose = _whose(target)
        query = sa.select(*(c for c in table.c if c.name not in whose)).filter_by(**whose)
        with self._database.transaction() as connection:
            return [dict(row) for row in connection.execute(query.where(*where)).mappings()]


def _whose(target: TableSpec) -> dict[str, Any]:
    return {"table_name": target.name, "source": target.source_name}


def _insert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
