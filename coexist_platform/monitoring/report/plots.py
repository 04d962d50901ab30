"""Lays out a small plot over time, for a template to draw in SVG."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

LEFT, RIGHT, TOP, BOTTOM = 62, 356, 10, 130
_THINNEST = 3


class Mark(NamedTuple):
    series: str
    start: float
    end: float
    low: float
    high: float


class Box(NamedTuple):
    series: str
    x: float
    y: float
    width: float
    height: float
    label: str


@dataclass(frozen=True)
class Plot:
    title: str
    marks: Sequence[Mark]
    span: tuple[float, float]
    told: Callable[[float], str]

    @property
    def series(self) -> list[str]:
        return list(dict.fromkeys(mark.series for mark in self.marks))

    @property
    def levels(self) -> list[tuple[float, str]]:
        return [(self._y(self._top * share), self.told(self._top * share)) for share in (0, 0.5, 1)]

    @property
    def ends(self) -> list[str]:
        return [_moment(at) for at in self.span]

    @property
    def boxes(self) -> Iterator[Box]:
        """A mark with no height is drawn as a line, or as a dot if it has no width either."""
        for mark in self.marks:
            left, top = self._x(mark.start), self._y(mark.high)
            width, height = self._x(mark.end) - left, self._y(mark.low) - top
            if mark.low == mark.high:
                height = _THINNEST if width else 2 * _THINNEST
                left, top = left - (0 if width else _THINNEST), top - height / 2
            value = self.told(mark.high - mark.low or mark.high)
            label = f"{_moment(mark.start)}: {mark.series.replace('_', ' ')} {value}"
            yield Box(mark.series, left, top, 0.9 * width or height, height, label)

    @property
    def _top(self) -> float:
        return max(mark.high for mark in self.marks) or 1

    def _x(self, at: float) -> float:
        first, last = self.span
        return round(LEFT + (RIGHT - LEFT) * max(0, at - first) / (last - first), 1)

    def _y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / self._top, 1)


def _moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%d %b %H:%M}"
