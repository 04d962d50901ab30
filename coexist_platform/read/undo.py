"""Time travel: undoes journal entries on the current rows, so no old Hudi file is needed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import Point, SourceCommit
from coexist_platform.table.journal.files import Journal, is_change, is_erased_delete
from coexist_platform.table.stored import StoredTable

_TO_JUDGE = ("sequence", "op", "key", "position", "transaction")
_MOST_ROWS_HELD = 500_000


@dataclass(frozen=True)
class _Stretch:
    """A range of changes that were journaled under the same key columns."""

    after: int
    through: int
    key: Sequence[Column] | None
    """The columns that identify its rows. None if the journaled keys match the stored keys."""


def rows_at(
    stored: StoredTable, point: Point, columns: Sequence[Column], keys: pa.Array | None = None
) -> Iterator[pa.Table]:
    """Streams the rows at that point, with these columns, a key and a sequence number.

    Given `keys`, it may leave out the rows that have other keys.
    """
    before = stored.checkpoint()
    old_keys = [column for stretch in _stretches(before, point) for column in stretch.key or ()]
    needed = tuple(dict.fromkeys([*columns, *old_keys]))
    if keys is None or old_keys:
        pieces = stored.table.scan(needed)
    else:
        pieces = iter(stored.table.find(keys, needed))
    # Whatever was committed while the table was being opened is undone with the rest.
    after = stored.checkpoint()
    if after.eras != before.eras:
        return rows_at(stored, point, columns)
    is_later = pc.field("sequence") > point.sequence
    where = is_change() & ((is_later | is_from(point.cut.commit)) if point.cut else is_later)
    for stretch in _stretches(after, point):
        pieces = _undone(pieces, stored.journal, stretch, where, needed)
    return pieces


def is_from(commit: SourceCommit) -> pc.Expression:
    """Journal entries of this source commit or a later one."""
    is_it = pc.coalesce(pc.field("transaction") == commit.transaction, False)
    return is_it | pc.coalesce(pc.field("position") >= commit.position, False)


def _stretches(checkpoint: Checkpoint, point: Point) -> Iterator[_Stretch]:
    """Newest first."""
    stretch = _Stretch(point.unchanged_through, checkpoint.sequence, None)
    key = checkpoint.key_columns
    for era in reversed(checkpoint.eras):
        if era.through_sequence <= point.unchanged_through:
            break
        yield _Stretch(era.through_sequence, stretch.through, stretch.key)
        # Rows from a period without a key are identified by the key that was adopted next.
        key = [column for column in checkpoint.columns if column.name in era.key] or key
        stretch = _Stretch(point.unchanged_through, era.through_sequence, key)
    yield stretch


def _undone(
    pieces: Iterable[pa.Table],
    journal: Journal,
    stretch: _Stretch,
    where: pc.Expression,
    columns: Sequence[Column],
) -> Iterator[pa.Table]:
    def images(name: str, sequences: pa.ChunkedArray) -> Iterator[pa.Table]:
        wanted = np.sort(sequences.to_numpy())
        fields, has_row = ["sequence", "op", "erased", "key", name], ~is_erased_delete()
        for entries in journal.between(stretch.after, stretch.through, fields, has_row, columns):
            here = entries["sequence"].to_numpy()
            near = wanted[wanted.searchsorted(here[0]) : wanted.searchsorted(here[-1], "right")]
            entries = entries.filter(np.isin(here, near)).filter(pc.field(name).is_valid())
            rows = pa.Table.from_struct_array(entries[name]) if len(entries) else None
            if rows:
                yield rows.add_column(0, KEY, entries["key"]).add_column(
                    1, SEQUENCE, entries["sequence"]
                )

    judged = journal.between(stretch.after, stretch.through, _TO_JUDGE, where)
    if not (changes := [entries.select(["sequence", "key"]) for entries in judged]):
        yield from pieces
        return
    touched = (
        pa.concat_tables(changes)
        .group_by("key")
        .aggregate([("sequence", "min"), ("sequence", "max")])
    )
    if stretch.key is None:
        gone = touched["key"]
    else:
        left = [record_keys(rows, stretch.key) for rows in images("after", touched["sequence_max"])]
        gone = pa.chunked_array([chunk for keys in left for chunk in keys.chunks], pa.string())
    yield from without_keys(pieces, gone, stretch.key)
    yield from images("before", touched["sequence_min"])


def without_keys(
    pieces: Iterable[pa.Table], gone: pa.ChunkedArray, key: Sequence[Column] | None
) -> Iterator[pa.Table]:
    """Drops the keys in `gone`. Batches pieces first, since each `is_in` rehashes those keys."""
    held: list[pa.Table] = []

    def kept() -> pa.Table:
        rows = pa.concat_tables(held)
        held.clear()
        return rows.filter(pc.invert(pc.is_in(record_keys(rows, key) if key else rows[KEY], gone)))

    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) >= min(len(gone), _MOST_ROWS_HELD):
            yield kept()
    if held:
        yield kept()
