"""The types a register column can have, and which of them widen without loss."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from coexist_platform.core.errors import suggest

MAX_PRECISION = 38

SCALAR_KINDS = frozenset(
    {"boolean", "int", "long", "float", "double", "string", "binary", "decimal_text"}
    | {"date", "timestamp", "timestamp_ntz", "timestamp_ns"}
    | {"time", "time_ns", "duration", "duration_ns"}
)
_ALIASES = {"bigint": "long", "integer": "int", "smallint": "int", "text": "string"}
_INTEGER_DIGITS = {"int": 10, "long": 19}
_WIDER = {
    ("int", "long"),
    ("int", "double"),
    ("float", "double"),
    ("int", "decimal_text"),
    ("long", "decimal_text"),
    ("decimal", "decimal_text"),
    ("time", "time_ns"),
    ("date", "timestamp_ntz"),
}


@dataclass(frozen=True)
class ColumnType:
    kind: str
    precision: int = 0
    scale: int = 0
    children: tuple[tuple[str, ColumnType], ...] = ()
    """A struct's fields, or the one element type of an array or map. Map keys are strings."""

    @property
    def element(self) -> ColumnType:
        return self.children[0][1]

    def __str__(self) -> str:
        match self.kind:
            case "decimal":
                return f"decimal({self.precision},{self.scale})"
            case "array":
                return f"array<{self.element}>"
            case "map":
                return f"map<string,{self.element}>"
            case "struct":
                return f"struct<{','.join(f'{name}:{type_}' for name, type_ in self.children)}>"
        return self.kind


STRING = ColumnType("string")
DECIMAL_TEXT = ColumnType("decimal_text")


def decimal_type(precision: int, scale: int) -> ColumnType:
    """The decimal that holds these digits, or text where Spark has none."""
    if scale < 0:
        precision, scale = precision - scale, 0
    precision = max(precision, scale, 1)
    return ColumnType("decimal", precision, scale) if precision <= MAX_PRECISION else DECIMAL_TEXT


def container_type(kind: str, element: ColumnType) -> ColumnType:
    return ColumnType(kind, children=(("element", element),))


def common_type(first: ColumnType, second: ColumnType) -> ColumnType | None:
    """A type that holds every value of both, or None where one would lose something."""
    if first == second:
        return first
    for narrow, wide in ((first, second), (second, first)):
        if (narrow.kind, wide.kind) in _WIDER:
            return wide
    if {first.kind, second.kind} <= {"decimal", "int", "long"}:
        scale = max(first.scale, second.scale)
        digits = max(_INTEGER_DIGITS.get(t.kind, t.precision - t.scale) for t in (first, second))
        return decimal_type(digits + scale, scale)
    if first.kind == second.kind and first.kind in ("array", "map"):
        element = common_type(first.element, second.element)
        return container_type(first.kind, element) if element else None
    return None


def parse_type(written: object) -> ColumnType:
    if isinstance(written, ColumnType):
        return written
    text = re.sub(r"\s", "", str(written))
    if (kind := _ALIASES.get(text.lower(), text.lower())) in SCALAR_KINDS:
        return ColumnType(kind)
    if match := re.fullmatch(r"(?i)(?:decimal|numeric)\((\d+),(\d+)\)", text):
        precision, scale = int(match[1]), int(match[2])
        if not max(scale, 1) <= precision <= MAX_PRECISION:
            raise ValueError("A decimal has 1 to 38 digits, its scale included. Use decimal_text.")
        return decimal_type(precision, scale)
    if match := re.fullmatch(r"(array)<(.+)>", text) or re.fullmatch(r"(map)<string,(.+)>", text):
        return container_type(match[1], parse_type(match[2]))
    if match := re.fullmatch(r"struct<(.+)>", text):
        fields = (field.partition(":") for field in _split_fields(match[1]))
        return ColumnType("struct", children=tuple((n, parse_type(t)) for n, _, t in fields))
    if text.endswith(tuple("0123456789")) and "(" in text:
        raise ValueError('Inside { }, a comma ends the value. Quote it: "decimal(12,2)".')
    raise ValueError(f"There is no type `{text}`. {suggest(text, {*SCALAR_KINDS, 'decimal(p,s)'})}")


def _split_fields(text: str) -> list[str]:
    fields, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            fields.append(text[start:index])
            start = index + 1
    return [*fields, text[start:]]


WrittenType = Annotated[
    ColumnType, PlainValidator(parse_type, json_schema_input_type=str), PlainSerializer(str)
]
