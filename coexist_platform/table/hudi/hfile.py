"""Decodes an HFile, in which Hudi's metadata table keeps its indexes.

Hudi's readers show only the newest version, but deleted keys remain in older ones.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_TRAILER, _TRAILER_SIZE = b'TRABLK"$', 4096
_HEADER = struct.Struct(">8sii8x5xi")
_ENTRY = struct.Struct(">IIH")
_DATA, _FILE_INFO = b"DATABLK*", b"FILEINF2"
# These repeat keys from the data blocks, or hash them.
_DERIVED = (b"IDXROOT2", b"IDXLEAF2", b"IDXINTE2", b"METABLKc")


def hfile_entries(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each key, with its record in Avro. Raises ValueError for anything else."""
    for magic, block in _blocks(data):
        at = 0
        while magic == _DATA and at < len(block):
            key_size, value_size, row_size = _unpacked(_ENTRY, block, at)
            value_at = at + 8 + key_size
            yield (
                block[at + 10 : at + 10 + row_size].decode(),
                block[value_at : value_at + value_size],
            )
            at = value_at + value_size + 1  # A byte for its version follows each entry.


def hfile_schema(data: bytes) -> str:
    [info] = (block for _, block in _blocks(data, only=_FILE_INFO))
    text = info[info.index(b'{"type"') :].decode(errors="replace")
    return text[: json.JSONDecoder().raw_decode(text)[1]]


def _blocks(data: bytes, only: bytes | None = None) -> Iterator[tuple[bytes, bytes]]:
    at, end = 0, len(data) - _TRAILER_SIZE
    if end < 0 or not data.startswith(_TRAILER, end):
        raise ValueError("Not an HFile")
    while at < end:
        magic, stored_size, plain_size, data_end = _unpacked(_HEADER, data, at)
        if magic not in (_DATA, _FILE_INFO, *_DERIVED) or stored_size < 0:
            raise ValueError("Not an HFile block that is known")
        if only in (None, magic):
            block = data[at + _HEADER.size : at + data_end]
            block = _gunzipped(block, plain_size) if block.startswith(b"\x1f\x8b") else block
            if len(block) != plain_size:
                raise ValueError("Not an HFile compression that is known")
            yield magic, block
        at += _HEADER.size + stored_size


def _unpacked(layout: struct.Struct, data: bytes, at: int) -> tuple[Any, ...]:
    if at + layout.size > len(data):
        raise ValueError("An HFile block is cut short")
    return layout.unpack_from(data, at)


def _gunzipped(block: bytes, size: int) -> bytes:
    """Decompresses at most one byte more than the block's declared size."""
    stream = zlib.decompressobj(wbits=31)
    with suppress(zlib.error):
        plain = stream.decompress(block, max(size, 0) + 1)
        if stream.eof:
            return plain
    raise ValueError("An HFile block is damaged")
