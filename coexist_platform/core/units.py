"""Sizes, durations and shares, as people write and read them."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

_BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}
_BYTES |= {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SECONDS |= {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_SECONDS |= {f"{unit}s": seconds for unit, seconds in _SECONDS.items() if len(unit) > 1}
_QUANTITY = re.compile(r"\s*(\d{1,12}(?:\.\d+)?)\s*([a-z%]+)\s*")


def _quantity(written: object, units: dict[str, int], example: str) -> float:
    match = _QUANTITY.fullmatch(str(written).lower())
    if not match or match[2] not in units:
        raise ValueError(f"Write a number and a unit, such as `{example}`.")
    return float(match[1]) * units[match[2]]


def parse_size(written: object) -> int:
    return written if type(written) is int else round(_quantity(written, _BYTES, "32 MB"))


def parse_duration(written: object) -> timedelta:
    if isinstance(written, timedelta):
        return written
    return timedelta(seconds=min(_quantity(written, _SECONDS, "15m"), 200 * 365 * 86_400))


def _parse_daily_size(written: object) -> int:
    size = re.sub(r"\s*(/|per|a)\s*d(ay)?\s*$", "", str(written).lower())
    return round(_quantity(size, _BYTES, "20 GB/day"))


def _not_a_truth_value(written: object) -> object:
    if isinstance(written, bool):
        raise ValueError("Write a whole number.")
    return written


def _parse_share(written: object) -> float:
    return _quantity(written, {"%": 1}, "10%") / 100


def _exactly(amount: float, units: Mapping[str, int]) -> tuple[str, str]:
    """The shortest number that, with its unit, reads back as this amount."""
    numbers = {u: f"{amount / size:.6f}".rstrip("0").rstrip(".") for u, size in units.items()}
    exact = [unit for unit, number in numbers.items() if float(number) * units[unit] == amount]
    unit = min(exact or units, key=lambda unit: ("." in numbers[unit], len(numbers[unit])))
    return numbers[unit], unit


def written_duration(duration: timedelta) -> str:
    return "".join(_exactly(duration.total_seconds(), {unit: _SECONDS[unit] for unit in "smhd"}))


def written_daily_size(size: int) -> str:
    units = ("B", "kB", "MB", "GB", "TB", "MiB", "GiB", "TiB")
    return " ".join(_exactly(size, {unit: _BYTES[unit.lower()] for unit in units})) + "/day"


def _as_text(example: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "pattern": r"^\s*(\d|\$\{)", "examples": [example]})


Size = Annotated[int, BeforeValidator(parse_size, json_schema_input_type=str | int)]
DailySize = Annotated[
    int,
    BeforeValidator(_parse_daily_size),
    PlainSerializer(written_daily_size, when_used="json"),
    _as_text("20 GB/day"),
]
Whole = Annotated[int, BeforeValidator(_not_a_truth_value)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(written_duration, when_used="json"),
    _as_text("7d"),
]
Share = Annotated[
    float,
    BeforeValidator(_parse_share),
    PlainSerializer(lambda share: f"{round(share * 100, 9):f}".rstrip("0").rstrip(".") + "%"),
    _as_text("10%"),
]


def format_size(size: float) -> str:
    for unit in ("TB", "GB", "MB", "kB"):
        if size >= _BYTES[unit.lower()]:
            return f"{size / _BYTES[unit.lower()]:.1f} {unit}"
    return f"{size:.0f} B"


def format_seconds(seconds: float) -> str:
    for unit in ("d", "h", "min"):
        if seconds >= 2 * _SECONDS[unit]:
            return f"{float(f'{seconds / _SECONDS[unit]:.3g}'):,g} {unit}"
    return f"{seconds:.1f} s"


def format_duration(duration: timedelta) -> str:
    """Exactly, as a table file would give it."""
    left, parts = round(duration.total_seconds()), []
    for unit in ("d", "h", "m", "s"):
        number, left = divmod(left, _SECONDS[unit])
        parts += [f"{number}{unit}"] if number else []
    return " ".join(parts) or "0s"


def format_moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
