"""A named reader of one table: where it stands, and what it has seen."""

from __future__ import annotations

import shlex
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from coexist_platform.model.errors import HistoryUnavailable, UsageError, suggest
from coexist_platform.model.point import Point, When, parse_when
from coexist_platform.reading.points import is_in_history, out_of_reach, stamped
from coexist_platform.reading.stored import Stored

if TYPE_CHECKING:
    from coexist_platform.ledger.consumers import Consumers, Kind, Read

_LONGEST_NAME = 200


class Consumer:
    def __init__(self, name: str, stored: Stored, ledger: Consumers) -> None:
        if not (name.isprintable() and name == name.strip() and 0 < len(name) <= _LONGEST_NAME):
            remedy = f"Use 1 to {_LONGEST_NAME} printable characters, with no space at either end."
            raise UsageError(f"Consumer {name!r}", "That is not a name.", remedy)
        self.name = name
        self.ledger = ledger
        self._stored = stored

    def lock(self, patience: float = 0) -> AbstractContextManager[None]:
        return self.ledger.lock(self.name, self._stored.name, patience)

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

    def last_feed_read(self) -> Read | None:
        return self.ledger.last_read(self.name, self._stored.name, of_feed=True)

    def last_seen(self, by: When | None) -> Point:
        stored = self._stored
        moment = None if by is None else parse_when(by, stored.place).at.timestamp()
        if (read := self.ledger.last_read(self.name, stored.name, by=moment)) is None:
            cause = f"It had not read {stored.name} by {by or 'now'}."
            known = self.ledger.names()
            remedy = "`coexist consumers reads` lists its reads."
            remedy = remedy if self.name in known else suggest(self.name, known)
            raise UsageError(f"Consumer {self.name}", cause, remedy)
        if read.point.unchanged_through < stored.journal.horizon().sequence:
            cause = f"{self.name} saw it at instant {read.point.instant}, which is past retention."
            raise out_of_reach(stored, cause)
        if not is_in_history(stored, read.point):
            cause = f"It has been restored or made anew since {self.name} saw it."
            raise HistoryUnavailable(stored.place, cause, "Look in a backup of that time.")
        return read.point


def why_stranded(stored: Stored, cursor: Point) -> str | None:
    if cursor.sequence < stored.journal.horizon().sequence:
        return f"Changes to {stored.name} that it has not read are past retention, and gone."
    if not is_in_history(stored, cursor):
        return f"{stored.name} has been restored or made anew since it last read it."
    return None


def reset_command(consumer: str, table: str) -> str:
    return f"`coexist consumers reset {shlex.quote(consumer)} {table}`"
