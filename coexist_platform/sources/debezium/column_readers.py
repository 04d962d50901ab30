"""Reads a whole column of the commonest types at once. Each gives None if any value is unusual."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.column_types import ColumnType

_USUAL_INSTANT = r"^\d{4}-\d\d-\d\dT([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?Z$"


def as_sent(type_: ColumnType, values: pa.Array) -> pa.Array | None:
    try:
        return values.cast(stored_type(type_))
    except pa.ArrowInvalid:
        return None


def counts(type_: ColumnType, factor: int, limit: int, values: pa.Array) -> pa.Array | None:
    if max(abs(end or 0) for end in pc.min_max(values).as_py().values()) * factor >= limit:
        return None
    width = pa.int32() if type_.kind == "date" else pa.int64()
    return as_sent(type_, pc.multiply(values, factor).cast(width))


def instants(type_: ColumnType, values: pa.Array) -> pa.Array | None:
    is_usual = pc.all(pc.match_substring_regex(values, _USUAL_INSTANT), min_count=0).as_py()
    return as_sent(type_, values) if is_usual else None


def decimals(type_: ColumnType, values: pa.Array) -> pa.Array | None:
    """Avro has the unscaled number's bytes from the highest, and Arrow sixteen from the lowest."""
    filled = values.fill_null(b"\0")
    sizes = pc.binary_length(filled).to_numpy()
    # Arrow's check of the digits lets the lowest number of sixteen bytes through.
    if not len(sizes) or sizes.min() < 1 or sizes.max() > 15:
        return None
    _, offsets, data = filled.buffers()
    starts = np.frombuffer(offsets, np.int32)[filled.offset :][: len(filled)]
    sent = np.frombuffer(data, np.uint8)
    widened = np.repeat((sent[starts] > 127) * np.uint8(255), 16).reshape(-1, 16)
    for place in range(sizes.max()):
        has_it = sizes > place
        widened[has_it, place] = sent[(starts + sizes - 1 - place)[has_it]]
    buffers = [values.is_valid().buffers()[1], pa.py_buffer(widened)]
    numbers = pa.Array.from_buffers(stored_type(type_), len(values), buffers)
    try:
        numbers.validate(full=True)
    except pa.ArrowInvalid:  # It has too many digits.
        return None
    return numbers
