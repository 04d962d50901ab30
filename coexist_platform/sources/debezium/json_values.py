"""JSON's loose values, checked against a shape and brought to the form Avro would give."""

import binascii
import math
import struct
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

import pyarrow as pa

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import Convert, fit_integer
from coexist_platform.sources.debezium.documents import Values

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
    if value in _SPECIAL_FLOATS or (type(value) is float and not math.isfinite(value)):
        return float(value)
    try:
        double = value if type(value) is float else float(number(value))
        rounded: float = struct.unpack(form, struct.pack(form, double))[0]
    except OverflowError:
        rounded = float("inf")
    if abs(rounded) == float("inf"):
        raise BadRecord("is too large for its floating-point type")
    return rounded


def _bytes(value: Any) -> bytes:
    try:
        return binascii.a2b_base64(value, strict_mode=True)
    except (TypeError, ValueError):
        raise BadRecord("is not base64") from None


def avro_bytes(value: Any) -> bytes:
    try:
        return str.encode(value, "latin-1")
    except (TypeError, UnicodeError):
        raise BadRecord("is not bytes, as Avro writes them in JSON") from None


SCALARS: dict[str, Convert] = {
    "boolean": expect(bool, "true or false"),
    "int32": partial(_integer, bits=32),
    "int64": partial(_integer, bits=64),
    "float32": partial(_float, form="<f"),
    "float64": partial(_float, form="<d"),
    "string": expect(str, "text"),
    "bytes": _bytes,
}


_IN_ARROW = {"boolean": (bool, pa.bool_()), "string": (str, pa.string())}
_IN_ARROW |= dict.fromkeys(("int32", "int64"), (int, pa.int64()))
_IN_ARROW |= dict.fromkeys(("float32", "float64"), (float, pa.float64()))
_IN_ARROW |= {"bytes": (bytes, pa.binary())}


def in_arrow(wire_type: str, is_json: bool, values: Values) -> pa.Array | None:
    """A column in the form that Avro gives. None if a value has another type."""
    kind, type_ = _IN_ARROW[wire_type]
    needs_reading = is_json and kind in (bytes, float)
    if isinstance(values, pa.Array) and not needs_reading:
        return values
    plain, read = values.tolist(), SCALARS[wire_type]
    try:
        if needs_reading:
            plain = [None if value is None else read(value) for value in plain]
        return pa.array(plain, type_) if set(map(type, plain)) <= {kind, NoneType} else None
    except (BadRecord, OverflowError, UnicodeError):
        return None
