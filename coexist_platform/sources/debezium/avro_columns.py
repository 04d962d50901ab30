"""Decodes many Avro messages of one schema at once, a field at a time, into Arrow.

It takes records, optional values and the primitive types, and gives up on anything else or on any
doubt. fastavro then has the last word.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coexist_platform.core.errors import Irregular

Places = NDArray[np.int64]

# Each field passes over all these messages, which should stay in the processor's cache.
_AT_ONCE = 4096
_FLOATS: dict[str, np.dtype[Any]] = {"float": np.dtype("<f4"), "double": np.dtype("<f8")}


class Decoded(NamedTuple):
    records: pa.StructArray
    """An `int` comes as 64 bits, since its bytes do not keep it within 32."""
    head: pa.Array
    """The bytes of each message's first fields."""


def decode_columns(messages: Sequence[bytes], prefix: bytes, schema: Any, head: int) -> Decoded:
    """For a bare record schema. `head` is how many fields' bytes to give as well."""
    try:
        pieces = [
            _Messages(messages[first : first + _AT_ONCE]).decode(prefix, schema, head)
            for first in range(0, len(messages), _AT_ONCE)
        ]
        return Decoded(*(pa.concat_arrays(parts) for parts in zip(*pieces, strict=True)))
    except (IndexError, pa.ArrowInvalid):
        raise Irregular from None


class _Messages:
    """Each method takes a place in every message, and returns what is there and the next places."""

    def __init__(self, messages: Sequence[bytes]) -> None:
        self._data = np.frombuffer(b"".join(messages), np.uint8)
        self._sizes = np.fromiter(map(len, messages), np.int64, len(messages))

    def decode(self, prefix: bytes, schema: Any, head: int) -> Decoded:
        ends = self._sizes.cumsum()
        marks, start = self._fixed(ends - self._sizes, len(prefix))
        Irregular.unless((marks == np.frombuffer(prefix, np.uint8)).all())
        records, places = self._record(schema, start)
        # Places only move forward, so no message was read beyond its own end.
        Irregular.unless((places[-1] == ends).all())
        return Decoded(records, self._between(start, places[head]))

    def _value(self, schema: Any, at: Places) -> tuple[pa.Array, Places]:
        if isinstance(schema, list):
            return self._optional(schema, at)
        if isinstance(schema, dict):
            records, places = self._record(schema, at)
            return records, places[-1]
        if schema in ("int", "long"):
            numbers, at = self._numbers(at)
            return pa.array(numbers), at
        if schema in ("string", "bytes"):
            sizes, at = self._numbers(at)
            Irregular.unless(((sizes >= 0) & (sizes <= len(self._data))).all())
            values = self._between(at, at + sizes)
            return values.cast(pa.string()) if schema == "string" else values, at + sizes
        if schema in _FLOATS:
            raw, at = self._fixed(at, _FLOATS[schema].itemsize)
            return pa.array(raw.view(_FLOATS[schema]).ravel()), at
        Irregular.unless(schema == "boolean" and (self._data[at] <= 1).all())
        return pa.array(self._data[at] == 1), at + 1

    def _record(self, schema: Any, at: Places) -> tuple[pa.StructArray, list[Places]]:
        Irregular.unless(isinstance(schema, dict) and schema["type"] == "record")
        arrays, places = [], [at]
        for field in schema["fields"]:
            array, at = self._value(field["type"], at)
            arrays.append(array)
            places.append(at)
        names = [field["name"] for field in schema["fields"]]
        Irregular.unless(len(set(names)) == len(names))
        return pa.StructArray.from_arrays(arrays, names), places

    def _optional(self, branches: list[Any], at: Places) -> tuple[pa.Array, Places]:
        [typed] = (number for number, branch in enumerate(branches) if branch != "null")
        chosen, at = self._numbers(at)
        Irregular.unless(((chosen >= 0) & (chosen < len(branches))).all())
        if (is_there := chosen == typed).all():
            return self._value(branches[typed], at)
        values, at[is_there] = self._value(branches[typed], at[is_there])
        return values.take(pa.array(is_there.cumsum() - 1, mask=~is_there)), at

    def _numbers(self, at: Places) -> tuple[NDArray[np.int64], Places]:
        byte, at = self._data.take(at), at + 1
        zigzag, shift = (byte & 127).astype(np.uint64), 0
        while (goes_on := byte > 127).any():
            byte, shift = self._data.take(at - ~goes_on) * goes_on, shift + 7
            Irregular.unless(shift < 63 or byte.max() <= 1)
            zigzag |= (byte & 127).astype(np.uint64) << np.uint64(shift)
            at += goes_on
        return (zigzag >> np.uint64(1)).view(np.int64) ^ -(zigzag.view(np.int64) & 1), at

    def _fixed(self, at: Places, size: int) -> tuple[NDArray[np.uint8], Places]:
        return self._data[at[:, None] + np.arange(size)], at + size

    def _between(self, starts: Places, ends: Places) -> pa.Array:
        """Seen as one array of wanted and unwanted stretches in turn, Arrow can copy them out."""
        edges = np.append(np.stack([starts, ends], axis=1), len(self._data))
        Irregular.unless((edges[1:] >= edges[:-1]).all())
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(self._data)]
        stretches = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
        return stretches.take(np.arange(0, len(stretches), 2)).cast(pa.binary())
