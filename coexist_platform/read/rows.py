"""Selects, filters and sorts a table's rows at a point, without the bookkeeping columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import UsageError
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import SEQUENCE
from coexist_platform.core.point import Point
from coexist_platform.read.distant_past import rows_as_of
from coexist_platform.read.filters import Filter, Predicate, condition, key_filters
from coexist_platform.read.points import columns_at
from coexist_platform.table.stored import StoredTable

_MOST_ROWS_SORTED = 200_000
_WRITTEN_IN_SEVERAL_WAYS = ("float", "double", "decimal_text")
"""Equal values of these types can be different keys, as 0.0 and -0.0 are."""


@dataclass(frozen=True)
class Rows:
    columns: Sequence[Column]
    pieces: Iterator[pa.Table]

    def plain(self) -> Iterator[tuple[Any, ...]]:
        for piece in self.pieces:
            by_column = (plain_values(piece[c.name], c.type) for c in self.columns)
            yield from zip(*by_column, strict=True)


def select_rows(
    stored: StoredTable,
    point: Point | None,
    names: Sequence[str] | None = None,
    filters: Sequence[Filter] | None = None,
    key: Any = ...,
) -> Rows:
    """Selects rows. Only a small table is sorted by key."""
    checkpoint = stored.checkpoint()
    if point is None or not (columns := columns_at(stored, checkpoint, point, names)):
        return Rows([], iter(()))
    by_key = [] if key is ... else key_filters(stored.place, checkpoint.key_columns, key)
    conditions = [_condition(stored, checkpoint, point, f) for f in [*(filters or ()), *by_key]]
    order = [column for column in checkpoint.key_columns if not column.type.children]
    needed = dict.fromkeys([*columns, *order, *(condition.column for condition in conditions)])
    keys = record_key(conditions, checkpoint.key_columns)
    pieces = _meeting(conditions, rows_as_of(stored, point, list(needed), keys))
    most_rows = checkpoint.rows + checkpoint.sequence - point.unchanged_through
    if most_rows <= _MOST_ROWS_SORTED and (everything := list(pieces)):
        by = [(name, "ascending") for name in [column.name for column in order] or [SEQUENCE]]
        pieces = iter([pa.concat_tables(everything).sort_by(by)])
    return Rows(columns, (piece.select([column.name for column in columns]) for piece in pieces))


def _condition(stored: StoredTable, now: Checkpoint, point: Point, given: Filter) -> Predicate:
    match given:
        case (str(name), str(comparison), value):
            [column] = columns_at(stored, now, point, [name])
            return condition(stored.place, column, comparison, value)
    cause = "A filter is a column, a comparison and a value."
    raise UsageError(stored.place, cause, 'Write filters as [("status", "=", "open")].')


def record_key(conditions: Sequence[Predicate], key: Sequence[Column]) -> pa.Array | None:
    """The stored key of the only row that can meet the conditions, if they fix one."""
    fixed = {
        c.column.name: pa.repeat(c.values[0], 1)
        for c in conditions
        if c.comparison in ("=", "==") and c.values[0] is not None
        if c.column.type.kind not in _WRITTEN_IN_SEVERAL_WAYS
    }
    if not key or any(column.name not in fixed for column in key):
        return None
    return record_keys(pa.table(fixed), key).combine_chunks()


def _meeting(conditions: Sequence[Predicate], pieces: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for piece in pieces:
        for each in conditions:
            piece = piece.filter(each.is_met(piece))
        if len(piece):
            yield piece
