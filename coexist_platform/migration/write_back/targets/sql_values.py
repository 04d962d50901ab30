"""Fits a value to a database's column, exactly or not at all. A database would round in silence."""

import json
import math
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import exact_number, fit_integer

Fit = Callable[[Any], Any]


def fitter(type_: sa.types.TypeEngine[Any], dialect: str) -> Fit:
    """Takes a value that is not null. What the column gives back is equal to the result."""
    if isinstance(type_, sa.ARRAY):
        fit = fitter(type_.item_type, dialect)
        return lambda items: [None if item is None else fit(item) for item in items]
    usual_digits = 0 if dialect == "mysql" else 6
    digits = next(
        (n for name in ("precision", "fsp") if (n := getattr(type_, name, None)) is not None),
        usual_digits,
    )
    is_single = dialect != "sqlite" and isinstance(type_, sa.REAL | mysql.FLOAT)
    fits: list[tuple[Any, Fit]] = [
        (sa.Boolean, _truth),
        (sa.Integer, _whole),
        (sa.Float, partial(_float, is_single=is_single)),
        (sa.Numeric, partial(_decimal, scale=_scale(type_))),
        (sa.JSON, json.loads),
        (sa.Uuid, lambda value: UUID(str(value))),
        (
            sa.String,
            partial(
                _text, length=getattr(type_, "length", None), is_padded=isinstance(type_, sa.CHAR)
            ),
        ),
        (sa.DateTime, partial(_moment, digits=digits, has_zone=getattr(type_, "timezone", False))),
        (sa.Date, _day),
        (sa.Time, partial(_precise, digits=digits)),
    ]
    return partial(
        _checked, next((fit for kind, fit in fits if isinstance(type_, kind)), _as_it_is)
    )


def read_back(type_: sa.types.TypeEngine[Any]) -> Fit | None:
    """For the driver's value, where it differs from what was written."""
    return (lambda text: text.rstrip(" ")) if isinstance(type_, sa.CHAR) else None


def _checked(fit: Fit, value: Any) -> Any:
    try:
        return fit(value)
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        raise BadRecord("is not of its column's type") from None


def _as_it_is(value: Any) -> Any:
    return value


def _scale(type_: sa.types.TypeEngine[Any]) -> int | None:
    return getattr(type_, "scale", None) or 0 if getattr(type_, "precision", None) else None


def _truth(value: Any) -> bool:
    if (text := str(value).lower()) not in ("true", "false", "1", "0"):
        raise BadRecord("is neither true nor false")
    return text in ("true", "1")


def _whole(value: Any) -> int:
    if isinstance(value, int):
        return int(value)
    number = fit_integer(exact_number(value), 65)
    if isinstance(value, str) and value != str(number):
        raise BadRecord("would lose how it is written")
    return number


def _float(value: Any, *, is_single: bool) -> float:
    if math.isnan(number := float(value)):
        return number
    if is_single:
        [held] = struct.unpack("f", struct.pack("f", number))
        shortest = next(
            s
            for n in range(1, 10)
            if struct.pack("f", s := float(f"{held:.{n}g}")) == struct.pack("f", held)
        )
        if number not in (held, shortest):
            raise BadRecord("has more digits than its column")
        return shortest
    if Decimal(repr(number)) != Decimal(str(value)):
        raise BadRecord("has more digits than its column")
    return number


def _decimal(value: Any, scale: int | None) -> Decimal:
    number = value if isinstance(value, Decimal) else Decimal(str(value))
    if scale is not None and number.is_finite() and 10**scale % number.as_integer_ratio()[1]:
        raise BadRecord("has more decimals than its column")
    return number


def _text(value: Any, length: int | None, *, is_padded: bool) -> str:
    if not isinstance(value, str):
        value = value.isoformat() if isinstance(value, date | time) else str(value).lower()
    text: str = value.rstrip(" ") if is_padded else value
    if length and len(text) > length:
        raise BadRecord("is longer than its column")
    return text


def _moment(value: date, digits: int, *, has_zone: bool) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time.min)
    moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return _precise(moment.replace(tzinfo=UTC if has_zone else None), digits)  # type: ignore[no-any-return]


def _day(value: date) -> date:
    if isinstance(value, datetime) and value.time() != time.min:
        raise BadRecord("has a time of day, which its column has not")
    return date(value.year, value.month, value.day)


def _precise(value: Any, digits: int) -> Any:
    if value.microsecond % 10 ** max(0, 6 - digits):
        raise BadRecord("is more precise than its column")
    return value
