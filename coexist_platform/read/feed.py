"""The change feed: the changes between two points, read from the journal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import HistoryUnavailable
from coexist_platform.core.keys import record_keys, whole_keys
from coexist_platform.core.names import KEY
from coexist_platform.core.point import Point
from coexist_platform.read.undo import rows_at
from coexist_platform.table.journal.files import IMAGES, image, is_change
from coexist_platform.table.stored import StoredTable

_ROW_NUMBER = Column(name="_row", type=STRING, source_name="")
_PROVENANCE = ("source", "transaction", "source_time_ms")
_FACTS = {
    "source": STRING,
    "transaction": STRING,
    "source_time": ColumnType("timestamp"),
    "sequence": ColumnType("long"),
    "snapshot": ColumnType("boolean"),
    "erased": ColumnType("boolean"),
}


@dataclass(frozen=True)
class FeedShape:
    """The fields of each change in the feed."""

    key: Sequence[Column]
    """Empty for an append-only table, whose rows are identified by row number."""
    columns: Sequence[Column]
    has_before: bool

    @property
    def fields(self) -> dict[str, ColumnType]:
        images = dict.fromkeys(IMAGES if self.has_before else ["after"], _struct(self.columns))
        return {"op": STRING, "key": _struct(self.key or [_ROW_NUMBER]), **images, **_FACTS}

    @property
    def needed(self) -> list[Column]:
        return list(dict.fromkeys([*self.columns, *self.key]))

    def schema(self, type_of: Callable[[ColumnType], pa.DataType] = stored_type) -> pa.Schema:
        """An image's fields have the types that the table's own columns have."""

        def arrow(type_: ColumnType) -> pa.DataType:
            fields = [(name, type_of(child)) for name, child in type_.children]
            return pa.struct(fields) if type_.kind == "struct" else type_of(type_)

        return pa.schema([(name, arrow(type_)) for name, type_ in self.fields.items()])


def _struct(columns: Sequence[Column]) -> ColumnType:
    return ColumnType("struct", children=tuple((column.name, column.type) for column in columns))


def snapshot_changes(stored: StoredTable, point: Point, shape: FeedShape) -> Iterator[pa.Table]:
    """Every row at that point, as an insert."""
    source = next(iter(stored.checkpoint().streams), None)
    for rows in filter(len, rows_at(stored, point, shape.needed)):
        count = len(rows)
        after = image(rows.select([c.name for c in shape.needed]), pa.repeat(False, count))
        entries = {"sequence": pa.repeat(point.sequence, count), "op": pa.repeat("insert", count)}
        entries |= {"key": rows[KEY], "before": pa.nulls(count, after.type), "after": after}
        entries |= {name: pa.nulls(count) for name in _PROVENANCE}
        entries |= {"source": pa.repeat(source, count), "erased": pa.repeat(False, count)}
        yield _shaped(pa.table(entries), shape, is_snapshot=True)


def every_change(
    stored: StoredTable, since: Point, until: Point, shape: FeedShape
) -> Iterator[pa.Table]:
    for entries in _entries(stored, since, until, shape):
        yield _shaped(entries, shape)


def latest_changes(
    stored: StoredTable, since: Point, until: Point, shape: FeedShape
) -> Iterator[pa.Table]:
    """The last change to each key. Only keys are held in memory; rows come in a second pass.

    A row inserted and deleted in the range is still a delete: an unconfirmed read may have had it.
    """
    is_rekeyed = _is_rekeyed(stored.checkpoint(), since)
    if is_rekeyed:
        lines = _entries(stored, since, until, shape)
    else:
        names = ["sequence", "op", "key"]
        lines = stored.journal.between(since.sequence, until.sequence, names, is_change())
    if not (listed := [entries.select(["key", "op"]) for entries in lines]):
        return
    latest = _latest(pa.concat_tables(listed))
    if is_rekeyed:
        _require_sound_keys(stored, until, shape, latest)
    numbers, start = latest["number"].to_numpy(), 0
    for entries in _entries(stored, since, until, shape):
        first, last = numbers.searchsorted([start, start + len(entries)])
        if first < last:
            chosen = entries.take(numbers[first:last] - start)
            yield _shaped(_with(chosen, op=latest["op"][first:last]), shape)
        start += len(entries)


def _latest(lines: pa.Table) -> pa.Table:
    """For each key: the position of its last entry, and the net operation."""
    numbered = lines.append_column("n", pa.array(np.arange(len(lines))))
    ends = numbered.group_by("key").aggregate([("n", "min"), ("n", "max")]).sort_by("n_max")
    first, last = (lines["op"].take(ends[end]) for end in ("n_min", "n_max"))
    written = pc.if_else(pc.equal(first, "insert"), "insert", "update")
    op = pc.if_else(pc.equal(last, "delete"), "delete", written)
    return pa.table({"key": ends["key"], "number": ends["n_max"], "op": op})


def _entries(
    stored: StoredTable, since: Point, until: Point, shape: FeedShape
) -> Iterator[pa.Table]:
    names = ["sequence", "op", "key", "erased", *IMAGES, *_PROVENANCE]
    pieces = stored.journal.between(
        since.sequence, until.sequence, names, is_change(), shape.needed
    )
    if shape.key and _is_rekeyed(stored.checkpoint(), since):
        return (_under_key(entries, shape.key, stored.place) for entries in pieces)
    return pieces


def _is_rekeyed(checkpoint: Checkpoint, since: Point) -> bool:
    return any(era.through_sequence > since.sequence for era in checkpoint.eras)


def _under_key(entries: pa.Table, key: Sequence[Column], place: str) -> pa.Table:
    """Rekeys entries from before a rebuild. An update to the key becomes a delete and an insert."""
    old, new = (record_keys(pa.Table.from_struct_array(entries[n]), key) for n in IMAGES)
    erased = pa.Table.from_struct_array(entries["before"]).filter(entries["erased"])
    if whole_keys(erased, key).null_count:
        cause = "It was rebuilt under a new key, which an erased row no longer has."
        raise HistoryUnavailable(place, cause, "Start again from a snapshot with `resync`.")
    moves = pc.and_(pc.equal(entries["op"], "update"), pc.fill_null(pc.not_equal(old, new), True))
    nothing = pa.nulls(len(entries), entries["after"].type)
    deletes = _with(entries, op=pa.repeat("delete", len(entries)), key=old, after=nothing)
    inserts = _with(entries, op=pa.repeat("insert", len(entries)), key=new, before=nothing)
    others = _with(entries, key=pc.coalesce(new, old)).filter(pc.invert(moves))
    parts = [deletes.filter(moves), inserts.filter(moves), others]
    return pa.concat_tables(parts).sort_by("sequence")


def _require_sound_keys(
    stored: StoredTable, until: Point, shape: FeedShape, latest: pa.Table
) -> None:
    """Raises if rows from before a rebuild lack the current key, or share it with a live row."""
    deleted = latest.filter(pc.field("op") == "delete")["key"]
    if (
        not shape.key
        or latest["key"].null_count
        or any(
            pc.any(pc.is_in(record_keys(rows, shape.key), deleted)).as_py()
            for rows in (rows_at(stored, until, shape.key) if len(deleted) else ())
        )
    ):
        cause = "It was rebuilt under a key that does not tell its earlier rows apart."
        remedy = "Read every change with its images, or start again from a snapshot with `resync`."
        raise HistoryUnavailable(stored.place, cause, remedy)


def _shaped(entries: pa.Table, shape: FeedShape, *, is_snapshot: bool = False) -> pa.Table:
    rows = {name: pa.Table.from_struct_array(entries[name]) for name in IMAGES}
    is_delete, is_erased = entries["after"].is_null(), pc.fill_null(entries["erased"], False)
    key = {c.name: pc.if_else(is_delete, *(rows[n][c.name] for n in IMAGES)) for c in shape.key}
    fields = {name: entries[name] for name in entries.column_names} | {
        "key": image(
            pa.table(key or {_ROW_NUMBER.name: entries["key"]}), pa.repeat(False, len(entries))
        ),
        "source_time": entries["source_time_ms"].cast(pa.timestamp("ms", "UTC")),
        "snapshot": pa.repeat(is_snapshot, len(entries)),
        "erased": is_erased,
    }
    for name in IMAGES:
        chosen = rows[name].select([column.name for column in shape.columns])
        is_absent = pc.or_(entries[name].is_null(), pc.and_(is_erased, is_delete))
        fields[name] = image(chosen, is_absent)
    schema = shape.schema()
    return pa.table({name: fields[name] for name in schema.names}).cast(schema)


def _with(entries: pa.Table, **fields: pa.Array | pa.ChunkedArray) -> pa.Table:
    return pa.table({name: fields.get(name, entries[name]) for name in entries.column_names})
