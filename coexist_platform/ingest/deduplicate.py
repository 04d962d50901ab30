"""Step 2. Drops changes that a restarted connector sends again, and those a truncate overtook.

Each partition has a high-water mark in the source's log. A change past it is not a duplicate.
For any other, the journal decides.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint, HighWaterMark, Moment
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.core.masks import Mask, Numbers, codes, grouped, ranks
from coexist_platform.ingest.batch import (
    Change,
    EndBatch,
    EndBeforeTruncate,
    Override,
    each,
    with_edits,
)
from coexist_platform.ingest.history import History
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.debezium.origin import opens_a_slot
from coexist_platform.table.journal.files import Journal


def precedes(change: Change, truncate: Moment | None) -> bool:
    """Whether the source made this change no later than the truncate."""
    if not truncate or not truncate.position or not change.position:
        return False
    return change.position <= truncate.position and (change.time_ms or 0) <= truncate.time_ms


class Deduplicator:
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

    def __call__(self, changes: ChangeBatch) -> ChangeBatch:
        is_kept = ~changes.whose_group(lambda group: group.is_tombstone)
        doubtful = each(changes, in_doubt(changes, self.marks, self.truncate))
        for change in doubtful:
            is_kept[change.number] = self._is_new(change)
        return with_edits(changes, doubtful, "fault").where(is_kept)

    def _is_new(self, change: Change) -> bool:
        mark = self.marks.get(partition := change.record.partition)
        if change.fault:
            return not (mark and change.op is not Op.SNAPSHOT and _is_behind(change, mark))
        if change.group.is_tombstone:
            return self._is_new_tombstone(partition)
        if change.op is Op.NOTHING:
            return False
        if change.op is Op.SNAPSHOT:
            is_repeat = mark is not None and self._is_snapshot_copy(change, mark)
        else:
            is_repeat = change.position is not None and not self._advance(change, change.position)
        if is_repeat or precedes(change, self.truncate):
            return False
        if change.op is Op.TRUNCATE:
            if self._spec.on_truncate == "ignore":
                return False
            if self._spec.has_several_sources:
                change.fault = (
                    "A truncate cannot be applied to rows that other sources write too. Run "
                    f"`coexist resnapshot {self._spec.name} --source {self._spec.source_name}`."
                )
                return True
            raise EndBeforeTruncate(change.index)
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
        if change.incremental or change.identity is None or not _is_behind(change, mark):
            return False
        earlier = self._history.of_key(change)
        is_known = any(e.snapshot and e.position == change.position for e in earlier)
        return is_known or self._history.may_have_forgotten(change)

    def _advance(self, change: Change, position: str) -> bool:
        """Move the partition's mark, and say whether the change is new."""
        partition = change.record.partition
        mark, is_delete = self.marks.get(partition), change.op is Op.DELETE
        time_ms = change.time_ms or 0
        if mark and (position == mark.position or _is_behind(change, mark)):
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
            latest.fingerprint == change.fingerprint or latest.step != change.step
            for latest in self._history.of_key(change, mark.since_sequence)[-1:]
        )

    def _is_stale(self, change: Change) -> bool:
        """A late change that the table never had, to a row not changed since, is still new."""
        # Asked last, since retention can remove entries while the journal is being read.
        if (
            change.identity is None
            or self._history.has_copy(change)
            or self._history.may_have_forgotten(change)
        ):
            return True
        return any(
            (later.source_time_ms or 0) >= (change.time_ms or 0)
            if later.snapshot
            # Erasure takes the fingerprints from a row that it blanks.
            else (later.position or "", not later.fingerprint) > (change.position or "", False)
            for later in self._history.of_key(change)
        )

    def _pass_restore(self, change: Change) -> None:
        if not self._override.passes(StopReason.RESTORED_DATABASE):
            table = self._spec.name
            stop = TableStopped(
                StopReason.RESTORED_DATABASE,
                change.record.address,
                "The source's log position went back while its clock went on. The database was "
                "restored or failed over, and may lack changes that the table has.",
                f"Run `coexist resnapshot {table}`, or {accept_command(table)} if none was lost.",
            )
            raise EndBatch(change.index, stop)
        self.marks.clear()
        self.truncate = None


def _is_behind(change: Change, mark: HighWaterMark) -> bool:
    is_lower = change.position is not None and change.position < mark.position
    return is_lower and (change.time_ms or 0) <= mark.time_ms


def in_doubt(
    changes: ChangeBatch, marks: Mapping[int, HighWaterMark], truncate: Moment | None
) -> Mask:
    """The changes to judge one by one.

    The others lie past everything before them, or are the tombstone of such a delete. Of each run
    of those, the last and the newest are included, since they move the mark as the whole run would.
    """
    known = [truncate and truncate.position, *(mark.position for mark in marks.values())]
    places = ranks(pa.concat_arrays([pa.array(known, pa.string()), changes["position"]]))
    mark_places, truncated_at = dict(zip(marks, places[1:], strict=False)), places[0]
    places, times = places[len(known) :], changes.numbers("time_ms")
    is_snapshot, is_tombstone = (
        changes.are(Op.SNAPSHOT),
        changes.whose_group(lambda g: g.is_tombstone),
    )
    is_live = changes.has("fingerprint")
    is_live_delete, prints = is_live & changes.are(Op.DELETE), codes(changes["fingerprint"])
    has_twin = np.bincount(prints)[prints] > 1

    doubts = changes.has("fault") | changes.are(Op.NOTHING, Op.TRUNCATE)
    doubts |= (places > 0) & (places <= truncated_at)
    partitions = grouped(numbers := changes.numbers("partition"))
    for its in partitions:
        mark, marked_at = marks.get(numbers[its[0]]), mark_places.get(numbers[its[0]], 0)
        place, time_ms, live = places[its], times[its], is_live[its]
        highest = _highest_before(place * live, marked_at)
        newest = _highest_before(time_ms * live, mark.time_ms if mark else 0)
        is_tied = (place == marked_at) | ((place == highest) & has_twin[its])
        doubts[its] |= live & ((place < highest) | is_tied)
        doubts[its] |= is_snapshot[its] & (place > 0) & (place < highest) & (time_ms <= newest)
        doubts[its] |= is_tombstone[its] & ~np.append(False, is_live_delete[its][:-1])

    if doubts.any():  # They are judged against the batch's earlier changes to their keys.
        keys = np.where(changes.has("identity"), codes(changes["identity"]), -1 - prints)
        doubts |= np.isin(keys, keys[doubts & (is_live | is_snapshot)])
    for its in partitions:
        movers, runs = its[is_live[its]], doubts[its].cumsum()[is_live[its]]
        ends_run = np.diff(runs, append=-1) != 0
        for in_order in (movers, movers[np.lexsort((times[movers], runs))]):
            doubts[in_order[ends_run]] = True
        doubts[its] |= is_tombstone[its] & np.append(False, doubts[its][:-1])
    return doubts


def _highest_before(values: Numbers, start: int) -> Numbers:
    return np.maximum.accumulate(np.append(start, values[:-1]))
