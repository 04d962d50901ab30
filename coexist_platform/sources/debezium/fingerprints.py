"""A hash of each change that stays the same when it is sent again.

Journals store it, so the bytes that are hashed must never change.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import Numbers
from coexist_platform.sources.debezium.changes import RecordGroup, RowName
from coexist_platform.sources.debezium.payloads import Parsed

_ROWS: tuple[RowName, ...] = ("key", "before", "after")


def fingerprints(group: RecordGroup, steps: pa.Array, keys: Parsed, values: Parsed) -> Numbers:
    count = len(steps)
    if values.content is not None and not values.is_json:
        parts = [p.content for p in (keys, values) if p.content is not None]
    elif values.content is not None:
        parts = [b"[", _written(group, "key", count), b", ", values.content, b"]"]
    else:
        key, before, after = (_written(group, name, count) for name in _ROWS)
        parts = [b"[", key, b", ", before, b", ", after, b"]"]
    contents = pc.binary_join_element_wise(
        group.op.value.encode(), steps.cast(pa.binary()), *parts, b""
    )
    digests = [hashlib.blake2b(one, digest_size=8).digest() for one in contents.to_pylist()]
    return np.frombuffer(b"".join(digests), ">i8").astype(np.int64)


def _written(group: RecordGroup, name: RowName, count: int) -> pa.Array:
    """As Python would write those rows."""
    if name not in group.rows:
        return pa.repeat(b"None", count)
    return pa.array(map(ascii, group.rows[name].documents.tolist()), pa.binary(), size=count)
