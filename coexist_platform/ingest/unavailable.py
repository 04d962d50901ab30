"""Fills in the large values that a source leaves out of an event when they did not change."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from coexist_platform.ingest.batch import Change, EndBatch, is_in_flight
from coexist_platform.ingest.lookup import Deleted
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import Op

NO_EARLIER_ROW = "the table has no earlier row"


class Filler:
    def __init__(
        self,
        spec: TableSpec,
        pool: RowPool,
        deleted: Iterable[Deleted],
        letters: Iterable[DeadLetter],
    ) -> None:
        self.fills: dict[str, dict[int, int]] = {}
        """Column: for each row that lacks it, the row that has it."""
        self._spec = spec
        self._pool = pool
        self._deleted: dict[str | None, list[Deleted]] = defaultdict(list)
        for one in deleted:
            self._deleted[one.position].append(one)
        # A row with an open dead letter may be out of date, so nothing is copied from it.
        self._doubtful: set[str | bytes | None] = set()
        for letter in letters:
            self._doubtful |= {letter.row_key, letter.record.key}

    @property
    def has_doubts(self) -> bool:
        return bool(self._doubtful)

    def note_dead_letter(self, change: Change) -> None:
        self._doubtful |= {change.identity, change.record.key}

    def note_deleted(self, change: Change, row: int) -> None:
        self._deleted[change.position].append(Deleted(change.position, change.step, row))

    def fill(self, change: Change, current: int | None, under_old_key: int | None) -> str | None:
        """Returns why the row cannot be made whole, if it cannot."""
        assert change.after is not None
        source = current
        if change.op is Op.INSERT and current is None:
            source = self._moved_from(change, under_old_key)
        columns = ", ".join(f"`{name}`" for name in self._pool.unavailable[change.after])
        if source is None:
            return (
                f"It leaves {columns} as before, but {NO_EARLIER_ROW}. "
                f"Run `coexist resnapshot {self._spec.name}`."
            )
        names = {change.identity, change.record.key, self._pool.identity(source)} - {None}
        if names & self._doubtful:
            return (
                f"It leaves {columns} as before, and an earlier record for its key was "
                "dead-lettered. Replay or discard that one, then replay this."
            )
        for name in self._pool.unavailable[change.after]:
            sources = self.fills.setdefault(name, {})
            sources[change.after] = sources.get(source, source)
        return None

    def _moved_from(self, change: Change, under_old_key: int | None) -> int | None:
        """A key change is a delete and an insert at one position, maybe in two partitions."""
        position = change.position
        deleted = self._deleted[position]
        if change.old_identity:
            named = (
                one
                for one in reversed(deleted)
                if self._pool.identity(one.row) == change.old_identity
            )
            deleted = list(islice(named, 1))
        elif len(deleted) > 1:
            deleted = [one for one in deleted if one.step == change.step]
        if len(deleted) == 1 and (position or change.old_identity):
            return deleted[0].row
        if is_in_flight(change.record):
            raise EndBatch(change.index)
        return under_old_key
