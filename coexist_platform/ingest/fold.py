"""Applies a batch's changes in order, working out what each one does to its key."""

from collections.abc import Iterable

from coexist_platform.core.checkpoint import Checkpoint, Moment
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.ingest.batch import Barrier, Change, Entry, EntryOp, Override
from coexist_platform.ingest.lookup import Earlier
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.unavailable import Filler
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.events import Op


class Fold:
    def __init__(
        self,
        spec: TableSpec,
        checkpoint: Checkpoint,
        pool: RowPool,
        earlier: Earlier,
        filler: Filler,
        override: Override,
    ) -> None:
        self.entries: list[Entry] = []
        self.suspects: set[int] = set()
        """Entries that are a second row under one key, unless their values turn out equal."""
        self.snapshot = checkpoint.stream(spec.source_name).snapshot
        self._spec = spec
        self._first_sequence = checkpoint.sequence + 1
        self._pool = pool
        self._filler = filler
        self._override = override
        self._rows = dict(earlier.rows)
        self._sequences = dict(earlier.sequences)
        self._keys = {pool.identities[row]: key for key, row in earlier.rows.items()}

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.event.op is Op.SNAPSHOT:
                self._note_snapshot(change)
            if change.is_suppressed:
                self._suppress(change)
            elif not change.fault:
                if self._spec.append_only:
                    self._append(change)
                elif change.event.op is Op.DELETE:
                    self._delete(change)
                else:
                    self._upsert(change)
            if change.fault:
                self._filler.note_dead_letter(change)

    def refuse_second_row(self, change: Change) -> None:
        if self._override.passes(StopReason.WRONG_KEY):
            return
        spec, is_new = self._spec, self._first_sequence == 1 and not self._override.used
        rebuild = "" if is_new else f" and run `coexist rebuild {spec.name}`"
        stop = TableStopped(
            StopReason.WRONG_KEY,
            change.event.record.address,
            f"This row and another have the same ({', '.join(spec.key)}), so one would be lost.",
            f"Correct `key` in {spec.file}{rebuild}. If the key is right, "
            f"{accept_command(spec.name)} lets this row replace the other.",
        )
        # A new table commits nothing, so that correcting the file is all it takes.
        raise Barrier(0 if is_new else change.index, stop)

    @property
    def _next_sequence(self) -> int:
        return self._first_sequence + len(self.entries)

    def _suppress(self, change: Change) -> None:
        """A row that becomes an erased person's leaves the table."""
        identity = change.old_identity or change.identity
        if identity in self._keys:
            self._remove(change, identity)
        else:
            # Journaled without its key, so that a new snapshot's rows can still be counted.
            self.entries.append(Entry(change, "unchanged", "", None, None))

    def _append(self, change: Change) -> None:
        if change.event.op in (Op.UPDATE, Op.DELETE) or change.unavailable:
            if self._override.passes(StopReason.WRONG_KEY):
                return
            spec = self._spec
            stop = TableStopped(
                StopReason.WRONG_KEY,
                change.event.record.address,
                "The source changed or deleted a row, and an append-only table cannot find it.",
                f"Give {spec.file} a `key` and run `coexist rebuild {spec.name}`, "
                f"or skip this change with {accept_command(spec.name)}.",
            )
            raise Barrier(change.index, stop)
        self.entries.append(Entry(change, "insert", str(self._next_sequence), None, change.after))

    def _delete(self, change: Change) -> None:
        assert change.identity is not None
        if change.identity in self._keys:
            self._remove(change, change.identity)
        elif not change.event.is_tombstone or self._filler.has_doubts:
            # Journaled so that a replay knows not to bring the row back.
            self.entries.append(Entry(change, "unchanged", change.identity, None, None))

    def _remove(self, change: Change, identity: str | None) -> None:
        key = self._keys.pop(identity)
        row = self._rows.pop(key)
        self._filler.note_deleted(change, row)
        self.entries.append(Entry(change, "delete", key, row, None))

    def _upsert(self, change: Change) -> None:
        assert change.key is not None
        assert change.after is not None
        is_rekeyed = change.event.op is Op.UPDATE and change.old_identity is not None
        identity = change.old_identity if is_rekeyed else change.identity
        if change.unavailable:
            under_old_key = self._row_of(change.old_identity)
            change.fault = self._filler.fill(change, self._row_of(identity), under_old_key)
            if change.fault:
                return
        before = self._rows.get(change.key)
        if before is not None and self._pool.identities[before] != identity:
            self.refuse_second_row(change)
            del self._keys[self._pool.identities[before]]
        elif before is not None and self._is_second_row(change, before):
            self.suspects.add(len(self.entries))
        if self._keys.get(identity, change.key) != change.key:
            self._remove(change, identity)
        self._rows[change.key], self._keys[change.identity] = change.after, change.key
        self._sequences[change.after] = self._next_sequence
        op: EntryOp = "insert" if before is None else "update"
        self.entries.append(Entry(change, op, change.key, before, change.after))

    def _row_of(self, identity: str | None) -> int | None:
        return self._rows[self._keys[identity]] if identity and identity in self._keys else None

    def _is_second_row(self, change: Change, before: int) -> bool:
        """With no Kafka key to compare, a wrong key shows as one row arriving twice."""
        event, snapshot, sequence = change.event, self.snapshot, self._sequences.get(before, 0)
        if event.key or event.origin.incremental:
            return False
        if event.op is Op.SNAPSHOT:
            return bool(snapshot and event.origin.position and sequence > snapshot.since_sequence)
        overlaps_snapshot = snapshot and (event.origin.time_ms or 0) <= snapshot.time_ms
        cannot_be_repeat = event.origin.position is not None or sequence >= self._first_sequence
        return event.op is Op.INSERT and cannot_be_repeat and not overlaps_snapshot

    def _note_snapshot(self, change: Change) -> None:
        origin, last = change.event.origin, self.snapshot
        time_ms = max(origin.time_ms or 0, last.time_ms if last else 0)
        if last and (origin.incremental or origin.position == last.position):
            self.snapshot = last._replace(time_ms=time_ms)
        else:
            self.snapshot = Moment(origin.position, time_ms, self._next_sequence - 1)
