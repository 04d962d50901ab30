"""Avro's encoding for whole columns, since millions of messages are too many for a loop.

Each function takes an array, or one value that stands for every row.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NULL = b"\0"
_SHIFTS = np.arange(0, 70, 7, dtype=np.uint64)


def number(values):
    """Of whole numbers that are not negative."""
    doubled = np.atleast_1d(values).astype(np.uint64) << np.uint64(1)
    parts = doubled[:, None] >> _SHIFTS[: max(1, -(-int(doubled.max()).bit_length() // 7))]
    is_used = parts > 0
    is_used[:, 0] = True
    data = ((parts & np.uint64(127)) | (parts > 127) * np.uint64(128))[is_used].astype(np.uint8)
    offsets = np.append(0, is_used.sum(axis=1).cumsum()).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    encoded = pa.Array.from_buffers(pa.binary(), len(doubled), buffers)
    return encoded if np.ndim(values) else encoded[0].as_py()


def binary(values):
    if isinstance(values, bytes):
        return number(len(values)) + values
    return joined(number(pc.binary_length(values).fill_null(0).to_numpy()), values)


def text(values):
    return binary(values.encode() if isinstance(values, str) else values.cast("binary"))


def present(encoded):
    """In a union with null first."""
    if isinstance(encoded, bytes):
        return b"\2" + encoded
    return joined(b"\2", encoded).fill_null(NULL)


def joined(*parts):
    return pc.binary_join_element_wise(*parts, b"")
