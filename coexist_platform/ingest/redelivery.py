"""Drops changes that a restarted connector sends a second time, and those a truncate overtook."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import pyarrow.compute as pc

from coexist_platform.debezium.events import Event, Op
from coexist_platform.debezium.origin import Origin, opens_a_slot
from coexist_platform.ingest.batch import Barrier, Change, Permit, TruncateBarrier
from coexist_platform.journal.files import Journal
from coexist_platform.model.checkpoint import Checkpoint, Mark, Moment
from coexist_platform.model.errors import StopReason, TableStopped, accept_command
from coexist_platform.model.table_spec import TableSpec


def fingerprint(event: Event) -> int:
    rows = [row and row.values for row in (event.key, event.before, event.after)]
    digest = hashlib.blake2b(
        ascii((event.op.value, event.origin.step, rows)).encode(), digest_size=8
    )
    return int.from_bytes(digest.digest(), "big", signed=True)


def precedes(origin: Origin, truncate: Moment | None) -> bool:
    """Whether the source made this change no later than the truncate."""
    if not truncate or not truncate.position or not origin.position:
        return False
    return origin.position <= truncate.position and (origin.time_ms or 0) <= truncate.time_ms


class _Ties:
    """The changes already applied at one position."""

    def __init__(self) -> None:
        self.seen: Counter[int | None] = Counter()
        self.latest: dict[str | None, tuple[str, int | None]] = {}

    def add(self, key: str | None, step: str, fingerprint: int | None) -> None:
        self.seen[fingerprint] += 1
        self.latest[key] = step, fingerprint

    def holds(self, change: Change, *, redelivering: bool, keyed: bool) -> bool:
        if not self.seen[change.fingerprint]:
            return False
        if not keyed:
            # Without a key, equal rows at one position are as likely to be two rows.
            self.seen[change.fingerprint] -= redelivering
            return redelivering
        # A row can go from A to B, back, and to B again without its position telling.
        step, latest = self.latest.get(change.key, (None, None))
        return redelivering or latest == change.fingerprint or step != change.event.origin.step


class RedeliveryFilter:
    def __init__(
        self, spec: TableSpec, checkpoint: Checkpoint, journal: Journal, permit: Permit
    ) -> None:
        stream = checkpoint.stream(spec.source_name)
        self.marks = dict(stream.marks)
        self.truncate = stream.truncate
        self._spec = spec
        self._checkpoint = checkpoint
        self._journal = journal
        self._permit = permit
        self._ties: dict[int, _Ties] = {}
        self._snapshot_keys: dict[str, set[str | None]] = {}
        self._snapshots_read: set[str] = set()

    def __call__(self, changes: Iterable[Change]) -> list[Change]:
        return [change for change in changes if self._is_news(change)]

    def _is_news(self, change: Change) -> bool:
        event, partition = change.event, change.event.record.partition
        mark, origin = self.marks.get(partition), event.origin
        if event.is_tombstone and not change.fault:
            return self._tombstone_is_news(partition)
        if change.fault:
            return not (mark and event.op is not Op.SNAPSHOT and _is_behind(origin, mark))
        if event.op is Op.NOTHING:
            return False
        advance = self._advance_snapshot if event.op is Op.SNAPSHOT else self._advance
        if origin.position and not advance(change, origin.position):
            return False
        if precedes(origin, self.truncate):
            return False
        if event.op is Op.TRUNCATE:
            if self._spec.on_truncate == "ignore":
                return False
            raise TruncateBarrier(change.index)
        return True

    def _tombstone_is_news(self, partition: int) -> bool:
        mark = self.marks.pop(partition, None)
        if mark and mark.after_delete:
            self.marks[partition] = mark._replace(after_delete=False)
            return False
        # A lone tombstone has no position. If it is a repeat, it removes a row that later changes
        # put back, so with the mark gone those are applied again as well.
        return True

    def _advance_snapshot(self, change: Change, position: str) -> bool:
        """A snapshot repairs rows, so only a copy of one that was applied before is dropped."""
        origin, mark = change.event.origin, self.marks.get(change.event.record.partition)
        keys = self._snapshot_keys.setdefault(position, set())
        if mark and not origin.incremental and _is_behind(origin, mark):
            if position not in self._snapshots_read:
                self._snapshots_read.add(position)
                its_rows = pc.field("snapshot") & (pc.field("position") == position)
                keys.update(self._journal.entries(self._checkpoint, its_rows)["key"].to_pylist())
            if change.key is not None and change.key in keys:
                return False
        keys.add(change.key)
        return True

    def _advance(self, change: Change, position: str) -> bool:
        event, partition = change.event, change.event.record.partition
        mark, is_delete = self.marks.get(partition), event.op is Op.DELETE
        change.fingerprint = fingerprint(event)
        if mark and self._is_repeat(change, mark):
            self.marks[partition] = mark._replace(redelivering=True, after_delete=is_delete)
            return False
        time_ms = max(event.origin.time_ms or 0, mark.time_ms if mark else 0)
        if mark and position < mark.position and not opens_a_slot(position, mark.position):
            self._pass_restore(change)
            time_ms = event.origin.time_ms or 0
        if mark and position == mark.position:
            since = mark.since_sequence
        else:
            since, self._ties[partition] = self._checkpoint.sequence, _Ties()
        self.marks[partition] = Mark(position, time_ms, since, after_delete=is_delete)
        self._ties[partition].add(change.key, event.origin.step, change.fingerprint)
        return True

    def _is_repeat(self, change: Change, mark: Mark) -> bool:
        if change.event.origin.position != mark.position:
            return _is_behind(change.event.origin, mark)
        partition = change.event.record.partition
        if partition not in self._ties:
            self._ties[partition] = self._journaled_ties(partition, mark)
        keyed = not self._spec.append_only
        return self._ties[partition].holds(change, redelivering=mark.redelivering, keyed=keyed)

    def _journaled_ties(self, partition: int, mark: Mark) -> _Ties:
        here = (pc.field("partition") == partition) & (pc.field("position") == mark.position)
        live = here & ~pc.field("snapshot")
        entries = self._journal.entries(self._checkpoint, live, mark.since_sequence)
        ties = _Ties()
        for entry in entries.select(["key", "step", "fingerprint"]).to_pylist():
            ties.add(**entry)
        return ties

    def _pass_restore(self, change: Change) -> None:
        if not self._permit.passes(StopReason.RESTORED_DATABASE):
            table = self._spec.name
            stop = TableStopped(
                StopReason.RESTORED_DATABASE,
                change.event.record.address,
                "The source's log position went back while its clock went on. The database was "
                "restored or failed over, and may lack changes that the table has.",
                f"Run `coexist resnapshot {table}`, or {accept_command(table)} if none was lost.",
            )
            raise Barrier(change.index, stop)
        self.marks.clear()
        self.truncate = None


def _is_behind(origin: Origin, mark: Mark) -> bool:
    is_lower = origin.position is not None and origin.position < mark.position
    return is_lower and (origin.time_ms or 0) <= mark.time_ms
