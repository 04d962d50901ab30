"""Each consumer's cursor in each table, and the record of what it has read."""

import hashlib
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from coexist_platform.core.errors import Outage
from coexist_platform.core.point import AskedTime, Point, instant_time
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import cursors, reads

Kind = Literal["rows", "snapshot", "changes"]
"""A plain read of rows, the snapshot that starts a feed, or the changes since a cursor."""


@dataclass(frozen=True)
class Cursor:
    consumer: str
    table: str
    point: Point
    confirmed_at: float
    is_dagster_step: bool = False
    """Whether it advanced only after a step had succeeded and stored its output."""


@dataclass(frozen=True)
class Read:
    id: int
    consumer: str
    table: str
    at: float
    kind: Kind
    since_instant: str | None
    instant: str
    point: Point
    is_confirmed: bool
    awaits: str | None
    """Identifies outside work, such as a Dagster run, whose success will confirm the read."""


class Consumers:
    def __init__(self, database: Database, lock_folder: Path) -> None:
        self._database = database
        self._lock_folder = lock_folder

    def lock(self, consumer: str, table: str, timeout: float = 0) -> AbstractContextManager[Lock]:
        """Locks the cursor, since two readers under one name would get the same changes."""
        lock = self._lock(consumer, table)
        cause = f"It is already reading {table}."
        remedy = "Wait for that read, or give each reader a name of its own."
        return lock.holding(timeout, Outage(f"Consumer {consumer}", cause, remedy))

    def is_reading(self, consumer: str, table: str) -> bool:
        """Whether a read is under way that may yet be confirmed."""
        return self._lock(consumer, table).is_held() or bool(self.awaiting_read(consumer, table))

    def cursors(self, consumer: str | None = None, table: str | None = None) -> list[Cursor]:
        query = _narrowed(cursors, consumer, table).order_by(*cursors.primary_key)
        with self._database.transaction() as connection:
            rows = connection.execute(query).all()
        return [
            Cursor(
                r.consumer,
                r.table_name,
                Point.model_validate_json(r.point),
                r.confirmed_at,
                bool(r.is_dagster_step),
            )
            for r in rows
        ]

    def reads(self, consumer: str, start: float, end: float) -> list[Read]:
        query = _narrowed(reads, consumer, None).where(reads.c.at.between(start, end))
        with self._database.transaction() as connection:
            return [_read(row) for row in connection.execute(query.order_by(reads.c.id))]

    def last_read(self, consumer: str, table: str, by: AskedTime | None) -> Read | None:
        """The consumer's last read by that time, or of that instant."""
        query = _narrowed(reads, consumer, table)
        if by and by.is_instant:
            query = query.filter_by(instant=instant_time(by.at))
        elif by:
            query = query.where(reads.c.at <= by.ms / 1000)
        return self._newest(query)

    def awaiting_read(self, consumer: str, table: str) -> Read | None:
        return self._newest(_narrowed(reads, consumer, table).where(reads.c.awaits.is_not(None)))

    def names(self, table: str | None = None) -> list[str]:
        query = _narrowed(reads, None, table).with_only_columns(reads.c.consumer).distinct()
        with self._database.transaction() as connection:
            return list(connection.scalars(query))

    def record(
        self, consumer: str, table: str, kind: Kind, point: Point, since: Point | None = None
    ) -> int:
        row: dict[str, str | None] = {
            "consumer": consumer,
            "table_name": table,
            "kind": kind,
            "instant": point.instant,
        }
        row |= {"since_instant": since.instant if since else None, "point": point.model_dump_json()}
        # In whole milliseconds, so that the time printed for a read finds it again.
        at = int(time.time() * 1000) / 1000
        with self._database.transaction() as connection:
            added = reads.insert().values(**row, at=at, is_confirmed=False).returning(reads.c.id)
            return int(connection.execute(added).scalar_one())

    def leave_to(self, read: int, work: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(reads.update().filter_by(id=read).values(awaits=work))

    def stop_awaiting(self, consumer: str, table: str) -> None:
        with self._database.transaction() as connection:
            _stop_awaiting(connection, consumer, table)

    def confirm(self, read: int) -> None:
        """Advances the cursor to this read. Call under the consumer's lock."""
        with self._database.transaction() as connection:
            row = connection.execute(reads.select().filter_by(id=read)).one()
            whose = {"consumer": row.consumer, "table_name": row.table_name}
            connection.execute(reads.update().filter_by(id=read).values(is_confirmed=True))
            _stop_awaiting(connection, row.consumer, row.table_name)
            connection.execute(cursors.delete().filter_by(**whose))
            facts = {"confirmed_at": time.time(), "is_dagster_step": row.awaits is not None}
            connection.execute(cursors.insert().values(**whose, **facts, point=row.point))

    def reset(self, consumer: str, table: str) -> None:
        """Drops the cursor, so the next read is a snapshot. The read history stays."""
        whose = {"consumer": consumer, "table_name": table}
        with self.lock(consumer, table), self._database.transaction() as connection:
            connection.execute(cursors.delete().filter_by(**whose))
            _stop_awaiting(connection, consumer, table)

    def _lock(self, consumer: str, table: str) -> Lock:
        name = hashlib.sha256(f"{table}/{consumer}".encode()).hexdigest()[:32]
        return self._database.lock(self._lock_folder / f"{name}.lock")

    def _newest(self, query: sa.Select[Any]) -> Read | None:
        with self._database.transaction() as connection:
            row = connection.execute(query.order_by(reads.c.id.desc()).limit(1)).first()
        return _read(row) if row else None


def _stop_awaiting(connection: sa.Connection, consumer: str, table: str) -> None:
    its = reads.update().filter_by(consumer=consumer, table_name=table)
    connection.execute(its.where(reads.c.awaits.is_not(None)).values(awaits=None))


def _narrowed(source: sa.Table, consumer: str | None, table: str | None) -> sa.Select[Any]:
    given = {"consumer": consumer, "table_name": table}
    return source.select().filter_by(**{k: v for k, v in given.items() if v is not None})


def _read(row: sa.Row[Any]) -> Read:
    fields: dict[str, Any] = dict(row._mapping) | {"point": Point.model_validate_json(row.point)}
    return Read(table=fields.pop("table_name"), **fields)
