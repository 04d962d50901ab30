"""Which bucket a key belongs in, as Hudi's bucket index computes it."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coexist_platform.core.masks import Numbers
from coexist_platform.table.hudi.file_groups import GroupId

Hashes = NDArray[np.uint32]
Bucket = tuple[str, int]
"""A partition, and a bucket's number in it."""

_KEYS_AT_ONCE = 2**15
_INVERSE_OF_31 = pow(31, -1, 2**32)
_NUMBERED = re.compile(r"\d{8}")


def key_hashes(keys: pa.Array | pa.ChunkedArray) -> Hashes:
    """Java's `String.hashCode` of each key."""
    chunks = pa.chunked_array(keys if isinstance(keys, pa.ChunkedArray) else [keys]).chunks
    parts = (c[n : n + _KEYS_AT_ONCE] for c in chunks for n in range(0, len(c), _KEYS_AT_ONCE))
    return np.concatenate([np.empty(0, np.uint32), *map(_hashes, parts)])


def buckets_of(hashes: Hashes, count: int) -> Numbers:
    """Hudi hashes a list of the key's fields, of which we have one."""
    return (((hashes + np.uint32(31)) & 0x7FFFFFFF) % count).astype(np.int64)


def by_bucket(groups: Iterable[GroupId]) -> dict[Bucket, GroupId] | None:
    """None if another writer has made file groups that do not follow the bucket index."""
    found: dict[Bucket, GroupId] = {}
    for group in groups:
        number = _NUMBERED.match(group.file_id)
        if not number or found.setdefault((group.partition, int(number[0])), group) != group:
            return None
    return found


def _hashes(keys: pa.Array) -> Hashes:
    # A hash is the sum of unit * 31 ** (units after it). Since 31 has an inverse modulo 2 ** 32,
    # one running sum over all the keys gives each key's hash by a subtraction.
    units, offsets = _utf16(keys)
    sums = np.zeros(len(units) + 1, np.uint32)
    np.cumsum(units * _powers(_INVERSE_OF_31, len(units) + 1)[1:], out=sums[1:])
    hashes: Hashes = np.diff(sums[offsets]) * _powers(31, len(units) + 1)[offsets[1:]]
    return hashes


def _powers(base: int, count: int) -> Hashes:
    factors = np.full(count, base, np.uint32)
    factors[0] = 1
    return np.cumprod(factors, dtype=np.uint32)


def _utf16(keys: pa.Array) -> tuple[NDArray[np.uint8 | np.uint16], NDArray[np.int32 | np.int64]]:
    """Java's code units for all the keys, and where each key starts among them."""
    _, starts, data = keys.buffers()
    offsets = np.frombuffer(starts, np.int32, len(keys) + 1, 4 * keys.offset)
    utf8, offsets = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]
    if utf8.max(initial=0) < 0x80:
        return utf8, offsets
    # A character's first byte starts one unit, or two if the character has four bytes.
    units_begun = (utf8 & 0xC0 != 0x80).astype(np.int64) + (utf8 >= 0xF0)
    units = np.frombuffer(utf8.tobytes().decode().encode("utf-16-le"), "<u2")
    return units, np.append(0, units_begun.cumsum())[offsets]
