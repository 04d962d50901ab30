"""JSON's loose values, checked against a shape and brought to the form Avro would give."""

import base64
import struct
from decimal import Decimal
from functools import partial
from typing import Any

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import Convert, fit_integer

_SPECIAL_FLOATS = ("NaN", "Infinity", "-Infinity")


def expect(kind: type, what: str) -> Convert:
    def check(value: Any) -> Any:
        if type(value) is not kind:
            raise BadRecord(f"is not {what}")
        return value

    return check


def number(value: Any) -> int | Decimal:
    if type(value) is int or type(value) is Decimal:
        return value
    raise BadRecord("is not a number")


def _integer(value: Any, bits: int) -> int:
    return fit_integer(number(value), bits)


def _float(value: Any, form: str) -> float:
    if type(value) is float or value in _SPECIAL_FLOATS:
        return float(value)
    try:
        rounded: float = struct.unpack(form, struct.pack(form, float(number(value))))[0]
    except OverflowError:
        rounded = float("inf")
    if abs(rounded) == float("inf"):
        raise BadRecord("is too large for its floating-point type")
    return rounded


def _bytes(value: Any) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except (TypeError, ValueError):
        raise BadRecord("is not base64") from None


SCALARS: dict[str, Convert] = {
    "boolean": expect(bool, "true or false"),
    "int32": partial(_integer, bits=32),
    "int64": partial(_integer, bits=64),
    "float32": partial(_float, form="<f"),
    "float64": partial(_float, form="<d"),
    "string": expect(str, "text"),
    "bytes": _bytes,
}
