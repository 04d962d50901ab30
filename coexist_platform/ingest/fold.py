"""Works out what each change does to its key, in a table with one source."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.core.keys import have_null_parts
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, to_mask
from coexist_platform.ingest.batch import (
    Applied,
    Change,
    EndBatch,
    Entry,
    EntryOp,
    Override,
    each,
    entry_table,
    is_in_flight,
    with_edits,
)
from coexist_platform.ingest.chains import Chains
from coexist_platform.ingest.decode import NO_KEY
from coexist_platform.ingest.displaced import Departures, Displaced, can_displace, deletes_of_moves
from coexist_platform.ingest.lookup import Earlier
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.snapshots import Snapshots, overlap_a_snapshot, resent
from coexist_platform.ingest.suppression import Suppressed
from coexist_platform.ingest.unavailable import Filler
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op


class Fold:
    """A change replaces the row that the last change to its key left, or else the stored row.

    Where a key moves, is erased, lacks a value or has a bad record, its changes go one by one.
    """

    def __init__(
        self,
        spec: TableSpec,
        checkpoint: Checkpoint,
        pool: RowPool,
        filler: Filler,
        displaced: Displaced,
        override: Override,
    ) -> None:
        self._spec = spec
        self._checkpoint = checkpoint
        self._pool = pool
        self._filler = filler
        self._displaced = displaced
        self._displacing: set[int] = set()
        self._override = override
        self._entries: list[Entry] = []
        self._rows: dict[str, int] = {}
        self._keys: dict[str | None, str] = {}

    def apply(self, changes: ChangeBatch, earlier: Earlier, suppressed: Suppressed) -> Applied:
        changes, entries = self._chained(changes, earlier)
        rows = suppressed.blank(self._pool.table(self._filler.fills))
        checkpoint, numbers = self._checkpoint, entries["change"].to_numpy()
        stream = checkpoint.stream(self._spec.source_name)
        sequences = checkpoint.sequence + np.searchsorted(numbers, np.arange(len(changes)))
        snapshots = Snapshots.of(changes, sequences, stream.snapshot)

        # A row that is sent again as it is counts as no change.
        is_resent, is_same = resent(changes, entries, rows, checkpoint.columns)
        is_resent &= ~np.isin(numbers, list(self._displacing))
        is_same &= is_resent
        entries = entries.set_column(1, "op", pc.if_else(is_same, "unchanged", entries["op"]))
        replaced = np.full(len(changes), NO_ROW)
        if (is_altered := is_resent & ~is_same).any():
            befores = entries["before"].filter(is_altered)
            replaced[numbers[is_altered]] = self._row_sequences(entries, earlier)[befores]
        for change in each(changes, snapshots.second_rows(changes, replaced, checkpoint.sequence)):
            self._refuse_second_row(change)
        if self._spec.append_only and snapshots.may_repeat_rows(changes, stream):
            stream = stream.but(backfill="due")
        if not stream.first_snapshot_ms and (first := stream.snapshot or snapshots.latest):
            stream = stream.but(first_snapshot_ms=first.time_ms)
        checkpoint = checkpoint.with_stream(
            self._spec.source_name, stream.but(snapshot=snapshots.latest)
        )
        return Applied(changes, entries, rows, checkpoint, Counter())

    def _row_sequences(self, entries: pa.Table, earlier: Earlier) -> Numbers:
        """For each row of the pool, the sequence of the change that wrote it."""
        sequences, writes = (
            np.zeros(len(self._pool), np.int64),
            to_mask(entries["after"].is_valid()),
        )
        sequences[earlier.rows] = earlier.sequences
        sequences[entries["after"].drop_null()] = (
            self._checkpoint.sequence + 1 + np.flatnonzero(writes)
        )
        return sequences

    def _chained(self, changes: ChangeBatch, earlier: Earlier) -> tuple[ChangeBatch, pa.Table]:
        """The changes with any new faults, and their entries."""
        pool, afters = self._pool, changes.numbers("after", NO_ROW)
        is_partial, is_delete = pool.are_partial(afters), changes.are(Op.DELETE)
        is_unusual = changes.has("fault") | to_mask(changes["is_suppressed"]) | is_partial
        if self._spec.append_only:
            is_affected = is_unusual | is_delete | changes.are(Op.UPDATE)
            befores, keys = np.full(len(changes), NO_ROW), changes["key"]
        else:
            moved_at = changes["position"].filter(is_partial & changes.are(Op.INSERT))
            is_unusual |= is_delete & to_mask(pc.is_in(changes["position"], moved_at))
            is_unusual |= changes.whose_group(lambda group: group.is_tombstone)
            is_unusual |= is_delete & have_null_parts(changes["identity"])
            chains = Chains(changes, earlier, pool)
            befores = chains.before(afters)
            self._may_displace = self._inserts_that_may_displace(changes)
            is_unusual |= self._may_displace & (befores != NO_ROW)
            is_affected, self._rows = chains.affected(is_unusual, self._displaced.identities)
            self._keys = {pool.identity(row): key for key, row in self._rows.items()}
            deleted = pc.coalesce(pool.keys_of(befores), changes["identity"])
            keys = pc.if_else(is_delete, deleted, changes["key"])
        affected = each(changes, is_affected)
        self._departures = Departures(changes, affected)
        for change in affected:
            self._apply(change)
        entries = entry_table(self._entries, ~is_affected, keys, befores, afters)
        return with_edits(changes, affected, "fault"), entries

    def _inserts_that_may_displace(self, changes: ChangeBatch) -> Mask:
        """Any other insert that finds a row under its key has been sent before, in a snapshot."""
        snapshot = self._checkpoint.stream(self._spec.source_name).snapshot
        is_move: Mask = changes.carry("old_key") | (deletes_of_moves(changes) != NO_ROW)
        is_unique = changes.carry("key") & ~have_null_parts(changes["identity"])
        is_live = is_move | (is_unique & ~overlap_a_snapshot(changes, snapshot))
        return changes.are(Op.INSERT) & can_displace(changes) & is_live

    def _refuse_second_row(self, change: Change) -> None:
        if self._override.passes(StopReason.WRONG_KEY):
            return
        spec, is_new = self._spec, not self._checkpoint.sequence and not self._override.used
        rebuild = "" if is_new else f" and run `coexist rebuild {spec.name}`"
        plan = self._pool.plan
        names = ", ".join(column.name for column in plan.identity)
        better = f" to `key: [{names}]`, as in Kafka," * (plan.identity != plan.key)
        stop = TableStopped(
            StopReason.WRONG_KEY,
            change.record.address,
            f"This row and another have the same ({', '.join(spec.key)}), so one would be lost.",
            f"Correct `key`{better} in {spec.file}{rebuild}. If the key is right, "
            f"{accept_command(spec.name)} lets this row replace the other.",
        )
        # A new table commits nothing, so that correcting the file is all it takes.
        raise EndBatch(0 if is_new else change.index, stop)

    def _apply(self, change: Change) -> None:
        if change.is_suppressed:
            self._suppress(change)
        elif not change.fault:
            if self._spec.append_only:
                self._refuse_in_append_only(change)
            elif change.op is Op.DELETE:
                self._delete(change)
            else:
                self._upsert(change)
        if change.fault:
            self._filler.note_dead_letter(change)

    def _suppress(self, change: Change) -> None:
        """A row that becomes an erased person's leaves the table."""
        identity = change.old_identity or change.identity
        if identity in self._keys:
            self._remove(change, identity)
        else:
            # Journaled without its key, so that a new snapshot's rows can still be counted.
            self._entries.append(Entry(change.number, "unchanged", "", None, None))

    def _refuse_in_append_only(self, change: Change) -> None:
        if self._override.passes(StopReason.WRONG_KEY):
            return
        stop = TableStopped(
            StopReason.WRONG_KEY,
            change.record.address,
            "The source changed or deleted a row, and an append-only table cannot find it.",
            f"Give {self._spec.file} a `key` and run `coexist rebuild {self._spec.name}`, "
            f"or skip this change with {accept_command(self._spec.name)}.",
        )
        raise EndBatch(change.index, stop)

    def _delete(self, change: Change) -> None:
        assert change.identity is not None
        hidden = self._displaced.take(change, change.identity, self._row_of(change.identity))
        if hidden is not None:
            self._filler.note_deleted(change, hidden)
            self._entries.append(Entry(change.number, "unchanged", change.identity, None, None))
        elif change.identity in self._keys:
            self._remove(change, change.identity)
        elif "key" not in change.group.rows and have_null_parts(pa.array([change.identity]))[0]:
            change.fault = NO_KEY  # The null may stand for a value that was not logged.
        elif not change.group.is_tombstone or self._filler.has_doubts:
            # Journaled so that a replay knows not to bring the row back.
            self._entries.append(Entry(change.number, "unchanged", change.identity, None, None))

    def _remove(self, change: Change, identity: str | None) -> None:
        key = self._keys.pop(identity)
        row = self._rows.pop(key)
        self._filler.note_deleted(change, row)
        self._entries.append(Entry(change.number, "delete", key, row, None))
        if (restored := self._displaced.restore(change, identity)) is not None:
            self._rows[key], self._keys[identity] = restored, key
            self._entries.append(Entry(change.number, "insert", key, None, restored))

    def _upsert(self, change: Change) -> None:
        assert change.key is not None
        assert change.after is not None
        is_rekeyed = change.op is Op.UPDATE and change.old_identity is not None
        identity = change.old_identity if is_rekeyed else change.identity
        own, before = self._row_of(identity), self._rows.get(change.key)
        hidden = self._displaced.take(change, identity, own) if change.op is Op.UPDATE else None
        own = own if hidden is None else hidden
        if before is not None and before == own and self._may_displace[change.number]:
            own = None
        if change.after in self._pool.unavailable:
            change.fault = self._filler.fill(change, own, self._row_of(change.old_identity))
            if change.fault:
                return
        if before is not None and before != own:
            self._displace(change, before, is_same_identity=self._row_of(identity) == before)
        if hidden is None and self._keys.get(identity, change.key) != change.key:
            self._remove(change, identity)
        self._rows[change.key], self._keys[change.identity] = change.after, change.key
        op: EntryOp = "insert" if before is None else "update"
        self._entries.append(Entry(change.number, op, change.key, before, change.after))

    def _displace(self, change: Change, row: int, *, is_same_identity: bool) -> None:
        """Another row may hold the key only until its transaction moves or deletes it."""
        identity, departures = self._pool.identity(row), self._departures
        goes_on = departures.may_go_on(change)
        is_passing = is_same_identity or departures.follow(change, identity)
        if is_passing or (
            goes_on and change.op is Op.UPDATE and self._displaced.is_deferring(change)
        ):
            self._displaced.add(change, identity, row)
            self._displacing.add(change.number)
        elif goes_on and change.op is Op.UPDATE and is_in_flight(change.record):
            raise EndBatch(change.index)
        else:
            self._refuse_second_row(change)
        del self._keys[identity]

    def _row_of(self, identity: str | None) -> int | None:
        return self._rows[self._keys[identity]] if identity and identity in self._keys else None
