"""PostgreSQL's values that Kafka Connect has no type for: NaN, and arrays of arrays."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.column_types import (
    DECIMAL_TEXT,
    MAX_PRECISION,
    STRING,
    ColumnType,
    decimal_type,
)
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import exact_number, fit_decimal
from coexist_platform.project.table_spec import InfinityPolicy
from coexist_platform.sources.debezium import json_values
from coexist_platform.sources.debezium.documents import Values
from coexist_platform.sources.debezium.reader import Reader, chain

_NOT_FINITE = {"NAN": "NaN", "POSITIVE_INFINITY": "Infinity", "NEGATIVE_INFINITY": "-Infinity"}
_UNCONSTRAINED = (0, 131_089)
_JAVA_ARRAY = re.compile(r"\[+L[\w.]+;@[0-9a-f]{1,8}")


def numeric_type(parameters: Mapping[str, str]) -> ColumnType | None:
    """Of a number that is sent as text, where the connector propagates its source type."""
    name, length, scale = (
        parameters.get(f"__debezium.source.column.{part}") for part in ("type", "length", "scale")
    )
    name, digits, places = (name or "").removeprefix("_"), int(length or 0), int(scale or 0)
    if name == "MONEY":
        return decimal_type(MAX_PRECISION, 2)
    # A domain has a name of its own, so only its scale shows it to be a number.
    if name not in ("NUMERIC", "DECIMAL") and not places:
        return None
    return DECIMAL_TEXT if digits in _UNCONSTRAINED else decimal_type(digits, places)


def numeric_reader(type_: ColumnType, on_infinity: InfinityPolicy) -> Reader:
    text = json_values.SCALARS["string"]

    def read(value: Any) -> Any:
        if text(value) in _NOT_FINITE:
            if on_infinity == "set_null":
                return None
            raise BadRecord(
                "is NaN or infinite, which no decimal holds; declare the column as `string` under "
                "`types`, or add `on_infinity: set_null` to the table file"
            )
        number = exact_number(value)
        return format(number, "f") if type_ == DECIMAL_TEXT else fit_decimal(number, type_)

    def read_all(values: Values) -> pa.Array | None:
        texts = json_values.in_arrow("string", False, values)
        try:
            return None if texts is None else texts.cast(stored_type(type_))
        except pa.ArrowInvalid:
            return None

    untyped = Reader(STRING, lambda value: _NOT_FINITE.get(text(value), value))
    if type_ == DECIMAL_TEXT:
        scaled = partial(numeric_reader, on_infinity=on_infinity)
        return Reader(type_, read, untyped=untyped, as_decimal=scaled)
    return Reader(type_, read, None, read_all, untyped)


def refusing_inner_arrays(reader: Reader, *, is_flat: bool) -> Reader:
    """In place of each inner array, Debezium sends null, or for text a Java object's address."""
    may_be_null = is_flat or (reader.type.element == STRING and not reader.untyped)

    def check(items: Any) -> Any:
        if not (isinstance(items, list) and items):
            return items
        if all(isinstance(item, str) and _JAVA_ARRAY.fullmatch(item) for item in items):
            raise BadRecord("has several dimensions, which Debezium cannot send; `exclude` it")
        if not may_be_null and all(item is None for item in items):
            raise BadRecord(
                "holds only nulls, as Debezium sends an array of several dimensions; `exclude` "
                f"it, or declare it as `{reader.type}` under `types` if it has just one"
            )
        return items

    untyped = reader.untyped and refusing_inner_arrays(reader.untyped, is_flat=is_flat)
    return replace(reader, read=chain(check, reader.read), untyped=untyped)
