"""Debezium's dates and times, read into days and microseconds."""

import re
from collections.abc import Callable

import numpy as np

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import MICROS_PER_DAY
from coexist_platform.project.table_spec import InfinityPolicy

_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896
_FIRST_MICRO, _LAST_MICRO = _FIRST_DAY * MICROS_PER_DAY, (_LAST_DAY + 1) * MICROS_PER_DAY - 1
_CLAMPED = {
    "date": (_FIRST_DAY, _LAST_DAY),
    "timestamp": (_FIRST_MICRO, _LAST_MICRO),
    "timestamp_ns": (-(2**63) + 1, 2**63 - 1),
}

# PostgreSQL's infinite dates overflow the connector's 32 bits, so both arrive negative.
_INFINITE_DAYS = {-2_147_472_692: 1, -2_147_472_691: -1}
# No database has a finite value this far out: 292,000 years, or the very end of 64 bits.
FARTHEST_DAY = 106_000_000
FARTHEST_TICK = 9_223_372_036_000_000_000
_INFINITE_TEXT = {"infinity": 1, "+infinity": 1, "-infinity": -1}

TIME_FORMS = {
    **dict.fromkeys(("Date", "IsoDate"), "date"),
    **dict.fromkeys(("Time", "MicroTime", "NanoTime", "IsoTime"), "time"),
    **dict.fromkeys(("Timestamp", "MicroTimestamp", "NanoTimestamp", "IsoTimestamp"), "timestamp"),
}
"""What each measures. The connector's `time.precision.mode` chooses among them."""

_DATE = r"(?P<date>[+-]?\d{4,6}-\d\d-\d\d)"
_CLOCK = r"(?P<hour>\d{2,3}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:\.(?P<part>\d{1,9}))?)?"
_ZONE = r"(?:Z|(?P<sign>[+-])(?P<zone>\d\d(?::\d\d){0,2}))?"
_ISO_DATE = re.compile(f"{_DATE}Z?", re.ASCII)
_ISO_TIME = re.compile(f"(?P<minus>-)?{_CLOCK}Z?", re.ASCII)
_ISO_TIMESTAMP = re.compile(f"{_DATE}[T ]{_CLOCK}{_ZONE}", re.ASCII)


class Temporals:
    """Readers that treat infinity as one table has chosen."""

    def __init__(self, on_infinity: InfinityPolicy) -> None:
        self._policy = on_infinity

    def days(self, value: int) -> int | None:
        if abs(value) < FARTHEST_DAY:
            return value
        return self._infinite("date", _INFINITE_DAYS.get(value, value))

    def ticks(self, kind: str, factor: int) -> Callable[[int], int | None]:
        def read(value: int) -> int | None:
            if abs(value) * factor < FARTHEST_TICK:
                return value * factor
            return self._infinite(kind, value)

        return read

    def iso_date(self, text: str) -> int | None:
        if text.lower() in _INFINITE_TEXT:
            return self._infinite("date", _INFINITE_TEXT[text.lower()])
        return _days(_match(_ISO_DATE, text)["date"])

    def iso_timestamp(self, text: str) -> int | None:
        if text.lower() in _INFINITE_TEXT:
            return self._infinite("timestamp", _INFINITE_TEXT[text.lower()])
        parts = _match(_ISO_TIMESTAMP, text)
        zone = zip((parts["zone"] or "0").split(":"), (3600, 60, 1), strict=False)
        offset = sum(int(number) * unit for number, unit in zone) * int(f"{parts['sign'] or ''}1")
        micros = _days(parts["date"]) * MICROS_PER_DAY + _micros(parts) - offset * 10**6
        return self.ticks("timestamp", 1)(micros)

    def _infinite(self, kind: str, sign: int) -> int | None:
        if self._policy == "set_aside":
            raise BadRecord(
                "is infinite, which Hudi cannot store; "
                "add `on_infinity: clamp` or `on_infinity: set_null` to the table file"
            )
        return _CLAMPED[kind][sign > 0] if self._policy == "clamp" else None


def iso_time(text: str) -> int:
    parts = _match(_ISO_TIME, text)
    return -_micros(parts) if parts["minus"] else _micros(parts)


def iso_nanos(text: str, measure: str) -> int:
    """Of a date, a time or a local timestamp, however far away or fine it is."""
    patterns = {"date": _ISO_DATE, "time": _ISO_TIME, "timestamp": _ISO_TIMESTAMP}
    parts = _match(patterns[measure], text)
    if measure == "time":
        return -_nanos(parts) if parts["minus"] else _nanos(parts)
    return _days(parts["date"]) * MICROS_PER_DAY * 1000 + (measure != "date" and _nanos(parts))


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise BadRecord("is not an ISO 8601 date or time")


def _days(date: str) -> int:
    try:
        return int(np.datetime64(date.lstrip("+"), "D").astype(np.int64))
    except ValueError:
        raise BadRecord("is not a day of the calendar") from None


def _micros(parts: re.Match[str]) -> int:
    micros, nanos = divmod(_nanos(parts), 1000)
    if nanos:
        raise BadRecord("is finer than a microsecond; store it as `string` under `types`")
    return micros


def _nanos(parts: re.Match[str]) -> int:
    seconds = int(parts["hour"]) * 3600 + int(parts["minute"]) * 60 + int(parts["second"] or 0)
    return seconds * 10**9 + int((parts["part"] or "").ljust(9, "0"))
