"""Drops changes that a restarted connector sends a second time, and those a truncate overtook."""

from collections.abc import Iterable

from coexist_platform.core.checkpoint import Checkpoint, HighWaterMark, Moment
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.ingest.batch import Barrier, Change, Override, TruncateBarrier
from coexist_platform.ingest.history import History
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.events import Op
from coexist_platform.sources.debezium.origin import Origin, opens_a_slot
from coexist_platform.table.journal.files import Journal


def precedes(origin: Origin, truncate: Moment | None) -> bool:
    """Whether the source made this change no later than the truncate."""
    if not truncate or not truncate.position or not origin.position:
        return False
    return origin.position <= truncate.position and (origin.time_ms or 0) <= truncate.time_ms


class RedeliveryFilter:
    """Each partition has a mark. A change past it is news; the journal decides about the rest."""

    def __init__(
        self, spec: TableSpec, checkpoint: Checkpoint, journal: Journal, override: Override
    ) -> None:
        stream = checkpoint.stream(spec.source_name)
        self.marks = dict(stream.marks)
        self.truncate = stream.truncate
        self._spec = spec
        self._sequence = checkpoint.sequence
        self._history = History(journal, checkpoint, spec)
        self._override = override

    def __call__(self, changes: Iterable[Change]) -> list[Change]:
        return [change for change in changes if self._is_new(change)]

    def _is_new(self, change: Change) -> bool:
        event, partition = change.event, change.event.record.partition
        mark, origin = self.marks.get(partition), event.origin
        if change.fault:
            return not (mark and event.op is not Op.SNAPSHOT and _is_behind(origin, mark))
        if event.is_tombstone:
            return self._is_new_tombstone(partition)
        if event.op is Op.NOTHING:
            return False
        if event.op is Op.SNAPSHOT:
            is_repeat = mark is not None and self._is_snapshot_copy(change, mark)
        else:
            is_repeat = origin.position is not None and not self._advance(change, origin.position)
        if is_repeat or precedes(origin, self.truncate):
            return False
        if event.op is Op.TRUNCATE:
            if self._spec.on_truncate == "ignore":
                return False
            if self._spec.has_several_sources:
                change.fault = (
                    "A truncate cannot be applied to rows that other sources write too. Run "
                    f"`coexist resnapshot {self._spec.name} --source {self._spec.source_name}`."
                )
                return True
            raise TruncateBarrier(change.index)
        self._history.add(change)
        return True

    def _is_new_tombstone(self, partition: int) -> bool:
        mark = self.marks.pop(partition, None)
        if mark and mark.after_delete:
            self.marks[partition] = mark._replace(after_delete=False)
            return False
        # A lone tombstone has no position. If it is a repeat, it removes a row that later changes
        # put back, so with the mark gone those are applied again as well.
        return True

    def _is_snapshot_copy(self, change: Change, mark: HighWaterMark) -> bool:
        """A snapshot repairs rows, so only a copy of one that was applied before is dropped."""
        origin = change.event.origin
        if origin.incremental or change.identity is None or not _is_behind(origin, mark):
            return False
        earlier = self._history.of_key(change)
        is_known = any(e.snapshot and e.position == origin.position for e in earlier)
        return is_known or self._history.may_have_forgotten(change)

    def _advance(self, change: Change, position: str) -> bool:
        """Move the partition's mark, and say whether the change is news."""
        event, partition = change.event, change.event.record.partition
        mark, is_delete = self.marks.get(partition), event.op is Op.DELETE
        time_ms, change.fingerprint = event.origin.time_ms or 0, event.fingerprint
        if mark and (position == mark.position or _is_behind(event.origin, mark)):
            is_tie = position == mark.position
            is_repeat = self._repeats_a_tie(change, mark) if is_tie else self._is_stale(change)
            self.marks[partition] = mark._replace(
                time_ms=max(time_ms, mark.time_ms), redelivering=is_repeat, after_delete=is_delete
            )
            return not is_repeat
        if mark and position < mark.position and not opens_a_slot(position, mark.position):
            self._pass_restore(change)
        elif mark:
            time_ms = max(time_ms, mark.time_ms)
        self.marks[partition] = HighWaterMark(
            position, time_ms, self._sequence, after_delete=is_delete
        )
        return True

    def _repeats_a_tie(self, change: Change, mark: HighWaterMark) -> bool:
        if self._spec.append_only:
            # Without a key, equal rows at one position are as likely to be two rows.
            since = mark.since_sequence
            return mark.redelivering and self._history.has_copy(change, since, use_up=True)
        if not self._history.has_copy(change, mark.since_sequence):
            return False
        # A row can go from A to B, back, and to B again without its position telling.
        return mark.redelivering or all(
            latest.fingerprint == change.fingerprint or latest.step != change.event.origin.step
            for latest in self._history.of_key(change, mark.since_sequence)[-1:]
        )

    def _is_stale(self, change: Change) -> bool:
        """A late change that the table never had, to a row not changed since, is still news."""
        origin = change.event.origin
        # Asked last, since retention can remove entries while the journal is being read.
        if (
            change.identity is None
            or self._history.has_copy(change)
            or self._history.may_have_forgotten(change)
        ):
            return True
        return any(
            (later.source_time_ms or 0) >= (origin.time_ms or 0)
            if later.snapshot
            # Erasure takes the fingerprints from a row that it blanks.
            else (later.position or "", not later.fingerprint) > (origin.position or "", False)
            for later in self._history.of_key(change)
        )

    def _pass_restore(self, change: Change) -> None:
        if not self._override.passes(StopReason.RESTORED_DATABASE):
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


def _is_behind(origin: Origin, mark: HighWaterMark) -> bool:
    is_lower = origin.position is not None and origin.position < mark.position
    return is_lower and (origin.time_ms or 0) <= mark.time_ms
