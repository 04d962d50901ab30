"""Reads a table as of a time that its journal no longer reaches, from its history."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import HistoryUnavailable
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import Point, from_ms, instant_time
from coexist_platform.read.history import era_at, kept_extent, readable_extent
from coexist_platform.read.undo import rows_at, without_keys
from coexist_platform.table.history import ERA, INITIAL, OP, RECORDED_FROM, WIDTH, is_delete
from coexist_platform.table.stored import StoredTable


def is_in_reach(stored: StoredTable, point: Point) -> bool:
    """The history does not say which of the source's commits a change belongs to."""
    if point.unchanged_through >= stored.journal.horizon().sequence:
        return True
    extent = kept_extent(stored)
    return bool(extent and not point.cut and point.sequence >= extent.start)


def point_in_history(stored: StoredTable, time_ms: int) -> Point | None:
    if (extent := kept_extent(stored)) is None or time_ms < extent.start_ms:
        return None
    found = extent.start, extent.start_ms, extent.width
    by_then = (pc.field(RECORDED_FROM) <= from_ms(time_ms)) & (pc.field(OP) != INITIAL)
    for rows in filter(len, (r.filter(by_then) for r in stored.history.read(extent, ()))):
        last = rows.slice(pc.index(rows[SEQUENCE], pc.max(rows[SEQUENCE])).as_py(), 1)
        found = max(
            found, (last[SEQUENCE][0].as_py(), last[RECORDED_FROM][0].value, last[WIDTH][0].as_py())
        )
    sequence, written_ms, width = found
    return (
        Point(instant=instant_time(from_ms(written_ms)), sequence=sequence, width=width)
        if sequence
        else None
    )


def rows_as_of(
    stored: StoredTable, point: Point, columns: Sequence[Column], keys: pa.Array | None = None
) -> Iterator[pa.Table]:
    """Like `rows_at`, for any point in reach."""
    is_recent = point.unchanged_through >= stored.journal.horizon().sequence
    if is_recent or not stored.spec.history:
        return rows_at(stored, point, columns, keys)
    return _from_history(stored, point, columns, keys)


def _from_history(
    stored: StoredTable, point: Point, columns: Sequence[Column], keys: pa.Array | None
) -> Iterator[pa.Table]:
    checkpoint, extent = stored.checkpoint(), readable_extent(stored)
    if not (extent and is_in_reach(stored, point)):
        cause = f"Its history no longer reaches instant {point.instant}."
        raise HistoryUnavailable(stored.place, cause, "Look in a backup of that time.")
    keys, names = None if checkpoint.eras else keys, [KEY, SEQUENCE, *(c.name for c in columns)]
    by_then = (pc.field(ERA) == era_at(checkpoint, point.sequence)) & (
        pc.field(SEQUENCE) <= point.sequence
    )
    is_initial, nothing = (
        pc.field(OP) == INITIAL,
        pa.table({KEY: pa.array([], pa.string()), SEQUENCE: pa.array([], pa.int64())}),
    )
    changes = (
        r.filter(by_then & ~is_initial).select([KEY, SEQUENCE])
        for r in stored.history.read(extent, (), keys)
    )
    last = pa.concat_tables([nothing, *changes]).group_by(KEY).aggregate([(SEQUENCE, "max")])
    lasts = np.append(np.sort(last[f"{SEQUENCE}_max"].to_numpy()), 0)

    def read(which: pc.Expression) -> Iterator[pa.Table]:
        pieces = stored.history.read(extent, columns, keys)
        return filter(len, (r.filter(by_then & which).select(names) for r in pieces))

    for rows in read(~is_initial & ~is_delete()):
        sequences = rows[SEQUENCE].to_numpy()
        yield rows.filter(lasts[lasts[:-1].searchsorted(sequences)] == sequences)
    if any(file.is_initial for file in stored.history.files(extent)):
        yield from without_keys(read(is_initial), last[KEY], None)
