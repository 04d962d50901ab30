"""Looks up applied changes in the journal, for a change that may be a duplicate."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, HighWaterMark
from coexist_platform.ingest.batch import Change
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.journal.files import Journal
from coexist_platform.table.journal.horizon import Horizon

Shared = Literal["position", "transaction"]

_SLACK_MS = 60_000
"""A source's times run a little out of order. This spares a new read of the journal for each."""


def is_of(spec: TableSpec) -> pc.Expression:
    """Selects one source's entries. Times and log positions of two sources cannot be compared."""
    return pc.field("source") == spec.source_name if spec.has_several_sources else pc.scalar(True)


class Journaled(NamedTuple):
    op: str
    key: str | None
    source_key: str | None
    partition: int | None
    offset: int | None
    transaction: str | None
    position: str | None
    step: str
    fingerprint: int | None
    snapshot: bool
    source_time_ms: int | None
    sequence: int = 0
    """Zero for a change of this batch."""
    after: int | None = None
    """Its row in the pool, for a change of this batch."""

    @classmethod
    def of(cls, change: Change) -> "Journaled":
        return cls(
            op="delete" if change.op is Op.DELETE else "update",
            key=change.key,
            source_key=change.identity,
            partition=change.record.partition,
            offset=change.record.offset,
            transaction=change.transaction,
            position=change.position,
            step=change.step,
            fingerprint=change.fingerprint,
            snapshot=change.op is Op.SNAPSHOT,
            source_time_ms=change.time_ms,
            after=change.after,
        )

    @property
    def identity(self) -> str | None:
        return self.source_key or self.key


class Run:
    """The applied changes of one partition that share a position or a transaction, in order."""

    def __init__(self, expired: Iterable[tuple[str, int | None]]) -> None:
        self.fingerprints: list[int | None] = []
        self.places: dict[int | None, list[int]] = defaultdict(list)
        self.copies: set[tuple[str | None, int | None]] = set()
        self.latest: dict[str | None, Journaled] = {}
        self.has_twins = False
        self.from_batch = 0
        self._offset: int | None = None
        for position, fingerprint in expired:
            self._append(position, fingerprint)

    def add(self, applied: Journaled) -> None:
        # A change that moves a row has two entries.
        if (applied.offset, [applied.fingerprint]) != (self._offset, self.fingerprints[-1:]):
            self._append(applied.position, applied.fingerprint)
        self._offset, self.latest[applied.identity] = applied.offset, applied

    def _append(self, position: str | None, fingerprint: int | None) -> None:
        self.has_twins |= fingerprint is not None and fingerprint in self.places
        self.places[fingerprint].append(len(self.fingerprints))
        self.fingerprints.append(fingerprint)
        self.copies.add((position, fingerprint))


class History:
    """The journal's latest entries, and the batch so far."""

    def __init__(self, journal: Journal, checkpoint: Checkpoint, spec: TableSpec) -> None:
        self._spec = spec
        self._journal = journal
        self._checkpoint = checkpoint
        self._batch: list[Journaled] = []
        self._indexed = 0
        self._reach: tuple[str, int] | None = None
        self._by_key: dict[str | None, list[Journaled]] = {}
        self._by_transaction: dict[str | None, Journaled] = {}
        self._copies: set[tuple[str | None, int | str | None]] = set()
        self._sharing: dict[object, list[Journaled]] = defaultdict(list)
        self._runs: dict[object, Run] = {}

    @cached_property
    def _horizon(self) -> Horizon:
        return self._journal.horizon()

    def add(self, change: Change) -> None:
        self._batch.append(applied := Journaled.of(change))
        for shared in () if applied.snapshot else ("position", "transaction"):
            self._sharing[applied.partition, shared, getattr(applied, shared)].append(applied)

    def may_have_forgotten(self, change: Change) -> bool:
        """Whether retention may have removed this change, or a later one, from the journal."""
        return self._journal.horizon().may_hide(self._spec.source_name, change.time_ms)

    def of_key(self, change: Change) -> list[Journaled]:
        """The applied changes to the same key, in order: at least those from this change on."""
        self._load(change)
        return self._by_key.get(change.identity, [])

    def of_transaction(self, change: Change) -> Journaled | None:
        """An applied change of the same transaction."""
        self._load(change)
        return self._by_transaction.get(change.transaction)

    def has_copy(self, change: Change, shared: Shared = "position") -> bool:
        """Whether this very change was applied."""
        self._load(change)
        return (getattr(change, shared), change.fingerprint) in self._copies

    def has_blanked_copy(self, change: Change) -> bool:
        """Whether an erasure may have taken this change's fingerprint."""
        self._load(change)
        return (change.position, change.step) in self._copies

    def has_twins_apart(self, changes: ChangeBatch) -> bool:
        """Whether another partition has a change like one of these, and at the same position."""
        names = ["position", "fingerprint", "partition"]
        new = changes.where(~changes.carry("key")).table.select(names).drop_null()
        if not len(new):
            return False
        where = is_of(self._spec) & (pc.field("position") >= pc.min(new["position"]))
        where &= pc.field("fingerprint").isin(new["fingerprint"].combine_chunks())
        applied = self._journal.entries(self._checkpoint, where).select(names).cast(new.schema)
        both = pa.concat_tables([applied, new]).group_by(names[:2])
        spread = both.aggregate([("partition", "count_distinct")])["partition_count_distinct"]
        return bool(pc.max(spread).as_py() > 1)

    def fingerprints_since(self, sequence: int) -> pa.Array:
        expired = pa.array([copy[1] for copy in self._horizon.last_changes], pa.int64())
        return pa.concat_arrays([expired, self._journal.fingerprints(self._checkpoint, sequence)])

    def run(self, change: Change, mark: HighWaterMark, shared: Shared) -> Run:
        """Those that have this change's position or transaction, which is also the mark's."""
        name = partition, _, value = change.record.partition, shared, getattr(change, shared)
        if name not in self._runs:
            where = (pc.field(shared) == value) & (pc.field("partition") == partition)
            entries = self._entries(where & ~pc.field("snapshot"), mark.since_sequence)
            # Asked after the read, since retention can remove entries meanwhile.
            expired = self._journal.horizon().last_changes if self._horizon.sequence else ()
            self._runs[name] = Run(copy for copy in expired if copy[0] == mark.position)
            for applied in entries:
                self._runs[name].add(applied)
        run = self._runs[name]
        for applied in self._sharing[name][run.from_batch :]:
            run.add(applied)
        run.from_batch = len(self._sharing[name])
        return run

    def _entries(self, where: pc.Expression, after: int = 0) -> list[Journaled]:
        if after >= self._checkpoint.sequence:
            return []
        entries = self._journal.entries(self._checkpoint, where & is_of(self._spec), after)
        return [Journaled(**e) for e in entries.select(Journaled._fields[:-1]).to_pylist()]

    def _load(self, change: Change) -> None:
        position, time_ms = change.position or "", change.time_ms or 0
        reach = self._reach or (position, time_ms)
        if self._reach is None or position < reach[0] or time_ms < reach[1]:
            self._reach = min(position, reach[0]), min(time_ms - _SLACK_MS, reach[1])
            # By time too: a snapshot's position says little, and a failover changes the others.
            where = pc.or_kleene(
                pc.field("position") >= self._reach[0], pc.field("source_time_ms") >= self._reach[1]
            )
            entries = self._entries(where)
            self._by_key, self._by_transaction, self._indexed = {}, {}, 0
            self._copies = set(self._journal.horizon().last_changes)
            for applied in entries:
                self._index(applied)
        for applied in self._batch[self._indexed :]:
            self._index(applied)
        self._indexed = len(self._batch)

    def _index(self, applied: Journaled) -> None:
        self._by_key.setdefault(applied.identity, []).append(applied)
        if not applied.snapshot:
            self._by_transaction[applied.transaction] = applied
        if applied.fingerprint is not None:
            self._copies |= {(applied.position, applied.fingerprint)}
            self._copies |= {(applied.transaction, applied.fingerprint)}
        elif not applied.snapshot:
            self._copies |= {(applied.position, applied.step)}
