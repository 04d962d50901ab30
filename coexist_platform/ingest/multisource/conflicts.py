"""Classifies a non-owner's writes as echoes or conflicts, and settles conflicts."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.ingest.batch import Change
from coexist_platform.ingest.multisource.cells import Cells, comparable
from coexist_platform.table.journal.conflicts import EXISTENCE, FOUND_BY_WRITE_BACK, Conflict
from coexist_platform.table.journal.files import IMAGES, RECENT, Journal, is_change

Held = set[tuple[str, str, Hashable]]
"""Keys, columns and values. A row's existence is True or False."""


class ConflictTracker:
    def __init__(
        self, cells: Cells, conflicts: Iterable[Conflict], numbered: int, lately: Callable[[], Held]
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.numbered = numbered
        self.has_changed = False
        self._cells = cells
        self._lately = cache(lately)
        self._applied: Held = set()
        self._open: dict[str, list[Conflict]] = defaultdict(list)
        for conflict in conflicts:
            self._open[conflict.key].append(conflict)

    @property
    def open(self) -> list[Conflict]:
        return [conflict for of_key in self._open.values() for conflict in of_key]

    def note(
        self,
        change: Change,
        source: str,
        key: str,
        op: Literal["insert", "update", "delete"],
        columns: Sequence[str],
        theirs: int,
        ours: int | None,
        *,
        is_echo: bool = False,
    ) -> None:
        """A write to these columns. `theirs` is the row as its source would have it."""
        differing = self._differing(op, columns, theirs, ours)
        self.caught_up(source, key, [name for name in columns if name not in differing])
        self.counts["conflicts" if differing else "echoes"] += bool(columns)
        for known in self._open[key]:
            # Write-back reads a target, and so may be ahead of that target's records.
            if (known.source, known.address) == (source, FOUND_BY_WRITE_BACK):
                others = self._cells.differing(theirs, known.theirs, filter(None, known.columns))
                is_alike = (op == "delete") == (known.op == "delete")
                same = set(known.columns).difference(others) if is_alike else set()
                differing = [name for name in differing if name not in same]
        if not differing:
            return
        values = {
            n: op != "delete" if n == EXISTENCE else self._cells.value(theirs, n) for n in differing
        }
        self.numbered, self.has_changed = self.numbered + 1, True
        conflict = Conflict(
            *(self.numbered, key, source, op, differing),
            trailing=[n for n in differing if is_echo or self._was_held(key, n, values[n])],
            address=change.record.address,
            at_ms=int(time.time() * 1000),
            lacks_row=ours is None,
            theirs=theirs,
            ours=theirs if ours is None else ours,
        )
        self._open[key].append(conflict)

    def caught_up(
        self, source: str, key: str, columns: Collection[str], before: int | None = None
    ) -> None:
        """The source now agrees, so its writes that had only trailed the owner's were echoes."""
        for conflict in list(self._open[key]) if columns else ():
            if conflict.source == source and (before is None or conflict.number < before):
                has_rejoined = EXISTENCE in columns
                echoed = [name for name in conflict.trailing if has_rejoined or name in columns]
                # What it wrote to a row that had come and gone goes too, its own columns included.
                is_moot = conflict.lacks_row and EXISTENCE in echoed
                self.settle(conflict, conflict.columns if is_moot else echoed)

    def now_is(self, key: str, row: int | None) -> None:
        """The owner has written. An echo that came first settles."""
        for conflict in list(self._open[key]):
            differing = self._differing(conflict.op, conflict.columns, conflict.theirs, row)
            agreed = [name for name in conflict.columns if name not in differing]
            self.caught_up(conflict.source, key, agreed, conflict.number)
            self.settle(conflict, agreed)
            if conflict.lacks_row != (row is None):
                conflict.lacks_row, self.has_changed = row is None, True
                conflict.ours = conflict.ours if row is None else row

    def of(self, source: str, key: str) -> list[Conflict]:
        return [conflict for conflict in self._open[key] if conflict.source == source]

    def waiting_for(self, key: str) -> list[Conflict]:
        """Writes that came before their row did."""
        return [c for c in self._open[key] if c.lacks_row and EXISTENCE not in c.trailing]

    def has_deleted(self, source: str, key: str) -> bool:
        return any(conflict.op == "delete" for conflict in self.of(source, key))

    def applied_late(self, conflict: Conflict, columns: Collection[str]) -> None:
        """The conflict's source owns these columns after all, so other sources may echo them."""
        self._applied |= {(conflict.key, n, self._cells.value(conflict.theirs, n)) for n in columns}
        self.settle(conflict, columns)

    def withdraw(self, source: str, key: str) -> None:
        """The source has moved or deleted a row that the register never had."""
        for conflict in [c for c in self.of(source, key) if c.lacks_row]:
            self.settle(conflict, conflict.columns)

    def _was_held(self, key: str, column: str, value: Hashable) -> bool:
        return any((key, column, value) in held for held in (self._applied, self._lately()))

    def _differing(
        self, op: str, columns: Sequence[str], theirs: int, ours: int | None
    ) -> list[str]:
        if op == "delete":
            return [] if ours is None else list(columns)
        if ours is None:
            return list(columns)
        return self._cells.differing(theirs, ours, [name for name in columns if name != EXISTENCE])

    def settle(self, conflict: Conflict, columns: Collection[str]) -> None:
        if not (columns and conflict.columns):
            return
        conflict.columns = [name for name in conflict.columns if name not in columns]
        conflict.trailing = [name for name in conflict.trailing if name in conflict.columns]
        self.has_changed = True
        if not conflict.columns:
            self._open[conflict.key].remove(conflict)
            self.counts["settled"] += 1


def held_lately(journal: Journal, checkpoint: Checkpoint, keys: Collection[str]) -> Held:
    """The values that these rows have had recently. A late echo repeats one of them."""
    held: Held = set()
    where = is_change() & pc.field("key").isin(pa.array(list(keys), pa.string()))
    for entries in journal.changes(checkpoint, where, max(0, checkpoint.sequence - RECENT)):
        deleted = entries.filter(pc.field("op") == "delete")["key"].to_pylist()
        held |= {(key, EXISTENCE, is_there) for key in deleted for is_there in (True, False)}
        for name in IMAGES:
            if present := entries.filter(entries[name].is_valid()):
                rows, names = pa.Table.from_struct_array(present[name]), present["key"].to_pylist()
                for column in checkpoint.columns:
                    values = zip(names, comparable(rows[column.name], column), strict=True)
                    held |= {(key, column.name, value) for key, value in values}
    return held
