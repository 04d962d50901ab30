"""Decodes many JSON payloads of one Connect schema at once into Arrow.

msgspec parses each into a type that is built from the schema, and refuses any that differs from it.
Such messages, and schemas with arrays or maps, are left to the general parser.
"""

import json
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from coexist_platform.sources.debezium.bulk import (
    IMAGE_FIELDS,
    Decoded,
    in_chunks,
    is_envelope_shape,
    needed_of,
    with_nulls,
)
from coexist_platform.sources.debezium.documents import is_given, objects
from coexist_platform.sources.debezium.shapes import Shape

_AT_ONCE = 1024
_SCALARS: dict[str, tuple[Any, pa.DataType]] = {
    "boolean": (bool, pa.bool_()),
    **dict.fromkeys(("int32", "int64"), (int, pa.int64())),
    **dict.fromkeys(("string", "bytes"), (str, pa.string())),
    # As decimals, since a fingerprint has their digits as they were written.
    **dict.fromkeys(("float32", "float64"), (Any, pa.float64())),
}


def decode_json(messages: Sequence[bytes], skip: int, shape: Shape) -> Decoded | None:
    """Payloads start after `skip` bytes. An envelope's content is its rows, as Python writes."""
    is_envelope, needed = is_envelope_shape(shape), needed_of(shape)
    if (
        not messages
        or shape.type != "struct"
        or not _is_supported(needed, allows_floats=is_envelope)
    ):
        return None
    try:
        parser = _parser(shape)
    except ValueError:  # msgspec takes no name that JSON has to escape.
        return None

    def decode(chunk: Sequence[bytes]) -> tuple[pa.Array, pa.Array]:
        try:
            documents = [parser.decode(message[skip:-1]) for message in chunk]
            if is_envelope:
                _require_schema_order(documents[0], chunk[0][skip:-1])
        except (msgspec.DecodeError, ArithmeticError, RecursionError):
            raise ValueError from None
        content = pa.nulls(len(chunk), pa.binary())
        if is_envelope:
            content = pa.array(map(_content, documents), pa.binary(), size=len(chunk))
        return _column(documents, needed), content

    return in_chunks(messages, _AT_ONCE, decode)


def _content(envelope: Any) -> str | None:
    """The rows that its op gives a meaning to. Snapshots have no fingerprint."""
    if (op := envelope.f2) == "r":
        return None
    if op == "t":
        return "None, None"
    return f"{envelope.f0!a}, {None if op == 'd' else envelope.f1!a}"


def _require_schema_order(envelope: Any, payload: bytes) -> None:
    """Fingerprints follow the payload's order of columns, which a tool such as jq may sort."""
    sent = json.loads(payload, parse_float=Decimal)
    if ascii([sent[image] for image in IMAGE_FIELDS]) != ascii([envelope.f0, envelope.f1]):
        raise ValueError


def _is_supported(shape: Shape, *, allows_floats: bool) -> bool:
    if shape.type != "struct":
        return shape.type in _SCALARS and (allows_floats or not shape.type.startswith("float"))
    return bool(shape.fields) and all(
        _is_supported(f, allows_floats=allows_floats) for f in shape.fields.values()
    )


@lru_cache(256)
def _parser(shape: Shape) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(_type(needed_of(shape), shape), float_hook=Decimal)


def _type(needed: Shape, whole: Shape) -> Any:
    if needed.type != "struct":
        return _SCALARS[needed.type][0]
    names = {f"f{number}": name for number, name in enumerate({**needed.fields, **whole.fields})}
    fields = [
        (own, _type(needed.fields[name], whole.fields[name]) | None)
        if name in needed.fields
        else (own, msgspec.Raw, None)
        for own, name in names.items()
    ]
    written = (f"{name!a}: ".replace("%", "%%") + "%a" for name in names.values())
    template = f"{{{', '.join(written)}}}"
    return msgspec.defstruct(
        "Document",
        fields,
        rename=names,
        forbid_unknown_fields=True,
        namespace={"__repr__": lambda document: template % astuple(document)},
        gc=False,
    )


def _column(values: Sequence[Any], shape: Shape) -> pa.Array:
    if shape.type == "struct":
        rows = [value for value in values if value is not None]
        arrays = [
            _column(list(map(attrgetter(f"f{number}"), rows)), field)
            for number, field in enumerate(shape.fields.values())
        ]
        column = pa.StructArray.from_arrays(arrays, list(shape.fields))
        return column if len(rows) == len(values) else with_nulls(column, is_given(objects(values)))
    if shape.type.startswith("float"):
        if not set(map(type, values)) <= {int, Decimal, NoneType}:
            raise ValueError
        values = [None if value is None else float(value) for value in values]
        if not np.isfinite([value or 0 for value in values]).all():
            raise ValueError
    return pa.array(values, _SCALARS[shape.type][1])
