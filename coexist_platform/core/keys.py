"""The text that stands for a row's key, and for its partition.

Hudi's own composite keys are not escaped, so two different tuples can collide. This text is
part of the stored format: it must stay the same when a key's type widens.
"""

from collections.abc import Sequence
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import Mask, to_mask
from coexist_platform.core.values import MICROS_PER_DAY, to_text

# Hudi takes a key with both a comma and a colon to be one of its own, and parses it.
_ESCAPES = {"%": "%25", "|": "%7C", ",": "%2C", ":": "%3A"}
_EMPTY, _NULL = "%", "%00"
_DATE_PARTS = {"year": 1, "month": 2, "day": 3}
_LONGEST_PARTITION = 100


def record_keys(rows: pa.Table, columns: Sequence[Column]) -> pa.ChunkedArray:
    """One string for each row. A part of the key may be null; the string is, if all are."""
    parts = [_key_part(rows[column.name], column) for column in columns]
    if not any(part.null_count for part in parts):
        return pc.binary_join_element_wise(*parts, "|")
    keys = pc.binary_join_element_wise(*(part.fill_null(_NULL) for part in parts), "|")
    return pc.if_else(pc.coalesce(*parts).is_valid(), keys, None)


def whole_keys(rows: pa.Table, columns: Sequence[Column]) -> pa.ChunkedArray:
    """Null where any part is, as for a foreign key, or a row that may lack some columns."""
    return pc.binary_join_element_wise(*(_key_part(rows[c.name], c) for c in columns), "|")


def have_null_parts(keys: pa.Array) -> Mask:
    return to_mask(pc.match_substring(keys, _NULL))


def key_text(text: str) -> str:
    """Of a key that is one whole number, or one text."""
    return text.translate(str.maketrans(_ESCAPES)) or _EMPTY


def _key_part(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    if column.type.kind in ("int", "long"):
        return values.cast(pa.string())
    text = values if column.type.kind == "string" else _as_text(values, column)
    if column.type.kind in ("decimal", "decimal_text"):
        # 1, 1.0 and 1.00 are one key.
        text = pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    for character, escape in _ESCAPES.items():
        text = pc.replace_substring(text, character, escape)
    return pc.if_else(pc.equal(text, ""), _EMPTY, text)


def _as_text(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    plain = plain_values(values, column.type)
    texts = [None if value is None else to_text(value, column.type) for value in plain]
    return pa.chunked_array([texts], pa.string())


def partition_names(rows: pa.Table, column: Column, by: str) -> pa.Array:
    """A folder name for each row. Values may share one, since the column keeps the value."""
    values = rows[column.name].combine_chunks()
    if pa.types.is_timestamp(values.type) and by != "value":
        micros = values.cast(pa.int64()).fill_null(0).to_numpy()
        days = micros // MICROS_PER_DAY * MICROS_PER_DAY
        values = pa.array(days, values.type, mask=np.asarray(values.is_null()))
    # Each distinct value is named once.
    distinct = values if column.type.children else values.unique()
    texts = _as_text(pa.chunked_array([distinct]), column).to_pylist()
    names = pa.array([_partition_name(text, by) for text in texts], pa.string())
    return names if column.type.children else names.take(pc.index_in(values, distinct))


def _partition_name(text: str | None, by: str) -> str:
    if not text:
        return "null"
    if by != "value":
        text = "-".join(text.partition("T")[0].rsplit("-", 2)[: _DATE_PARTS[by]])
    # Hudi's readers decode percent signs, and skip folders that start with a dot or underscore.
    name = quote(text, safe="").replace("%", "~").replace(".", "~2E").replace("_", "~5F")
    # hudi-rs takes a folder of this name for Iceberg's, and leaves its rows out.
    return "~6Detadata" if name == "metadata" else name[:_LONGEST_PARTITION]
