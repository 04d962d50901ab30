"""Every version of a table's rows: those in its history's files, and then those in its journal."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import only_key
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.keys import record_keys
from coexist_platform.core.masks import to_mask
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import Point
from coexist_platform.read.undo import rows_at
from coexist_platform.table.history import (
    ERA,
    FACTS,
    INITIAL,
    OP,
    RECORDED_FROM,
    SOURCE,
    TIME,
    VALID_FROM,
    WIDTH,
    Extent,
    damaged,
)
from coexist_platform.table.journal.files import IMAGES, WRITTEN, is_change, is_erased_delete
from coexist_platform.table.stored import StoredTable

_FIELDS = ["sequence", "op", "key", "erased", "source", "source_time_ms", WRITTEN, *IMAGES]


class Stretch(NamedTuple):
    """Versions that the history's files lack: an era's initial rows, or changes after `after`."""

    era: int
    is_initial: bool
    after: int
    through: int
    pieces: Iterator[pa.Table]


def kept_extent(stored: StoredTable) -> Extent | None:
    """None until the first cleaning with a history. Years are at stake, so a gap is an error."""
    if not stored.spec.history:
        return None
    # In this order, since cleaning writes the extent before files and before the horizon.
    horizon, has_files = stored.journal.horizon(), stored.history.all_files()
    extent = stored.history.extent()
    if extent.through < horizon.sequence if extent else has_files:
        cause = "The history's extent.json is missing, or is older than the journal."
        raise damaged(stored.history.folder, cause)
    return extent


def readable_extent(stored: StoredTable) -> Extent | None:
    if extent := kept_extent(stored):
        stored.require_erasures_applied(extent.erased_through)
    return extent


def empty_extent(stored: StoredTable, checkpoint: Checkpoint) -> Extent:
    """That of a history which starts where the journal does."""
    horizon = stored.journal.horizon()
    start_ms = horizon.written_ms or stored.journal.written_ms(1) or 0
    at, era = horizon.sequence, era_at(checkpoint, horizon.sequence) - 1
    return Extent(
        origin=at,
        start=at,
        start_ms=start_ms,
        width=horizon.width,
        through=at,
        era=era,
        erased_through=checkpoint.erased_through,
    )


def era_at(checkpoint: Checkpoint, sequence: int) -> int:
    return bisect_right([era.through_sequence for era in checkpoint.eras], sequence)


def all_versions(
    stored: StoredTable, through: int, columns: Sequence[Column], keys: pa.Array | None = None
) -> Iterator[pa.Table]:
    """With the columns of `FACTS`, in no order. Given `keys`, it may leave out the other rows."""
    extent, checkpoint = readable_extent(stored), stored.checkpoint()
    keys, names = None if checkpoint.eras else keys, [*FACTS.names, *(c.name for c in columns)]
    sources = [stored.history.read(extent, columns, keys)] if extent else []
    rest = unarchived(stored, checkpoint, extent or empty_extent(stored, checkpoint), columns, keys)
    for pieces in (*sources, *(stretch.pieces for stretch in rest)):
        for rows in pieces:
            is_all = (pc.max(rows[SEQUENCE]).as_py() or 0) <= through
            yield (rows if is_all else rows.filter(pc.field(SEQUENCE) <= through)).select(names)


def unarchived(
    stored: StoredTable,
    checkpoint: Checkpoint,
    extent: Extent,
    columns: Sequence[Column],
    keys: pa.Array | None = None,
) -> Iterator[Stretch]:
    """A new key starts an era with all rows anew, since the old keys have no next version."""
    ends = [*(era.through_sequence for era in checkpoint.eras), checkpoint.sequence]
    names = [*(era.key for era in checkpoint.eras), checkpoint.layout.key]
    after = extent.through
    for era in range(max(extent.era, era_at(checkpoint, extent.start)), len(ends)):
        key = list(filter(None, map(checkpoint.column, names[era])))
        needed = list(dict.fromkeys([*columns, *key]))
        if era > extent.era:
            is_first = after == extent.origin and not extent.initial_files
            began_ms = None if is_first else stored.journal.written_ms(after) or extent.start_ms
            rows = _initial(stored, after, era, began_ms, needed, key, keys) if after else iter(())
            yield Stretch(era, True, after, after, rows)
        if ends[era] > after:
            changes = _changes(stored, after, ends[era], era, needed, key, keys)
            yield Stretch(era, False, after, after := ends[era], changes)


def _initial(
    stored: StoredTable,
    sequence: int,
    era: int,
    began_ms: int | None,
    columns: Sequence[Column],
    key: Sequence[Column],
    keys: pa.Array | None,
) -> Iterator[pa.Table]:
    facts = {
        SEQUENCE: sequence,
        ERA: era,
        OP: INITIAL,
        VALID_FROM: began_ms,
        RECORDED_FROM: began_ms,
    }
    for rows in rows_at(stored, Point(instant="", sequence=sequence, width=0), columns, keys):
        known = {f.name: pa.repeat(pa.scalar(facts.get(f.name), f.type), len(rows)) for f in FACTS}
        known[KEY] = record_keys(rows, key) if key else rows[KEY]
        yield pa.table(known | {column.name: rows[column.name] for column in columns})


def _changes(
    stored: StoredTable,
    after: int,
    through: int,
    era: int,
    columns: Sequence[Column],
    key: Sequence[Column],
    keys: pa.Array | None,
) -> Iterator[pa.Table]:
    where = is_change() & ~is_erased_delete()
    where = where if keys is None else where & pc.field("key").isin(keys)
    # An image needs a column, even where a query needs none.
    read = columns or stored.checkpoint().columns[:1]
    for entries, width in stored.journal.with_widths(after, through, _FIELDS, where, read):
        is_delete, count = to_mask(entries["after"].is_null()), len(entries)
        images = pa.chunked_array([c for name in IMAGES for c in entries[name].chunks])
        rows = pa.Table.from_struct_array(images.take(np.arange(count) + count * ~is_delete))
        rows = only_key(rows, [column.name for column in key], is_delete)
        facts = {
            KEY: entries["key"],
            SEQUENCE: entries["sequence"],
            ERA: pa.repeat(pa.scalar(era, pa.int32()), count),
            OP: entries["op"],
            SOURCE: entries["source"],
            VALID_FROM: pc.coalesce(entries["source_time_ms"], entries[WRITTEN]).cast(TIME),
            RECORDED_FROM: entries[WRITTEN].cast(TIME),
            WIDTH: pa.repeat(pa.scalar(width, pa.int32()), count),
        }
        yield pa.table(facts | {column.name: rows[column.name] for column in columns})
