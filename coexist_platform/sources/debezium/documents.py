"""Many parsed messages, or one field of each. Arrow holds them where their types are certain."""

from collections.abc import Collection, Iterable, Mapping
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coexist_platform.core.masks import Mask, Numbers, codes, grouped, paired, to_mask

Values: TypeAlias = "pa.Array | NDArray[np.object_]"
Outline = Mapping[str, "Outline | list[str] | None"]
"""The fields to look into. Under None a field's value counts, and under a list, if it is listed."""


def objects(values: Iterable[Any]) -> Values:
    return np.fromiter(values, object)


def subset(values: Values, numbers: Numbers) -> Values:
    """For ascending numbers."""
    return values if len(numbers) == len(values) else values.take(numbers)


def field_names(documents: Values) -> Collection[str]:
    """Of documents that have one structure."""
    if isinstance(documents, pa.StructArray):
        return documents.type.names if documents[0].is_valid else ()
    return documents[0].keys() if isinstance(documents[0], dict) else ()


def field_of(documents: Values, name: str) -> Values:
    if isinstance(documents, pa.Array):
        return documents.field(name)
    return objects(map(itemgetter(name), documents))


def only_fields(documents: Values, names: Collection[str]) -> Values:
    if isinstance(documents, pa.Array) and names:
        return pa.StructArray.from_arrays([documents.field(name) for name in names], list(names))
    return objects({name: one[name] for name in names} for one in documents)


def with_fields(documents: Values, others: Values, names: Collection[str]) -> Values:
    """Each document, with those fields of its counterpart."""
    if isinstance(documents, pa.Array) and isinstance(others, pa.Array):
        arrays = [*documents.flatten(), *(others.field(name) for name in names)]
        return pa.StructArray.from_arrays(arrays, [*documents.type.names, *names])
    pairs = zip(documents.tolist(), others.tolist(), strict=True)
    return objects(one | {name: other[name] for name in names} for one, other in pairs)


def is_given(values: Values) -> Mask:
    if isinstance(values, pa.Array):
        return to_mask(values.is_valid())
    return np.array([value is not None for value in values], np.bool_)


def as_texts(values: Values) -> pa.Array:
    if isinstance(values, pa.Array) and values.type in (pa.string(), pa.int64()):
        return values.cast(pa.string())
    texts = [None if v is None else str(v).encode(errors="replace") for v in values.tolist()]
    return pa.array(texts, pa.string())


def structures(documents: Values, outline: Outline) -> Numbers:
    """Equal codes for documents that have the same fields, as far down as the outline goes."""
    if isinstance(documents, pa.Array):
        outer = is_given(documents).astype(np.int64)
    else:
        outer = codes([tuple(one) if type(one) is dict else type(one) for one in documents])
    inner = np.zeros_like(outer)
    for its in grouped(outer) if outline else ():
        alike = subset(documents, its)
        for name in outline.keys() & field_names(alike):
            inner[its] = paired(inner[its], _field_codes(field_of(alike, name), outline[name]))
    return paired(outer, inner)


def _field_codes(values: Values, examined: Outline | list[str] | None) -> Numbers:
    if examined is None:
        return codes(as_texts(values))
    if isinstance(examined, list):
        return codes(pc.index_in(as_texts(values), pa.array(examined)))
    return structures(values, examined)
