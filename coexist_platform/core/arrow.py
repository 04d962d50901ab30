"""Column types in Arrow: as stored, as handed to readers, and as plain Python values."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.masks import Mask, differ
from coexist_platform.core.values import converter

_PLAIN = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "decimal_text": pa.string(),
    "binary": pa.binary(),
    "date": pa.int32(),
}
_INSTANT = pa.timestamp("us", "UTC")
# hudi-rs 0.5 cannot open a table with a local timestamp, nor merge a nested timestamp.
_STORED = _PLAIN | {"date": pa.date32(), "timestamp": _INSTANT, "timestamp_ntz": _INSTANT}
_STORED_NESTED = _PLAIN | {"date": pa.date32()}
_PUBLIC = _STORED | {
    "timestamp_ntz": pa.timestamp("us"),
    "timestamp_ns": pa.timestamp("ns"),
    # Arrow's time of day holds neither PostgreSQL's 24:00 nor MySQL's 838 hours.
    "time": pa.duration("us"),
    "time_ns": pa.duration("ns"),
    "duration": pa.duration("us"),
    "duration_ns": pa.duration("ns"),
}
SQL_KINDS = {
    pa.bool_(): "boolean",
    **dict.fromkeys((pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16()), "int"),
    **dict.fromkeys((pa.int64(), pa.uint32()), "long"),
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    pa.time64("us"): "time",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "timestamp_ntz",
    pa.timestamp("ns"): "timestamp_ns",
}
"""The kind of column for each scalar type that DuckDB gives."""


def stored_type(type_: ColumnType) -> pa.DataType:
    return _arrow_type(type_, _STORED_NESTED if type_.children else _STORED)


def public_type(type_: ColumnType) -> pa.DataType:
    return _arrow_type(type_, _PUBLIC)


def plain_type(type_: ColumnType) -> pa.DataType:
    """With dates and times as integers."""
    return _arrow_type(type_, _PLAIN)


def sql_type(type_: ColumnType) -> pa.DataType:
    """DuckDB's intervals have no nanoseconds, so those stay whole numbers."""
    return pa.int64() if type_.kind in ("time_ns", "duration_ns") else public_type(type_)


def _arrow_type(type_: ColumnType, scalars: Mapping[str, pa.DataType]) -> pa.DataType:
    match type_.kind:
        case "decimal":
            return pa.decimal128(type_.precision, type_.scale)
        case "array":
            return pa.list_(_arrow_type(type_.element, scalars))
        case "map":
            return pa.map_(pa.string(), _arrow_type(type_.element, scalars))
        case "struct":
            return pa.struct([(name, _arrow_type(t, scalars)) for name, t in type_.children])
    return scalars.get(type_.kind, pa.int64())


def stored_schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(column.name, stored_type(column.type)) for column in columns])


def plain_values(array: pa.ChunkedArray, type_: ColumnType) -> list[Any]:
    """Python values, with dates and times as integers."""
    values: list[Any] = array.cast(plain_type(type_)).to_pylist()
    return values


def only_key(rows: pa.Table, key: Collection[str], where: Mask) -> pa.Table:
    """In those rows, every other column becomes null."""
    kept = pa.array(np.arange(len(rows)), mask=where)
    columns = [rows[n] if n in key else rows[n].take(kept) for n in rows.column_names]
    return pa.Table.from_arrays(columns, schema=rows.schema)


def conform(rows: pa.Table, old: Sequence[Column], new: Sequence[Column]) -> pa.Table:
    """Bring rows to a later schema. Columns in neither, such as bookkeeping, pass through."""
    old_types = {column.name: column.type for column in old}
    arrays = {name: rows[name] for name in rows.column_names if name not in old_types}
    for column in new:
        if column.name not in old_types:
            arrays[column.name] = pa.nulls(len(rows), stored_type(column.type))
        elif old_types[column.name] == column.type:
            arrays[column.name] = rows[column.name]
        else:
            arrays[column.name] = _retype(rows[column.name], old_types[column.name], column)
    return pa.table(arrays)


def _retype(array: pa.ChunkedArray, old: ColumnType, column: Column) -> pa.Array:
    if array.null_count == len(array):
        return pa.nulls(len(array), stored_type(column.type))
    convert = converter(old, column.type)
    if convert is None:
        raise BadRecord(f"`{column.name}` is stored as {old}, which cannot become {column.type}")
    try:
        values = [None if value is None else convert(value) for value in plain_values(array, old)]
    except BadRecord as error:
        raise BadRecord(f"a stored value of `{column.name}` {error}") from None
    return pa.array(values, stored_type(column.type))


def values_differ(first: pa.ChunkedArray, second: pa.ChunkedArray, type_: ColumnType) -> Mask:
    """NaN equals NaN, and the two zeros differ."""
    if type_.children:
        pairs = zip(plain_values(first, type_), plain_values(second, type_), strict=True)
        return np.array([repr(one) != repr(other) for one, other in pairs], np.bool_)
    if pa.types.is_floating(first.type):
        first, second = first.cast(pa.string()), second.cast(pa.string())
    return differ(first, second)
