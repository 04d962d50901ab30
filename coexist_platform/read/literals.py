"""Converts a filter value exactly to its column's type. Accepts any text that `show` prints."""

import base64
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.values import exact_number, fit_decimal, fit_integer

_DAY = 86_400
_LOCAL_TIME = re.compile(r"\+?(-?\d{4,7}-\d\d-\d\d)(?:[T ](\d\d:[\d:.]+))?")


def literal(value: Any, type_: ColumnType) -> Any:
    """An Arrow scalar; a Decimal for a number that is stored as text."""
    if value is None or type_.children:
        raise TypeError
    if type_.kind == "decimal_text":
        return exact_number(str(value))
    if type_.kind == "boolean":
        return pa.scalar(str(value)).cast(pa.bool_())
    return pa.scalar(_plain(value, type_), stored_type(type_))


def _plain(value: Any, type_: ColumnType) -> Any:
    text, per_second = str(value), 10**9 if type_.kind.endswith("_ns") else 10**6
    match type_.kind:
        case "string":
            return text
        case "binary":
            return base64.b64decode(value, validate=True) if isinstance(value, str) else value
        case "float" | "double":
            return float(value)
        case "decimal":
            return fit_decimal(exact_number(text), type_)
        case "int" | "long":
            return fit_integer(exact_number(text), 64)
        case "timestamp" if not text.endswith("+00:00"):
            return datetime.fromisoformat(text).astimezone(UTC)
        case "date":
            return fit_integer(_since_1970(text) / _DAY, 32)
        case "timestamp":
            return fit_integer(_since_1970(text.removesuffix("+00:00")) * per_second, 64)
        case "timestamp_ntz" | "timestamp_ns":
            return fit_integer(_since_1970(text) * per_second, 64)
    return fit_integer(_seconds(value) * per_second, 64)


def _since_1970(text: str) -> Decimal:
    if not (match := _LOCAL_TIME.fullmatch(text)):
        raise ValueError
    days = int(np.datetime64(match[1], "D").astype(int))
    return days * _DAY + _seconds(match[2] or "0")


def _seconds(value: Any) -> Decimal:
    """From a timedelta, `-838:59:59.5` or `PT90.5S`."""
    if isinstance(value, timedelta):
        return Decimal(value // timedelta(microseconds=1)) / 10**6
    parts = str(value).removeprefix("-").removeprefix("PT").removesuffix("S").split(":")
    units = (3600, 60, 1) if len(parts) > 1 else (1,)
    seconds = sum((exact_number(p) * units[n] for n, p in enumerate(parts)), Decimal(0))
    return -seconds if str(value).startswith("-") else seconds
