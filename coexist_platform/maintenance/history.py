"""Copies the journal's changes to the history, merges its small files, and expires old versions.

Each step is safe to kill. All of them run under the tidying lock, before the journal is cleaned.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import from_ms
from coexist_platform.core.tiers import worth_merging
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import matching
from coexist_platform.project.approval import APPROVALS_FILE
from coexist_platform.project.approvals_file import read_approvals, require_latest
from coexist_platform.read.distant_past import point_in_history
from coexist_platform.read.history import Stretch, empty_extent, era_at, kept_extent, unarchived
from coexist_platform.table.history import (
    ERA,
    FACTS,
    INITIAL,
    Extent,
    HistoryFile,
    damaged,
    is_delete,
)
from coexist_platform.table.stored import StoredTable

_BYTES_IN_FILE = 200 * 10**6
"""In memory, where a file is sorted. An erasure rewrites each file that has the person."""
_LARGEST_MERGE, _FILES_BEFORE_MERGE = 32 * 10**6, 16


def is_history_due(store: StoredTable, checkpoint: Checkpoint, now: datetime) -> bool:
    if not store.spec.history:
        return bool(matching(store.history.folder, "*"))
    extent = kept_extent(store)
    reached = (extent.through, extent.era) if extent else (0, 0)
    is_behind = reached != (checkpoint.sequence, len(checkpoint.eras))
    return is_behind or is_expiry_due(store, now)


def is_expiry_due(store: StoredTable, now: datetime) -> bool:
    return bool((extent := kept_extent(store)) and _expiry_ms(store, extent, now))


def update_history(store: StoredTable, checkpoint: Checkpoint, now: datetime, lease: Lease) -> None:
    history, extent = store.history, kept_extent(store)
    approved_ms = _approved_ms(store)
    if not store.spec.history:
        # The extent goes last, so that what a kill leaves is not taken for a whole history.
        lease.remove(file.path for file in history.all_files())
        lease.remove_tree(history.folder)
    if not (store.spec.history and checkpoint.sequence and checkpoint.columns):
        return
    if extent and extent.through > checkpoint.sequence:
        cause = f"It goes on past the table's last change, {checkpoint.sequence:,}."
        raise damaged(history.folder, cause)
    if extent is None:
        # Before any file, so that files without it are known to have lost it.
        history.set_extent(extent := empty_extent(store, checkpoint), lease)
    if extent.approved_ms != approved_ms:
        history.set_extent(extent := extent.but(approved_ms=approved_ms), lease)
    lease.remove(file.path for file in {*history.all_files()} - {*history.files(extent)})
    for stretch in list(unarchived(store, checkpoint, extent, checkpoint.columns)):
        _write(store, checkpoint, stretch, lease)
        initial = sum(file.is_initial for file in history.all_files())
        extent = extent.but(through=stretch.through, era=stretch.era, initial_files=initial)
        history.set_extent(extent, lease)
    _merge(store, checkpoint, extent, lease)
    if cutoff_ms := _expiry_ms(store, extent, now):
        _expire(store, checkpoint, extent, cutoff_ms, lease)


def _approved_ms(store: StoredTable) -> int:
    """Raises if the term in force is an old one, as in an old checkout. It may be shorter."""
    project, extent = store.project, store.history.extent()
    approved_ms = int(project.approvals[store.name].at.timestamp() * 1000)
    if extent and approved_ms != extent.approved_ms:
        require_latest(project, store.name)
        known = {int(one.at.timestamp() * 1000) for one in read_approvals(project.root).all}
        if approved_ms < extent.approved_ms and extent.approved_ms not in known:
            cause = f"Its history is kept under a later approval than {APPROVALS_FILE} has."
            raise CoexistError(store.place, cause, "Bring that file up to date.")
    return approved_ms


def _write(store: StoredTable, checkpoint: Checkpoint, stretch: Stretch, lease: Lease) -> None:
    history, columns, after = store.history, checkpoint.columns, stretch.after
    for part, (rows, is_last) in enumerate(_in_files(stretch.pieces, checkpoint)):
        if not stretch.is_initial:
            last = stretch.through if is_last else rows[SEQUENCE][-1].as_py()
            history.save(history.path("changes", after + 1, last), rows, columns, lease)
            after = last
        elif len(rows):
            history.save(history.path(INITIAL, stretch.era, part), rows, columns, lease)


def _in_files(
    pieces: Iterator[pa.Table], checkpoint: Checkpoint
) -> Iterator[tuple[pa.Table, bool]]:
    """The last may be empty, so that the files' ranges leave no gap."""
    held, size = [_nothing(checkpoint)], 0
    for rows in pieces:
        if size >= _BYTES_IN_FILE:
            yield pa.concat_tables(held), False
            held, size = held[:1], 0
        held.append(rows)
        size += rows.nbytes
    yield pa.concat_tables(held), True


def _merge(store: StoredTable, checkpoint: Checkpoint, extent: Extent, lease: Lease) -> None:
    """Of the newest files, so that a version is written again only a few times."""
    newest: list[HistoryFile] = []
    sizes: list[int] = []
    for file in reversed([file for file in store.history.files(extent) if not file.is_initial]):
        if sum(sizes) + (size := file.path.stat().st_size) > _LARGEST_MERGE:
            break
        newest, sizes = [file, *newest], [size, *sizes]
    if (
        len(newest) >= _FILES_BEFORE_MERGE
        and len(files := newest[next(worth_merging(sizes), 0) :]) > 1
    ):
        path = store.history.path("changes", files[0].first, files[-1].last)
        store.history.save(path, _whole(files, checkpoint), checkpoint.columns, lease)
        lease.remove(file.path for file in files)


def _whole(files: Sequence[HistoryFile], checkpoint: Checkpoint) -> pa.Table:
    pieces = (rows for file in files for rows in file.read(checkpoint.columns))
    return pa.concat_tables([_nothing(checkpoint), *pieces])


def _nothing(checkpoint: Checkpoint) -> pa.Table:
    return pa.schema([*FACTS, *stored_schema(checkpoint.columns)]).empty_table()


def _expiry_ms(store: StoredTable, extent: Extent, now: datetime) -> int | None:
    """If expiry is due, the time before which a version must have ended to be removed."""
    assert store.spec.history
    if extent.is_expiring:  # A run was killed.
        return extent.start_ms
    cutoff = now - store.spec.history.longest
    is_due = from_ms(extent.start_ms) < cutoff - store.spec.expiry_interval
    return int(cutoff.timestamp() * 1000) if is_due else None


def _expire(
    store: StoredTable, checkpoint: Checkpoint, extent: Extent, cutoff_ms: int, lease: Lease
) -> None:
    """Keeps what is needed to read the table as of the cutoff: each key's last version by then."""
    history, point = store.history, point_in_history(store, cutoff_ms)
    start = {"start": point.sequence, "width": point.width} if point else {}
    history.set_extent(extent := extent.but(**start, start_ms=cutoff_ms, is_expiring=True), lease)
    era, by_then = era_at(checkpoint, extent.start), pc.field(SEQUENCE) <= extent.start
    old = (rows.filter(by_then & (pc.field(ERA) == era)) for rows in history.read(extent, ()))
    last = (
        pa.concat_tables([FACTS.empty_table(), *old]).group_by(KEY).aggregate([(SEQUENCE, "max")])
    )
    # Oldest first, so that no delete goes before the version that it ends.
    for file in history.files(extent):
        rows = _whole([file], checkpoint)
        latest = last[f"{SEQUENCE}_max"].take(pc.index_in(rows[KEY], last[KEY].combine_chunks()))
        stands = (pc.field(SEQUENCE) == pc.field("_coexist_latest")) & ~is_delete()
        is_needed = (pc.field(ERA) >= era) & (~by_then | stands)
        kept = (
            rows.append_column("_coexist_latest", latest)
            .filter(is_needed)
            .drop_columns("_coexist_latest")
        )
        if len(kept) < len(rows):
            history.save(file.path, kept, checkpoint.columns, lease)
    history.set_extent(extent.but(is_expiring=False), lease)
