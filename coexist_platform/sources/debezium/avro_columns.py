"""Decodes many Avro messages of one schema at once, a field at a time, into Arrow.

It takes records, optional values and the primitive types. Messages with other types, and those
near a damaged one, are left to fastavro.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coexist_platform.sources.debezium.bulk import Decoded, in_chunks, needed_of, with_nulls
from coexist_platform.sources.debezium.shapes import Shape

Places = NDArray[np.int64]

_AT_ONCE = 4096
_FLOATS: dict[str, np.dtype[Any]] = {"float": np.dtype("<f4"), "double": np.dtype("<f8")}


def decode_avro(
    messages: Sequence[bytes], skip: int, schema: Any, shape: Shape, head: int
) -> Decoded | None:
    """For a bare schema, after `skip` bytes of framing. The content is the first `head` fields."""
    if not (isinstance(schema, dict) and _is_supported(schema)):
        return None
    needed = needed_of(shape)
    return in_chunks(
        messages, _AT_ONCE, lambda chunk: _Messages(chunk).decode(skip, schema, needed, head)
    )


def _is_supported(schema: Any) -> bool:
    if isinstance(schema, list):
        return all(map(_is_supported, schema))
    if not isinstance(schema, dict):
        return True
    types = {field["name"]: field["type"] for field in schema.get("fields", ())}
    is_record = schema["type"] == "record" and len(types) == len(schema["fields"])
    return is_record and all(map(_is_supported, types.values()))


def _require(is_sound: object) -> None:
    if not is_sound:
        raise ValueError


class _Messages:
    """Each method takes a place in every message, and returns what is there and the next places.

    A value without a shape is only stepped over.
    """

    def __init__(self, messages: Sequence[bytes]) -> None:
        self._data = np.frombuffer(b"".join(messages), np.uint8)
        self._edges = np.fromiter(chain([0], map(len, messages)), np.int64).cumsum()

    def decode(self, skip: int, schema: Any, shape: Shape, head: int) -> tuple[pa.Array, pa.Array]:
        records, places = self._record(schema, shape, start := self._edges[:-1] + skip)
        # Places only move forward, so no message was read beyond its own end.
        _require((places[-1] == self._edges[1:]).all())
        return records, self._between(start, places[head])

    def _value(self, schema: Any, shape: Shape | None, at: Places) -> tuple[pa.Array, Places]:
        if isinstance(schema, list):
            return self._optional(schema, shape, at)
        if isinstance(schema, dict):
            records, places = self._record(schema, shape, at)
            return records, places[-1]
        if schema in ("int", "long"):
            numbers, at = self._numbers(at)
            return shape and pa.array(numbers), at
        if schema in ("string", "bytes"):
            sizes, at = self._numbers(at)
            _require(((sizes >= 0) & (sizes <= len(self._data))).all())
            type_ = pa.string() if schema == "string" else pa.binary()
            return shape and self._between(at, at + sizes).cast(type_), at + sizes
        if schema in _FLOATS:
            raw, at = self._fixed(at, _FLOATS[schema].itemsize)
            return pa.array(raw.view(_FLOATS[schema]).ravel()), at
        _require((self._data[at] <= 1).all())
        return pa.array(self._data[at] == 1), at + 1

    def _record(
        self, schema: Any, shape: Shape | None, at: Places
    ) -> tuple[pa.Array, list[Places]]:
        arrays, places, wanted = {}, [at], shape.fields if shape else {}
        for field in schema["fields"]:
            arrays[field["name"]], at = self._value(field["type"], wanted.get(field["name"]), at)
            places.append(at)
        return shape and pa.StructArray.from_arrays(
            [arrays[n] for n in wanted], list(wanted)
        ), places

    def _optional(
        self, branches: list[Any], shape: Shape | None, at: Places
    ) -> tuple[pa.Array, Places]:
        [typed] = (number for number, branch in enumerate(branches) if branch != "null")
        chosen, at = self._numbers(at)
        _require(((chosen >= 0) & (chosen < len(branches))).all())
        if (is_there := chosen == typed).all():
            return self._value(branches[typed], shape, at)
        values, at[is_there] = self._value(branches[typed], shape, at[is_there])
        return shape and with_nulls(values, is_there), at

    def _numbers(self, at: Places) -> tuple[NDArray[np.int64], Places]:
        byte, at = self._data.take(at), at + 1
        zigzag, shift = (byte & 127).astype(np.uint64), 0
        while (goes_on := byte > 127).any():
            byte, shift = self._data.take(at - ~goes_on) * goes_on, shift + 7
            _require(shift < 63 or byte.max() <= 1)
            zigzag |= (byte & 127).astype(np.uint64) << np.uint64(shift)
            at += goes_on
        return (zigzag >> np.uint64(1)).view(np.int64) ^ -(zigzag.view(np.int64) & 1), at

    def _fixed(self, at: Places, size: int) -> tuple[NDArray[np.uint8], Places]:
        return self._data[at[:, None] + np.arange(size)], at + size

    def _between(self, starts: Places, ends: Places) -> pa.Array:
        """Seen as one array of wanted and unwanted stretches in turn, Arrow can copy them out."""
        edges = np.append(np.stack([starts, ends], axis=1), len(self._data))
        _require((edges[1:] >= edges[:-1]).all())
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(self._data)]
        stretches = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
        return stretches.take(np.arange(0, len(stretches), 2)).cast(pa.binary())
