"""Decodes and encodes a log file's blocks. Hudi's own readers show only what wins the merge."""

import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, BinaryIO, cast

import fastavro

from coexist_platform.io.locations import Location

_MAGIC = b"#HUDI#"
_LOG_VERSION = 1
_INSTANT_HEADER, _SCHEMA_HEADER = 0, 2
_AVRO_DELETES = 3
_LENGTH = {"name": "_coexist_length", "type": {"type": "fixed", "name": "_Length", "size": 4}}
_SYNC = b"sixteen bytes..."
# A delete's ordering value has one of these types, each wrapped in a record. Ours is a long.
_WRAPPERS = [
    {"type": "record", "name": f"Wrapped_{type_}", "fields": [{"name": "value", "type": type_}]}
    for type_ in ("boolean", "int", "long", "float", "double", "bytes", "string")
]
_DELETE_FIELDS = [
    {"name": "key", "type": ["null", "string"]},
    {"name": "partition", "type": ["null", "string"]},
    {"name": "ordering", "type": ["null", *_WRAPPERS]},
]
_DELETES = fastavro.parse_schema(
    {"type": "array", "items": {"type": "record", "name": "Delete", "fields": _DELETE_FIELDS}}
)


class BlockType(IntEnum):
    COMMAND = 0
    DELETE = 1
    AVRO = 3
    HFILE = 4
    PARQUET = 5
    CHANGES = 6


@dataclass(frozen=True, repr=False)
class Block:
    type: BlockType
    header: Mapping[int, bytes]
    content: bytes

    @property
    def schema(self) -> str:
        return self.header[_SCHEMA_HEADER].decode()

    def records(self) -> Iterator[dict[str, Any]]:
        """The records of an Avro data block or a CDC block."""
        with _decoding():
            yield from self._records()

    def _records(self) -> Iterator[dict[str, Any]]:
        count, body = int.from_bytes(self.content[4:8], "big"), self.content[8:]
        # Treating each record's length prefix as a field lets fastavro read them all at once.
        schema = _plain(self.schema)
        schema["fields"] = [_LENGTH, *schema["fields"]]
        fastavro.writer(file := io.BytesIO(), schema, [], sync_marker=_SYNC)
        for part, type_ in ((count, "long"), (body, "bytes")):
            fastavro.schemaless_writer(file, type_, part)
        file.write(_SYNC)
        file.seek(0)
        size = 0
        for record in cast(Iterator[Any], fastavro.reader(file)):
            size += 4 + int.from_bytes(record["_coexist_length"], "big")
            yield record
        _require(size == len(body))

    def deleted_keys(self) -> list[str]:
        return [key for key, _ in self.deletes()]

    def deletes(self) -> list[tuple[str, Any]]:
        """Each key, with its ordering value."""
        stream = io.BytesIO(self.content)
        _require(_number(stream, 4) == _AVRO_DELETES)
        with _decoding():
            deletes: Any = fastavro.schemaless_reader(io.BytesIO(_sized(stream, 4)), _DELETES, None)
        _require(not stream.read())
        return [(one["key"], one["ordering"] and one["ordering"]["value"]) for one in deletes]


def blocks(path: Location) -> Iterator[Block]:
    """Raises ValueError unless the whole file is made of blocks."""
    with path.open("rb") as file:
        for type_, size in _outline(file):
            body = io.BytesIO(_exactly(file, size))
            header, content, _ = _entries(body), _sized(body, 8), _entries(body)
            _require(len(body.read()) == 8)
            yield Block(type_, header, content)


def parquet_block(instant: str, schema: str, parquet: bytes) -> bytes:
    return _encoded(BlockType.PARQUET, {_INSTANT_HEADER: instant, _SCHEMA_HEADER: schema}, parquet)


def delete_block(instant: str, partition: str, deletes: Iterable[tuple[str, int]]) -> bytes:
    records = [
        {"key": key, "partition": partition, "ordering": ("Wrapped_long", {"value": ordering})}
        for key, ordering in deletes
    ]
    fastavro.schemaless_writer(body := io.BytesIO(), _DELETES, records)
    content = _AVRO_DELETES.to_bytes(4) + _with_size(body.getvalue(), 4)
    return _encoded(BlockType.DELETE, {_INSTANT_HEADER: instant}, content)


def _encoded(type_: BlockType, header: Mapping[int, str], content: bytes) -> bytes:
    """The size comes both first and last, so that a reader can tell a torn block."""
    entries = (key.to_bytes(4) + _with_size(value.encode(), 4) for key, value in header.items())
    start = (number.to_bytes(4) for number in (_LOG_VERSION, type_, len(header)))
    body = b"".join([*start, *entries, _with_size(content, 8), bytes(4)])  # No footer entries.
    return _MAGIC + _with_size(body + (len(_MAGIC) + 8 + len(body)).to_bytes(8), 8)


def _with_size(data: bytes, width: int) -> bytes:
    return len(data).to_bytes(width) + data


@lru_cache(maxsize=50_000)
def may_hold_deletes(path: Location, size: int) -> bool:
    """Reads only block headers. Cached, since a log file never changes."""
    try:
        with path.open("rb") as file:
            return any(type_ is BlockType.DELETE for type_, _ in _outline(file))
    except FileNotFoundError:
        return False
    except ValueError:
        return True


def avro_record(data: bytes, schema: str) -> dict[str, Any]:
    stream = io.BytesIO(data)
    with _decoding():
        record: Any = fastavro.schemaless_reader(stream, _parsed(schema), None)
    _require(not stream.read())
    return dict(record)


@lru_cache(maxsize=32)
def _parsed(schema: str) -> Any:
    return fastavro.parse_schema(_plain(schema))


def _plain(schema: str) -> Any:
    """Drops date and time logical types, since Python's dates cover only years 1 to 9999."""

    def plain(node: dict[str, Any]) -> dict[str, Any]:
        unwanted = ("default", *(() if node.get("logicalType") == "decimal" else ["logicalType"]))
        return {name: value for name, value in node.items() if name not in unwanted}

    return json.loads(schema, object_hook=plain)


def _outline(file: BinaryIO) -> Iterator[tuple[BlockType, int]]:
    """Each block's type and remaining size, with the file at the start of that remainder."""
    length, _ = file.seek(0, io.SEEK_END), file.seek(0)
    while magic := file.read(len(_MAGIC)):
        _require(magic == _MAGIC)
        size, _, type_ = _number(file, 8) - 8, _number(file, 4), _number(file, 4)
        _require(size >= 0 and (end := file.tell() + size) <= length)
        yield BlockType(type_), size
        file.seek(end)


def _entries(stream: BinaryIO) -> dict[int, bytes]:
    return {_number(stream, 4): _sized(stream, 4) for _ in range(_number(stream, 4))}


def _sized(stream: BinaryIO, width: int) -> bytes:
    return _exactly(stream, _number(stream, width))


def _number(stream: BinaryIO, width: int) -> int:
    return int.from_bytes(_exactly(stream, width), "big")


def _exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(min(size, sys.maxsize))
    _require(len(data) == size)
    return data


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except Exception:  # fastavro raises nearly any type on damage, and may quote row data.
        raise ValueError("Not Avro that follows its schema") from None


def _require(is_sound: bool) -> None:
    if not is_sound:
        raise ValueError("Not a log block that is known")
