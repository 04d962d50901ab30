"""Rows that arrive whole a second time, as in a new snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import values_differ
from coexist_platform.core.checkpoint import Column, Moment, Stream
from coexist_platform.core.keys import have_null_parts
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, differ, to_mask
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.journal.files import IMAGES


def overlap_a_snapshot(changes: ChangeBatch, last: Moment | None) -> Mask:
    """The changes that a snapshot before them may already have shown."""
    times, is_snapshot = changes.numbers("time_ms"), changes.are(Op.SNAPSHOT)
    taken = np.maximum.accumulate(np.where(is_snapshot, times, last.time_ms if last else -1))
    return times <= taken


@dataclass(frozen=True)
class Snapshots:
    """As of each change of a batch, the source's latest snapshot."""

    latest: Moment | None
    exists: Mask
    times_ms: Numbers
    since_sequences: Numbers

    @classmethod
    def of(cls, changes: ChangeBatch, sequences: Numbers, last: Moment | None) -> "Snapshots":
        """`sequences` has the table's last sequence before each change."""
        # A record whose position is damaged does not tell which snapshot it belongs to.
        is_snapshot = changes.are(Op.SNAPSHOT) & (changes.has("position") | ~changes.has("fault"))
        exists = np.logical_or.accumulate(is_snapshot) | bool(last)
        # An incremental snapshot's position moves, so it goes on with the one before it.
        may_start = np.flatnonzero(
            is_snapshot & (~to_mask(changes["incremental"]) | ~np.append(bool(last), exists[:-1]))
        )
        positions = pa.concat_arrays(
            [
                pa.array([last.position if last else ""], pa.string()),
                changes["position"].take(may_start),
            ]
        )
        starts = may_start[differ(positions[1:], positions[:-1])]
        since = np.full(len(changes), last.since_sequence if last else 0)
        since[starts] = sequences[starts]
        times = np.maximum(changes.numbers("time_ms") * is_snapshot, last.time_ms if last else 0)
        times, since = np.maximum.accumulate(times), np.maximum.accumulate(since)
        if is_snapshot.any():
            last = Moment(positions[-1].as_py(), int(times[-1]), int(since[-1]))
        return cls(last, exists, times, since)

    def may_repeat_rows(self, changes: ChangeBatch, before: Stream) -> bool:
        """In a table without a key, where a row that is sent again is stored again."""
        if not self.latest or len(before.physical_tables) > 1:
            return False
        # A resnapshot removes the rows before its own snapshot.
        is_new = self.latest.since_sequence > (before.snapshot or Moment(None, 0)).since_sequence
        # Debezium stops streaming a moment before it reads, and then goes on from there.
        is_earlier = to_mask(
            pc.less(changes["position"], pa.scalar(self.latest.position, pa.string()))
        )
        is_earlier &= self.exists & (changes.numbers("time_ms") <= self.times_ms)
        is_unasked = is_new and before.backfill != "asked"
        return is_unasked or bool((is_earlier & changes.are(Op.INSERT)).any())

    def second_rows(self, changes: ChangeBatch, replaced: Numbers, committed: int) -> Mask:
        """With no Kafka key to compare, a wrong `key` shows as one row arriving twice.

        `replaced` has the sequence of the row that each change overwrites with other values.
        """
        is_placed = changes.has("position")
        is_twice_in_snapshot = (
            changes.are(Op.SNAPSHOT) & is_placed & (replaced > self.since_sequences)
        )
        overlaps_snapshot = self.exists & (changes.numbers("time_ms") <= self.times_ms)
        is_inserted_twice = (
            changes.are(Op.INSERT) & (is_placed | (replaced > committed)) & ~overlaps_snapshot
        )
        # A unique index lets any number of rows share a key that has a null in it.
        is_keyless = ~changes.carry("key") | have_null_parts(changes["identity"])
        is_keyless &= ~to_mask(changes["incremental"])
        is_twice: Mask = (replaced != NO_ROW) & (is_twice_in_snapshot | is_inserted_twice)
        return is_twice & is_keyless


def resent(
    changes: ChangeBatch, entries: pa.Table, rows: pa.Table, columns: Sequence[Column]
) -> tuple[Mask, Mask]:
    """The entries that insert a row which exists, and those of them that change no value."""
    is_whole = changes.are(Op.SNAPSHOT, Op.INSERT)[entries["change"].to_numpy()]
    is_resent = is_whole & to_mask(pc.equal(entries["op"], "update"))
    is_same, pairs = is_resent.copy(), entries.filter(is_resent)
    for column in columns if len(pairs) else ():
        before, after = (rows[column.name].take(pairs[image]) for image in IMAGES)
        is_same[is_resent] &= ~values_differ(before, after, column.type)
    return is_resent, is_same
