"""The columns of a source row, as one version of its schema has them."""

import base64
import hashlib
import json
import re
import uuid
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

from coexist_platform.core.names import safe_name
from coexist_platform.sources.debezium.postgresql_values import refusing_inner_arrays
from coexist_platform.sources.debezium.reader import Reader
from coexist_platform.sources.debezium.readers import SOURCE_TYPE, Readers, is_known
from coexist_platform.sources.debezium.shapes import Shape
from coexist_platform.sources.debezium.temporal import TIME_FORMS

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
    is_routed: bool = False
    """It comes from the record's key, where a topic router has put it."""


@dataclass(frozen=True, eq=False)
class RowSchema:
    fields: tuple[Field, ...]

    @classmethod
    def of_shape(
        cls, shapes: Mapping[str, Shape], readers: Readers, marker: str, flat: Container[str] = ()
    ) -> "RowSchema":
        """`flat` names the arrays that are declared to have one dimension."""
        fields = []
        for name, shape in shapes.items():
            reader = readers.of_shape(shape)
            if shape.type == "array" and readers.is_postgresql:
                is_flat = original_name(name) in flat or safe_name(original_name(name)) in flat
                reader = refusing_inner_arrays(reader, is_flat=is_flat)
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

    @property
    def routed(self) -> list[Field]:
        return [field for field in self.fields if field.is_routed]

    def with_fields_of(self, key: "RowSchema") -> "RowSchema":
        own = {field.name for field in self.fields}
        more = (
            replace(f, is_routed=True, is_witness=False) for f in key.fields if f.name not in own
        )
        return RowSchema((*self.fields, *more))


def original_name(wire_name: str) -> str:
    """Undo `field.name.adjustment.mode=avro_unicode`, so Avro and JSON name a column alike."""
    if not _ESCAPED_NAME.fullmatch(wire_name):
        return wire_name
    return re.sub(r"_u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), wire_name)


def _source_type(shape: Shape) -> str:
    semantic = shape.name.rpartition(".")[2]
    if semantic in TIME_FORMS:
        return semantic
    name = shape.parameters.get(SOURCE_TYPE) or semantic or shape.type
    return f"{name}({shape.parameters['length']})" if "length" in shape.parameters else name


def _placeholders(reader: Reader, setting: str) -> tuple[Any, ...]:
    forms = [(setting, setting.encode())]
    # PostgreSQL's and MySQL's connectors decode this; the others take it as it is written.
    if re.fullmatch(r"hex:([0-9a-fA-F]{2})+", setting):
        raw = bytes.fromhex(setting.removeprefix("hex:"))
        forms.append((raw.decode(errors="replace"), raw))
    return tuple(value for form in forms for value in _placeholder_values(reader, *form))


def _placeholder_values(reader: Reader, marker: str, raw: bytes) -> tuple[Any, ...]:
    binary = (raw, base64.b64encode(raw).decode())
    match reader.type.kind:
        case "string":
            hstore = json.dumps({marker: marker}, separators=(",", ":"))
            # A binary column is text too, under any `binary.handling.mode` but the default.
            return (marker, hstore, binary[1], base64.urlsafe_b64encode(raw).decode(), raw.hex())
        case "decimal" | "decimal_text":
            return (marker,)
        case "binary":
            return (*binary, marker)
        case "map":
            return ({marker: marker},)
        case "array":
            as_uuid = uuid.UUID(bytes=hashlib.md5(raw, usedforsecurity=False).digest(), version=3)
            signed = list(memoryview(raw).cast("b"))
            return ([marker], [str(as_uuid)], signed, *([form] for form in binary))
    return ()
