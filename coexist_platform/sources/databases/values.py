"""A database driver's values, as the register stores them."""

from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from typing import Any

from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import Convert, converter, each, exact_number, fit_decimal

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_NUMBERS = ("int", "long", "decimal_text")


def driver_reader(type_: ColumnType) -> Convert:
    if type_.kind == "array":
        return each("array", driver_reader(type_.element))
    return partial(_read, type_=type_)


def _read(value: Any, type_: ColumnType) -> Any:
    kind = type_.kind
    if kind == "string":
        return str(value).lower() if isinstance(value, bool) else str(value)
    if kind == "decimal":
        return fit_decimal(exact_number(str(value)), type_)
    if isinstance(value, date | time | timedelta):
        return _ticks(value, kind)
    if kind in _NUMBERS and (kind == "decimal_text" or type(value) is not int):
        convert = converter(STRING, type_)
        assert convert is not None
        return convert(str(int(value) if isinstance(value, bool) else value))
    if kind in ("float", "double"):
        return float(exact_number(value) if isinstance(value, str) else value)
    return bool(value) if kind == "boolean" else value


def _ticks(value: date | time | timedelta, kind: str) -> int:
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value, UTC)
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time.min, UTC)
    if isinstance(value, datetime):
        value = value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH
    if kind == "date":
        return value.days
    if not kind.startswith(("time", "duration")):
        raise BadRecord("is a date or a time")
    return value // _MICROSECOND * (1000 if kind.endswith("_ns") else 1)
