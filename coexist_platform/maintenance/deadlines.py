"""Tracks deleted and erased rows that are still in files, and the deadlines for removing them."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.cron import longest_gap
from coexist_platform.core.point import from_ms, instant_moment, instant_time
from coexist_platform.io.locations import Location, open_parquet, stamp_of
from coexist_platform.project.maintenance_spec import TIME_TO_RUN
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.file_groups import DataFile, FileView, GroupId, Slice
from coexist_platform.table.hudi.log_blocks import may_hold_deletes
from coexist_platform.table.hudi.query_indexes import has_metadata_table
from coexist_platform.table.journal.files import WRITTEN, Journal, is_erased_delete
from coexist_platform.table.stored import StoredTable


@dataclass(frozen=True)
class PendingDeletes:
    rows: int
    """The number of deleted rows that are still in the journal."""
    oldest: datetime | None
    """The time of the oldest delete whose row may still be in a file."""
    gone_by: datetime | None


def pending_deletes(store: StoredTable, spec: TableSpec) -> PendingDeletes:
    """Derived from the files themselves, so there is no separate record to go stale."""
    checkpoint, view, horizon = store.checkpoint(), store.files(), store.journal.horizon()
    journaled = list(_journaled(store.journal, checkpoint.sequence))
    times = [from_ms(ms) for _, *span in journaled for ms in span]
    slices = (*view.current.values(), *view.superseded)
    times += [instant_moment(log.since) for log in _with_deletes(slices)]
    if spec.type == "copy_on_write" and horizon.sequence:
        # Its deletes leave no log, and the journal no longer tells which commits had any.
        forgotten = instant_time(from_ms(horizon.written_ms))
        ends = (slice_.superseded_by for slice_ in view.superseded)
        times += [instant_moment(end) for end in ends if end and end <= forgotten]
    due = [moment + spec.gone_within for moment in times]
    if indexed := _indexed_since(store, checkpoint):
        times, due = [*times, indexed], [*due, indexed + spec.deadline]
    rows = sum(count for count, _, _ in journaled)
    return PendingDeletes(rows, min(times, default=None), max(due, default=None))


def groups_at_deadline(store: StoredTable, view: FileView, now: datetime) -> set[GroupId]:
    """The file groups that must be compacted now to meet a deadline, whatever the budget."""
    awaited = store.ledger.erasures.files(table_name=store.name, is_awaited=True)
    latest = now + store.spec.deadline - store.spec.compact_by
    erasures = store.ledger.erasures.all() if awaited else []
    pressing = {erasure.id for erasure in erasures if erasure.receipt.deadline <= latest}
    cutoff = instant_time(now - store.spec.compact_by)
    return view.groups_with_rows_of(file.path for file in awaited if file.erasure in pressing) | {
        group
        for group, slice_ in view.current.items()
        if any(log.since <= cutoff and may_hold_deletes(log.path, log.size) for log in slice_.logs)
    }


def is_renewal_due(store: StoredTable, spec: TableSpec, now: datetime) -> bool:
    """Hudi's metadata table keeps deleted keys. Rebuilding is costly, so it waits until due."""
    since = _indexed_since(store, store.checkpoint())
    wait = spec.deadline - longest_gap(spec.cleaning.schedule) - TIME_TO_RUN
    return since is not None and now >= since + wait


def renew_metadata_table(store: StoredTable, spec: TableSpec) -> None:
    with store.locked() as writer:
        # The new statistics will still cover deleted rows that are not compacted yet.
        waiting = [
            instant_moment(log.since) for log in _with_deletes(store.files().current.values())
        ]
        since_ms = int(min(waiting).timestamp() * 1000) if waiting else None
        writer.renew_metadata_table(spec, store.checkpoint(), since_ms)


def _indexed_since(store: StoredTable, checkpoint: Checkpoint) -> datetime | None:
    since_ms = checkpoint.first_delete_ms
    return from_ms(since_ms) if since_ms and has_metadata_table(store.table.path) else None


def _with_deletes(slices: Iterable[Slice]) -> list[DataFile]:
    return [log for slice_ in slices for log in slice_.logs if may_hold_deletes(log.path, log.size)]


def _journaled(journal: Journal, committed: int) -> Iterator[tuple[int, int, int]]:
    reached = 0
    for file in journal.all_files():
        if reached < file.last <= committed:
            try:
                deletes = _deletes_in(file.path, stamp_of(file.path))
            except FileNotFoundError:  # It has just been merged.
                continue
            reached = file.last
            yield from filter(None, [deletes])


@lru_cache(maxsize=10_000)
def _deletes_in(path: Location, _stamp: Hashable) -> tuple[int, int, int] | None:
    """The count, first and last write time of deletes, apart from erasures' key-only ones."""
    entries = open_parquet(path).read(["op", "erased", WRITTEN])
    times = entries.filter((pc.field("op") == "delete") & ~is_erased_delete())[WRITTEN]
    return (len(times), pc.min(times).as_py(), pc.max(times).as_py()) if len(times) else None
