"""Turns a source's own codes and keys into the register's."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.keys import record_keys
from coexist_platform.core.values import to_text
from coexist_platform.project.table_source import Code
from coexist_platform.sources.debezium.fields import Field
from coexist_platform.sources.debezium.reader import Reader

UNMATCHED = "matches no row of"
ERASED = "refers to an erased person's row of"
Resolve = Callable[[str, Collection[str]], tuple[ColumnType, Mapping[str, Any]]]
"""For a table and some of the source's own keys: its key's type, and the keys that it has."""
Renumbered = Callable[[Collection[str]], Mapping[str, str]]
"""For some record keys: the numbers that their rows have been given since."""
WHOLE = ("int", "long")


def coded(field: Field, codes: Mapping[str, Code]) -> Field:
    kinds = {type(code) for code in codes.values() if code is not None}
    type_ = (
        ColumnType("boolean")
        if kinds == {bool}
        else ColumnType("int")
        if kinds == {int}
        else STRING
    )
    known = {k: str(v) if type_ == STRING and v is not None else v for k, v in codes.items()}

    def read(value: Any) -> Any:
        if (text := _text(field, value)) not in known:
            raise BadRecord("is not among its `codes`")
        return known[text]

    return replace(field, reader=Reader(type_, read))


def referring(field: Field, table: str, values: Iterable[Any], resolve: Resolve) -> Field:
    texts = set()
    for value in values:
        try:
            texts.add(_text(field, value))
        except BadRecord:
            continue  # It fails again when its row is read.
    type_, keys = resolve(table, texts)

    def read(value: Any) -> Any:
        if (key := keys.get(text := _text(field, value))) is None:
            raise BadRecord(f"{ERASED if text in keys else UNMATCHED} {table}")
        return key

    return replace(field, reader=Reader(type_, read))


def with_new_keys(
    rows: pa.Table, key: list[Column], own: list[Column], source: str, rank: int
) -> pa.Table:
    """A row born in a module gets a negative number, or its module's name as a prefix.

    The first module's whole numbers are kept, negated. Others are hashed, with the module's name.
    """
    for column in key:
        if not rows[column.name].null_count or column.type.kind not in (*WHOLE, "string"):
            continue
        own_keys, bits = record_keys(rows, own).to_pylist(), 31 if column.type.kind == "int" else 63
        is_negated = is_negatable(own, rank)
        new = [text and _new_key(text, source, column, is_negated, bits) for text in own_keys]
        filled = pc.coalesce(rows[column.name], pa.array(new, stored_type(column.type)))
        rows = rows.set_column(rows.schema.get_field_index(column.name), column.name, filled)
    return rows


def with_numbers(
    rows: pa.Table, key: Column, is_born: pa.ChunkedArray, renumbered: Renumbered
) -> pa.Table:
    """A module's changes from before it was told a row's number belong under that number."""
    keys = pc.if_else(is_born, record_keys(rows, [key]), None)
    if not (numbers := renumbered(pc.unique(keys).drop_null().to_pylist())):
        return rows
    news = pa.array(list(numbers.values())).cast(stored_type(key.type))
    moved = news.take(pc.index_in(keys, pa.array(list(numbers))))
    return rows.set_column(
        rows.column_names.index(key.name), key.name, pc.coalesce(moved, rows[key.name])
    )


def is_new_key(values: pa.ChunkedArray, column: Column, modules: Sequence[str]) -> pa.ChunkedArray:
    if column.type.kind in WHOLE:
        return pc.fill_null(pc.less(values, 0), False)
    prefix = f"^({'|'.join(map(re.escape, modules))}):"
    return pc.fill_null(pc.match_substring_regex(values.cast(pa.string()), prefix), False)


def is_negatable(own: list[Column], rank: int) -> bool:
    return rank == 0 and len(own) == 1 and own[0].type.kind in WHOLE


def _new_key(
    own: str, source: str, column: Column, is_negated: bool, bits: int
) -> str | int | None:
    if column.type.kind == "string":
        return f"{source}:{own}"
    if is_negated:
        return -int(own) if 0 < int(own) < 2 ** min(bits, 62) else None
    digest = hashlib.blake2b(f"{source}:{own}".encode(), digest_size=8).digest()
    return -(2**62) - int.from_bytes(digest) % 2**62 if bits == 63 else None


def _text(field: Field, value: Any) -> str:
    reader = field.reader
    return to_text(reader.read(value) if reader.read else value, reader.type).rstrip(" ")
