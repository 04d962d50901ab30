"""Single values: their text, and exact conversions between types.

Dates and times stay integers, because Python's own types end at the years 1 and 9999.
"""

import base64
import json
import math
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

import numpy as np

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.errors import BadRecord

Convert = Callable[[Any], Any]

MICROS_PER_DAY = 86_400 * 10**6
MAX_DIGITS = 150_000
"""A little more than PostgreSQL's widest numeric."""

_NUMBERS = {"int", "long", "float", "double", "decimal", "decimal_text"}
_BITS = {"int": 32, "long": 64}
TICKS = {
    "date": ("timestamp", MICROS_PER_DAY * 1000),
    "timestamp_ntz": ("timestamp", 1000),
    "timestamp": ("timestamp", 1000),
    "timestamp_ns": ("timestamp", 1),
    "time": ("time", 1000),
    "time_ns": ("time", 1),
    "duration": ("duration", 1000),
    "duration_ns": ("duration", 1),
}
"""Kind: what it measures, and the nanoseconds in one of its units."""


def to_json(value: Any, type_: ColumnType) -> Any:
    """Decimals as strings, dates and times as ISO 8601, bytes as base64."""
    if value is None:
        return None
    match type_.kind:
        case "array":
            return [to_json(item, type_.element) for item in value]
        case "map":
            return {key: to_json(item, type_.element) for key, item in value}
        case "struct":
            return {name: to_json(value[name], child) for name, child in type_.children}
    render = _RENDERERS.get(type_.kind)
    return render(value) if render else value


def to_text(value: Any, type_: ColumnType) -> str:
    rendered = to_json(value, type_)
    return rendered if isinstance(rendered, str) else json.dumps(rendered, ensure_ascii=False)


def _float(value: float) -> float | str:
    return value if math.isfinite(value) else json.dumps(value)


def _fraction(ticks: int, digits: int) -> str:
    return f".{ticks:0{digits}d}" if ticks else ""


def _clock(ticks: int, digits: int) -> str:
    seconds, fraction = divmod(abs(ticks), 10**digits)
    clock = f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
    return f"{'-' * (ticks < 0)}{clock}{_fraction(fraction, digits)}"


def _date(days: int) -> str:
    year, month, day = str(np.datetime64(days, "D")).rsplit("-", 2)
    sign = "-" if int(year) < 0 else "+" if int(year) > 9999 else ""
    return f"{sign}{abs(int(year)):04d}-{month}-{day}"


def _timestamp(ticks: int, digits: int) -> str:
    days, time = divmod(ticks, 86_400 * 10**digits)
    return f"{_date(days)}T{_clock(time, digits)}"


def _duration(ticks: int, digits: int) -> str:
    seconds, fraction = divmod(abs(ticks), 10**digits)
    return f"{'-' * (ticks < 0)}PT{seconds}{_fraction(fraction, digits)}S"


_RENDERERS: dict[str, Convert] = {
    "float": lambda value: _float(float(str(np.float32(value)))),
    "double": _float,
    "decimal": lambda value: format(value, "f"),
    "binary": lambda value: base64.b64encode(value).decode(),
    "date": _date,
    "timestamp": lambda value: _timestamp(value, 6) + "+00:00",
    "timestamp_ntz": partial(_timestamp, digits=6),
    "timestamp_ns": partial(_timestamp, digits=9),
    "time": partial(_clock, digits=6),
    "time_ns": partial(_clock, digits=9),
    "duration": partial(_duration, digits=6),
    "duration_ns": partial(_duration, digits=9),
}


def exact_number(value: Any) -> Decimal:
    try:
        number = Decimal(value)
    except (InvalidOperation, TypeError, ValueError):
        raise BadRecord("is not a number") from None
    if not number.is_finite():
        raise BadRecord("is not a finite number")
    if max(abs(number.adjusted()), len(number.as_tuple().digits)) > MAX_DIGITS:
        raise BadRecord(f"has more than {MAX_DIGITS:,} digits")
    return number


def fit_decimal(number: Decimal, type_: ColumnType) -> Decimal:
    """The same number at the type's scale. Decimal's own arithmetic would round at 28 digits."""
    numerator, denominator = number.as_integer_ratio()
    unscaled, remainder = divmod(numerator * 10**type_.scale, denominator)
    if remainder or abs(unscaled) >= 10**type_.precision:
        raise BadRecord(f"does not fit {type_}")
    return Decimal(f"{unscaled}E-{type_.scale}")


def fit_integer(number: Decimal | int, bits: int) -> int:
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1) or number != int(number):
        raise BadRecord(f"is not a whole number of {bits} bits")
    return int(number)


def converter(source: ColumnType, target: ColumnType) -> Convert | None:
    """A function that converts exactly or raises BadRecord. None if the types are unrelated."""
    if source == target:
        return lambda value: value
    if target.kind == "string":
        return partial(to_text, type_=source)
    if source.kind in {*_NUMBERS, "string"} and target.kind in _NUMBERS:
        return partial(_convert_number, source=source, target=target)
    if source.kind in TICKS and TICKS[source.kind][0] == TICKS.get(target.kind, "?")[0]:
        return partial(_convert_ticks, source=source, target=target)
    if source.kind == target.kind and source.kind in ("array", "map"):
        element = converter(source.element, target.element)
        return each(source.kind, element) if element else None
    return None


def each(kind: str, convert: Convert) -> Convert:
    """Apply a conversion to the values of an array or map, leaving nulls alone."""
    if kind == "array":
        return lambda items: [None if item is None else convert(item) for item in items]
    return lambda pairs: [(key, None if item is None else convert(item)) for key, item in pairs]


def _convert_number(value: Any, source: ColumnType, target: ColumnType) -> Any:
    if (source.kind, target.kind) == ("float", "double"):
        return value
    # A float counts as the digits it prints, not as its binary expansion.
    number = exact_number(to_text(value, source))
    if target.kind == "decimal":
        return fit_decimal(number, target)
    if target.kind == "decimal_text":
        return format(number, "f")
    if target.kind in _BITS:
        return fit_integer(number, _BITS[target.kind])
    with np.errstate(over="ignore"):
        if exact_number(to_text(float(number), target)) != number:
            raise BadRecord(f"does not fit {target}")
    return float(number)


def _convert_ticks(value: int, source: ColumnType, target: ColumnType) -> int:
    ticks, remainder = divmod(value * TICKS[source.kind][1], TICKS[target.kind][1])
    if remainder:
        raise BadRecord(f"is more precise than {target}")
    return fit_integer(ticks, 64)
