"""Rows whose key another row has taken, in a transaction that has yet to move them.

A unique key is checked at the end of a statement, or of the transaction if it is deferrable. So
`SET line = line + 1` moves line 1 onto line 2, and only then line 2 away. The table shows the
newcomer meanwhile, and the row that it displaced is held here.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, among, differ
from coexist_platform.ingest.batch import Applied, Change
from coexist_platform.ingest.lookup import Deleted
from coexist_platform.ingest.pool import RowPool
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.journal.files import Journal


def deletes_of_moves(changes: ChangeBatch) -> Numbers:
    """For each insert that is half of a key change, the delete just before it that is the other."""
    follows = changes.are(Op.INSERT) & np.append(False, changes.are(Op.DELETE)[:-1])[: len(changes)]
    inserts = np.flatnonzero(follows & changes.has("position"))
    for name in ("position", "step") if len(inserts) else ():
        inserts = inserts[~differ(changes[name].take(inserts), changes[name].take(inserts - 1))]
    return np.where(among(len(changes), inserts), np.arange(len(changes)) - 1, NO_ROW)


def can_displace(changes: ChangeBatch) -> Mask:
    """MySQL and MariaDB check a key at each row."""
    is_placed = changes.has("transaction") & changes.has("position")
    return is_placed & ~changes.whose_group(lambda group: group.info.is_binlog)


class Departures:
    """Looks ahead in a batch, for changes that take a row away from its key."""

    def __init__(self, changes: ChangeBatch, affected: Sequence[Change]) -> None:
        self._changes, self._affected = changes, affected

    def follow(self, change: Change, identity: str | None) -> bool:
        """Whether this change's transaction later moves or deletes that row."""
        later = (
            one for one in self._of_row[change.transaction, identity] if one.number > change.number
        )
        leaves = (one.op is Op.DELETE or one.key != change.key for one in later)
        return bool(self._can_displace[change.number]) and any(leaves)

    def may_go_on(self, change: Change) -> bool:
        """Whether its transaction may have more changes than the batch has."""
        last = self._changes["transaction"][-1].as_py()
        return bool(self._can_displace[change.number]) and change.transaction == last

    @cached_property
    def _can_displace(self) -> Mask:
        return can_displace(self._changes)

    @cached_property
    def _of_row(self) -> dict[tuple[str | None, str | None], list[Change]]:
        found = defaultdict(list)
        for one in self._affected:
            found[one.transaction, one.old_identity if one.is_rekeyed else one.identity].append(one)
        return found


class Displaced:
    """Rows are numbers in the pool."""

    def __init__(
        self,
        pool: RowPool,
        journal: Journal,
        checkpoint: Checkpoint,
        source: str,
        changes: ChangeBatch,
    ) -> None:
        self._pool, self._changes, self._source = pool, changes, source
        self._rows: dict[tuple[str | None, str | None], list[int]] = defaultdict(list)
        self._sequences: dict[int, int] = {}
        """For a row that an earlier batch displaced, the change that did."""
        self._deferring: set[str | None] = set()
        self.deleted: list[Deleted] = []
        stream = checkpoint.stream(source)
        self._last_deleted: tuple[str, int] | None = None
        names = pa.array(list(stream.displaced), pa.string())
        self._deferring |= set(names.filter(pc.is_in(names, changes["transaction"])).to_pylist())
        if self._deferring:
            held = [number for name in self._deferring for number in stream.displaced[name or ""]]
            self._load(journal, checkpoint, held, stream.displaced_deleted)

    @property
    def identities(self) -> pa.Array:
        return pa.array([identity for _, identity in self._rows], pa.string())

    @property
    def rows(self) -> list[int]:
        return [row for rows in self._rows.values() for row in rows]

    def is_deferring(self, change: Change) -> bool:
        """Whether its transaction has shown that it checks the key late."""
        return change.transaction in self._deferring

    def add(self, change: Change, identity: str | None, row: int) -> None:
        self._rows[change.transaction, identity].append(row)

    def take(self, change: Change, identity: str | None, shown: int | None) -> int | None:
        """The displaced row that this change is to, unless it is to the row that is shown."""
        if not (rows := self._rows.get((change.transaction, identity))):
            return None
        # The before image tells. Without one, a statement moves the earliest first.
        fitting = [row for row in (*rows, shown) if row is not None and self._was(change, row)]
        leaves = change.op is Op.DELETE or change.is_rekeyed or shown is None
        if (row := next(iter(fitting), rows[0] if leaves else shown)) not in rows:
            return None
        rows.remove(row)
        self._deferring.add(change.transaction)
        if change.op is Op.DELETE and change.position:
            self._last_deleted = change.position, row
        return row

    def restore(self, change: Change, identity: str | None) -> int | None:
        """A row that has its key to itself again."""
        rows = self._rows.get((change.transaction, identity))
        return rows.pop() if rows else None

    def remembered(self, applied: Applied) -> Checkpoint:
        """The checkpoint, with the displaced rows of the transactions that may still be open."""
        checkpoint, entries = applied.checkpoint, applied.entries
        stream = checkpoint.stream(self._source)
        if not (self._rows or stream.displaced or self._deferring):
            return checkpoint
        first = checkpoint.sequence + 1
        numbered = enumerate(entries["before"].to_pylist(), first)
        sequences = self._sequences | {row: sequence for sequence, row in numbered}
        held = stream.displaced | dict.fromkeys(filter(None, self._deferring), ())
        for (transaction, _), rows in self._rows.items():
            held[transaction or ""] = (
                *held.get(transaction or "", ()),
                *map(sequences.__getitem__, rows),
            )
        is_open = {mark.transaction for mark in stream.marks.values()}
        held = {name: numbers for name, numbers in held.items() if name in is_open}
        last = self._last_deleted
        deleted = (last[0], sequences[last[1]]) if last else stream.displaced_deleted
        stream = stream.but(displaced=held, displaced_deleted=deleted if held else None)
        return checkpoint.with_stream(self._source, stream)

    def _was(self, change: Change, row: int) -> bool:
        # The rows of a table with several sources are not those of any one of them.
        if "before" not in change.group.rows or "before" in self._changes.table.column_names:
            return False
        names = self._pool.plan.bindings[change.group.rows["before"].schema]
        return not self._pool.differ(int(self._befores[change.number]), row, names)

    @cached_property
    def _befores(self) -> Numbers:
        return self._pool.add_images(self._changes, "before", ~self._changes.has("fault"))

    def _load(
        self,
        journal: Journal,
        checkpoint: Checkpoint,
        held: Sequence[int],
        deleted: tuple[str, int] | None,
    ) -> None:
        if not (wanted := [*held, *([deleted[1]] if deleted else [])]):
            return
        where = pc.field("sequence").isin(wanted) & pc.field("before").is_valid()
        for entries in journal.changes(checkpoint, where, min(wanted) - 1):
            rows = self._pool.add_stored(pa.Table.from_struct_array(entries["before"])).tolist()
            facts = (entries[name].to_pylist() for name in ("sequence", "transaction"))
            for row, sequence, transaction in zip(rows, *facts, strict=True):
                self._sequences[row] = sequence
                if deleted and sequence == deleted[1]:
                    self.deleted.append(Deleted(deleted[0], None, row))
                    self._last_deleted = deleted[0], row
                else:
                    self._rows[transaction, self._pool.identity(row)].append(row)
