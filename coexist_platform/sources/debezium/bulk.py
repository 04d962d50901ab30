"""What the two column decoders, for Avro and for JSON, have in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa

from coexist_platform.core.masks import Mask, Numbers
from coexist_platform.sources.debezium.origin import INFO_FIELDS, ORIGIN_FIELDS, TRANSACTION_FIELDS
from coexist_platform.sources.debezium.shapes import Shape

_FEWEST = 64
"""Below this, parsing one message at a time is quicker than another try with half of them."""

IMAGE_FIELDS: Final = ("before", "after")
_BLOCKS = {"source": {*ORIGIN_FIELDS, *INFO_FIELDS}, "transaction": {*TRANSACTION_FIELDS}}


class Decoded(NamedTuple):
    numbers: Numbers
    """Of the messages that were decoded. The others are left to be parsed one at a time."""
    records: pa.StructArray
    """Whole numbers come as 64 bits, since neither encoding keeps them within 32."""
    content: pa.Array
    """What each message adds to its change's fingerprint."""


def in_chunks(
    messages: Sequence[bytes],
    size: int,
    decode: Callable[[Sequence[bytes]], tuple[pa.Array, pa.Array]],
) -> Decoded | None:
    """`size` keeps a chunk in the processor's cache. One with a bad message is halved."""
    pieces, numbers = [], range(len(messages))
    spans = [numbers[first : first + size] for first in numbers[::size]]
    while spans:
        span = spans.pop(0)
        try:
            pieces.append(
                (np.arange(span.start, span.stop), *decode(messages[span.start : span.stop]))
            )
        except (IndexError, OverflowError, ValueError):
            if len(span) > _FEWEST:
                spans[:0] = span[: len(span) // 2], span[len(span) // 2 :]
    if not pieces:
        return None
    decoded, records, contents = zip(*pieces, strict=True)
    return Decoded(np.concatenate(decoded), pa.concat_arrays(records), pa.concat_arrays(contents))


def is_envelope_shape(shape: Shape) -> bool:
    structs = {name for name, field in shape.fields.items() if field.type == "struct"}
    return "op" in shape.fields and structs >= {*IMAGE_FIELDS, "source"}


def needed_of(shape: Shape) -> Shape:
    """Without the fields of an envelope that nothing reads, which are half of its values."""
    if not is_envelope_shape(shape):
        return shape
    fields = {name: shape.fields[name] for name in (*IMAGE_FIELDS, "op")}
    for name, wanted in _BLOCKS.items():
        if (block := shape.fields.get(name)) and block.type == "struct":
            kept = {n: field for n, field in block.fields.items() if n in wanted}
            fields[name] = replace(block, fields=kept or block.fields)
    return replace(shape, fields=fields)


def with_nulls(values: pa.Array, is_there: Mask) -> pa.Array:
    """Spreads the values over the places that have one."""
    return (
        values if is_there.all() else values.take(pa.array(is_there.cumsum() - 1, mask=~is_there))
    )
