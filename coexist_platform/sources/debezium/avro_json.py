"""Avro's JSON encoding, as consoles print it: each optional value is wrapped in its type's name."""

from typing import Any

AVRO_JSON = "__coexist.avro-json"
"""The header of a record that was unwrapped. Its bytes are text, with a character for each."""

_TYPES = {"boolean", "int", "long", "float", "double", "bytes", "string", "array", "map"}


def is_avro_json(document: Any) -> bool:
    return isinstance(document, dict) and any(map(_is_wrapper, document.values()))


def unwrapped(node: Any) -> Any:
    if _is_wrapper(node):
        [node] = node.values()
    if isinstance(node, dict):
        return {name: unwrapped(value) for name, value in node.items()}
    return list(map(unwrapped, node)) if isinstance(node, list) else node


def unwrapped_fields(document: Any) -> Any:
    """A message is never wrapped itself, though its only field may be called `string`."""
    if not isinstance(document, dict):
        return document
    return {name: unwrapped(value) for name, value in document.items()}


def _is_wrapper(node: Any) -> bool:
    if not isinstance(node, dict) or len(node) != 1:
        return False
    [(name, value)] = node.items()
    is_record = "." in name or name in (
        "Value",
        "block",
        "VariableScaleDecimal",
        "Point",
        "Geometry",
    )
    return name in _TYPES or (is_record and isinstance(value, dict))
