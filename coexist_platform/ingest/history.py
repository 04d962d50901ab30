"""Looks up applied changes in the journal, for a change that may be a duplicate."""

from collections import Counter
from typing import NamedTuple

import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.ingest.batch import Change
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import Op
from coexist_platform.table.journal.files import Journal


def is_of(spec: TableSpec) -> pc.Expression:
    """Selects one source's entries. Times and log positions of two sources cannot be compared."""
    return pc.field("source") == spec.source_name if spec.has_several_sources else pc.scalar(True)


class Journaled(NamedTuple):
    key: str | None
    source_key: str | None
    position: str | None
    step: str
    fingerprint: int | None
    snapshot: bool
    source_time_ms: int | None


class History:
    """The journal's latest entries, and the batch so far. `after` bounds the search by sequence."""

    def __init__(self, journal: Journal, checkpoint: Checkpoint, spec: TableSpec) -> None:
        self._spec = spec
        self._journal = journal
        self._checkpoint = checkpoint
        self._batch: list[Change] = []
        self._indexed = 0
        self._reach: tuple[str, int] | None = None
        self._by_key: dict[str | None, list[Journaled]] = {}
        self._copies: Counter[tuple[str | None, int | None]] = Counter()

    def add(self, change: Change) -> None:
        self._batch.append(change)

    def may_have_forgotten(self, change: Change) -> bool:
        """Whether retention may have removed this change, or a later one, from the journal."""
        return self._journal.horizon().may_hide(self._spec.source_name, change.time_ms)

    def of_key(self, change: Change, after: int = 0) -> list[Journaled]:
        """The applied changes to the same key, in order, from this change's position on."""
        self._load(change, after)
        return self._by_key.get(change.identity, [])

    def has_copy(self, change: Change, after: int = 0, *, use_up: bool = False) -> bool:
        """Whether this very change was applied."""
        self._load(change, after)
        copy = change.position, change.fingerprint
        is_there = self._copies[copy] > 0
        self._copies[copy] -= is_there and use_up
        return is_there

    def _load(self, change: Change, after: int) -> None:
        position = change.position or ""
        if self._reach is None or position < self._reach[0] or after < self._reach[1]:
            reach = self._reach or (position, after)
            self._reach = min(position, reach[0]), min(after, reach[1])
            # A snapshot's position says little about its place among live changes.
            resent = pc.field("snapshot") & (pc.field("source_time_ms") >= (change.time_ms or 0))
            where = pc.or_kleene(pc.field("position") >= self._reach[0], resent)
            entries = self._journal.entries(
                self._checkpoint, where & is_of(self._spec), self._reach[1]
            )
            self._by_key, self._indexed = {}, 0
            self._copies = Counter(self._journal.horizon().last_changes)
            for entry in entries.select(Journaled._fields).to_pylist():
                self._index(Journaled(**entry))
        for earlier in self._batch[self._indexed :]:
            is_snapshot = earlier.op is Op.SNAPSHOT
            place = (earlier.position, earlier.step, earlier.fingerprint)
            self._index(
                Journaled(earlier.key, earlier.identity, *place, is_snapshot, earlier.time_ms)
            )
        self._indexed = len(self._batch)

    def _index(self, applied: Journaled) -> None:
        self._by_key.setdefault(applied.source_key or applied.key, []).append(applied)
        self._copies[applied.position, applied.fingerprint] += 1
