"""Notices the rows that a source deleted between two snapshots.

A connector that restarts before it has saved its offsets takes its snapshot again, and tells of no
change in between. The rows are only counted here: a snapshot that somebody has filtered looks the
same, so it takes a reconciliation or a resnapshot to remove them.
"""

import numpy as np
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import FullSnapshot, Moment, Stream
from coexist_platform.core.masks import to_mask
from coexist_platform.ingest.routing import has_several_servers
from coexist_platform.ingest.sweep import not_resent
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.stored import StoredTable, Write


def last_full_snapshot(
    spec: TableSpec, stream: Stream, changes: ChangeBatch, sequence: int
) -> FullSnapshot | None:
    """`stream` and `sequence` are as they were before these changes."""
    if spec.append_only or spec.source.root or has_several_servers(stream):
        return None
    last = stream.full_snapshot
    if not (changes.are(Op.SNAPSHOT).any() or (last and not last.has_ended)):
        return last
    if not last and stream.snapshot:  # Format 1 noted only this.
        last = FullSnapshot(start=stream.snapshot)
    times = changes.numbers("time_ms")
    is_placed = changes.has("position") & changes.has("time_ms")
    is_full = is_placed & changes.are(Op.SNAPSHOT) & ~to_mask(changes["incremental"])
    if is_full.any():
        newest = int(np.argmax(times * is_full))
        position = changes["position"][newest].as_py()
        is_its = is_full & to_mask(pc.equal(changes["position"], position))
        if not last or (position != last.start.position and times[newest] >= last.start.time_ms):
            start = Moment(position, int(times[is_its].min()), sequence)
            last = FullSnapshot(start=start, rows_left_out=stream.rows_left_out)
            is_repeated = stream.records_read or is_placed[: np.argmax(is_its)].any()
        else:
            # A late row of either snapshot changes the count.
            is_repeated = position != last.start.position or last.rows_left_out
        if (is_repeated or (is_full & ~is_its).any()) and stream.backfill != "asked":
            last = last.but(is_repeated=True)
    if last and not last.has_ended:
        is_later = is_placed & (times >= last.start.time_ms)
        last = last.but(has_ended=bool((is_later & ~to_mask(changes["is_mid_snapshot"])).any()))
    return last


def count_rows_left_out(store: StoredTable) -> None:
    """For a table that has caught up. One that is counted in error only costs a comparison."""
    with store.locked() as writer:
        stream = (checkpoint := store.checkpoint()).stream(store.spec.source_name)
        if not (stream.full_snapshot and stream.has_rows_to_count):
            return
        position, time_ms, since = stream.full_snapshot.start
        is_current = (pc.field("position") == position) | (pc.field("source_time_ms") >= time_ms)
        since = max(since, store.journal.horizon().sequence)
        is_left_out = not_resent(store, checkpoint, since, is_current)
        rows = sum(int(to_mask(is_left_out(piece)).sum()) for piece in store.scan(checkpoint))
        counted = checkpoint.with_stream(store.spec.source_name, stream.with_rows_left_out(rows))
        store.commit(writer, Write.progress_only(counted))


def forget_rows_left_out(store: StoredTable, counted: FullSnapshot | None) -> None:
    """Unless they have been counted anew since then."""
    with store.locked() as writer:
        stream = (checkpoint := store.checkpoint()).stream(source := store.spec.source_name)
        if stream.rows_left_out and stream.full_snapshot == counted:
            settled = checkpoint.with_stream(source, stream.with_rows_left_out(0))
            store.commit(writer, Write.progress_only(settled))
