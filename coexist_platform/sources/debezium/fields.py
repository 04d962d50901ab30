"""The columns of a source row, as one version of its schema has them."""

import base64
import hashlib
import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coexist_platform.sources.debezium.readers import SOURCE_TYPE, Reader, Readers, is_known
from coexist_platform.sources.debezium.shapes import Shape

_ESCAPED_NAME = re.compile(r"(?:[A-Za-z0-9]|_u0[01][0-9a-f]{2})+")


@dataclass(frozen=True)
class Field:
    wire_name: str
    name: str
    reader: Reader
    source_type: str
    placeholders: tuple[Any, ...]
    """Values that mean "unchanged, and not sent"."""
    optional: bool = True
    has_default: bool = False
    is_known: bool = True
    is_witness: bool = False
    """No filler stands in for it where the source has not logged its old value."""


@dataclass(frozen=True, eq=False)
class RowSchema:
    fields: tuple[Field, ...]

    @classmethod
    def of_shape(cls, shapes: Mapping[str, Shape], readers: Readers, marker: str) -> "RowSchema":
        fields = []
        for name, shape in shapes.items():
            reader = readers.of_shape(shape)
            fields.append(
                Field(
                    name,
                    original_name(name),
                    reader,
                    _source_type(shape),
                    _placeholders(reader, marker),
                    shape.optional,
                    shape.has_default,
                    is_known(shape),
                    readers.logs_all_or_key and shape.optional and not shape.has_default,
                )
            )
        return cls(tuple(fields))

    @classmethod
    def declared(cls, types: Mapping[str, str], readers: Readers, marker: str) -> "RowSchema":
        read = {name: readers.of_declared(written) for name, written in types.items()}
        return cls(
            tuple(Field(n, n, read[n], types[n], _placeholders(read[n], marker)) for n in types)
        )


def original_name(wire_name: str) -> str:
    """Undo `field.name.adjustment.mode=avro_unicode`, so Avro and JSON name a column alike."""
    if not _ESCAPED_NAME.fullmatch(wire_name):
        return wire_name
    return re.sub(r"_u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), wire_name)


def _source_type(shape: Shape) -> str:
    name = shape.parameters.get(SOURCE_TYPE) or shape.name.rpartition(".")[2] or shape.type
    return f"{name}({shape.parameters['length']})" if "length" in shape.parameters else name


def _placeholders(reader: Reader, marker: str) -> tuple[Any, ...]:
    raw = marker.encode()
    binary = (raw, base64.b64encode(raw).decode())
    match reader.type.kind:
        case "string":
            hstore = json.dumps({marker: marker}, separators=(",", ":"))
            return (marker, hstore)
        case "binary":
            return (*binary, marker)
        case "map":
            return ({marker: marker},)
        case "array":
            as_uuid = uuid.UUID(bytes=hashlib.md5(raw, usedforsecurity=False).digest(), version=3)
            return ([marker], [str(as_uuid)], list(raw), *([form] for form in binary))
    return ()
