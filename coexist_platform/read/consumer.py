"""A named consumer of one table: its cursor, and the record of its reads."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from coexist_platform.core.errors import HistoryUnavailable, UsageError, suggest
from coexist_platform.core.point import Point, When, parse_when
from coexist_platform.read.distant_past import is_in_reach
from coexist_platform.read.points import (
    is_in_history,
    key_types,
    out_of_reach,
    require_in_history,
    stamped,
)
from coexist_platform.table.stored import StoredTable

if TYPE_CHECKING:
    from coexist_platform.io.locks import Lock
    from coexist_platform.ledger.consumers import Consumers, Kind, Read

_LONGEST_NAME = 200


class Consumer:
    def __init__(self, name: str, stored: StoredTable, ledger: Consumers) -> None:
        is_text = isinstance(name, str) and name.isprintable() and name == name.strip()
        if not (is_text and 0 < len(name) <= _LONGEST_NAME):
            remedy = f"Use 1 to {_LONGEST_NAME} printable characters, with no space at either end."
            raise UsageError(f"Consumer {name!r}", "That is not a name.", remedy)
        self.name = name
        self.ledger = ledger
        self._stored = stored

    def lock(self, timeout: float = 0) -> AbstractContextManager[Lock]:
        return self.ledger.lock(self.name, self._stored.name, timeout)

    def cursor(self) -> Point | None:
        """Where its next changes start. None for a consumer that needs a snapshot first."""
        for cursor in self.ledger.cursors(self.name, self._stored.name):
            if cause := why_stranded(self._stored, cursor.point):
                reset = reset_command(self.name, self._stored.name)
                remedy = f"To start again from a snapshot, read with `resync`, or run {reset}."
                raise HistoryUnavailable(f"Consumer {self.name}", cause, remedy)
            return cursor.point
        return None

    def record(self, kind: Kind, point: Point, since: Point | None = None) -> int:
        table = self._stored.name
        return self.ledger.record(self.name, table, kind, stamped(self._stored, point), since)

    def awaiting_read(self) -> Read | None:
        return self.ledger.awaiting_read(self.name, self._stored.name)

    def stop_awaiting(self) -> None:
        self.ledger.stop_awaiting(self.name, self._stored.name)

    def last_seen(self, by: When | None) -> Point:
        stored = self._stored
        asked = None if by is None else parse_when(by, stored.place)
        if (read := self.ledger.last_read(self.name, stored.name, asked)) is None:
            cause = f"It had not read {stored.name} by {by or 'now'}."
            known = self.ledger.names()
            remedy = "`coexist consumers reads` lists its reads."
            remedy = remedy if self.name in known else suggest(self.name, known)
            raise UsageError(f"Consumer {self.name}", cause, remedy)
        if not is_in_reach(stored, read.point):
            cause = f"{self.name} saw it at instant {read.point.instant}, which is past retention."
            raise out_of_reach(stored, cause, of_rows=True)
        require_in_history(stored, read.point)
        return read.point


def read_by_all(stored: StoredTable, ledger: Consumers) -> int:
    """The highest sequence number that every consumer has read."""
    cursors = {cursor.consumer: cursor.point for cursor in ledger.cursors(table=stored.name)}
    # A consumer that is reading its first snapshot could get a cursor at any point.
    if any(
        ledger.is_reading(n, stored.name) for n in ledger.names(stored.name) if n not in cursors
    ):
        return 0
    going_on = (point.sequence for point in cursors.values() if not why_stranded(stored, point))
    return min(going_on, default=stored.checkpoint().sequence)


def why_stranded(stored: StoredTable, cursor: Point) -> str | None:
    if cursor.sequence < stored.journal.horizon().sequence:
        return f"Changes to {stored.name} that it has not read are past retention, and gone."
    if not is_in_history(stored, cursor):
        return f"{stored.name} has been restored or made anew since it last read it."
    now = key_types(stored)
    if retyped := [
        name for name, type_ in cursor.key_types.items() if now.get(name, type_) != type_
    ]:
        return f"The key `{retyped[0]}` has a new type, so the keys it holds would no longer match."
    return None


def reset_command(consumer: str, table: str) -> str:
    return f"`coexist consumers reset {shlex.quote(consumer)} {table}`"


def require_known(ledger: Consumers, consumer: str) -> None:
    if consumer not in (known := ledger.names()):
        raise UsageError(f"Consumer {consumer}", "It has read nothing.", suggest(consumer, known))


def reset_consumer(ledger: Consumers, consumer: str, tables: Sequence[str] | None) -> list[str]:
    """In these tables, or in all. Returns those in which it had a cursor."""
    require_known(ledger, consumer)
    held = [c.table for c in ledger.cursors(consumer) if tables is None or c.table in tables]
    for table in tables or held:
        ledger.reset(consumer, table)
    return held
