"""Each table's state and lag, printed once or kept up to date."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from coexist_platform.cli.terminal import grid, visible
from coexist_platform.context import Context
from coexist_platform.core.remarks import MANY_TABLES, by_text, some_of
from coexist_platform.core.units import count, format_duration, format_seconds
from coexist_platform.monitoring.status import TableStatus, table_statuses, view_summary

_SECONDS_BETWEEN_LOGGED_BOARDS = 10


def render(statuses: Sequence[TableStatus], *, detail: bool = False) -> str:
    """What is wrong comes first."""
    in_order = sorted(statuses, key=lambda status: status.is_well)
    if detail or len(statuses) <= MANY_TABLES:
        remarks = [(s.table, remark) for s in in_order for remark in _remarks(s)]
        return "\n".join([_grid(in_order), *[""] * bool(remarks), *_lines(remarks, len(statuses))])
    unwell = [status for status in statuses if not status.is_well]
    shown = [*unwell, *(s for s in in_order if s.is_well and s.state == "behind")][:MANY_TABLES]
    states = Counter(status.state.replace("_", " ") for status in in_order)
    told = ", ".join(f"{number:,} {state}" for state, number in states.items())
    needs = (
        f"{len(unwell):,} of {len(statuses):,} tables need attention." if unwell else "All is well."
    )
    lines = [
        needs,
        *_lines((s.table, text) for s in unwell for text in _troubles(s) if text),
    ]
    lines += [_grid(shown)] * bool(shown)
    noticed = [status.table for status in statuses if status.notices]
    lines += [f"There are notices for {some_of(noticed)}."] * bool(noticed)
    rows = sum(status.rows for status in statuses)
    return "\n".join([*lines, f"{told}; {count(rows, 'row')}. `--detail` lists every table."])


def _troubles(status: TableStatus) -> list[str | None]:
    stuck = (one.summary for one in status.write_back if one.needs_attention)
    return [status.problem, status.proposal, *stuck]


def _lines(remarks: Iterable[tuple[str, str]], most: int = 6) -> list[str]:
    return [visible(f"{some_of(names, most)}: {text}") for text, names in by_text(remarks).items()]


def _grid(statuses: Sequence[TableStatus]) -> str:
    header = ("TABLE", "STATE", "ROWS", "LAG (RECORDS)", "NEWEST CHANGE", "DEAD LETTERS")
    rows = [
        (
            status.table,
            status.state.replace("_", " "),
            f"{status.rows:,}",
            "-" if status.lag_records is None else f"{status.lag_records:,}",
            _ago(status.newest_change),
            f"{status.dead_letters:,}",
        )
        for status in statuses
    ]
    return grid(header, rows, right=range(2, 6))


def _remarks(status: TableStatus) -> Iterable[str]:
    views = view_summary(status.view_age_seconds, status.view_instants)
    views += [f"{status.conflicts:,} open in `coexist conflicts`."] * bool(status.conflicts)
    troubles = (
        status.problem,
        status.proposal,
        *status.notices,
        *(one.summary for one in status.write_back),
    )
    return filter(None, (*troubles, *views, _retention(status), _pace(status)))


def _retention(status: TableStatus) -> str | None:
    if status.retention_seconds is None or status.gone_within_seconds is None:
        return None
    back, gone = (
        format_duration(timedelta(seconds=seconds))
        for seconds in (status.retention_seconds, status.gone_within_seconds)
    )
    return f"Readable {back} back; a deleted row is gone within {gone}."


def _pace(status: TableStatus) -> str | None:
    if not (seconds := status.commit_interval_seconds):
        return None
    return f"Under steady traffic it commits every {format_duration(timedelta(seconds=seconds))}."


def _ago(moment: datetime | None) -> str:
    if moment is None:
        return "-"
    return f"{format_seconds(max(0, (datetime.now(UTC) - moment).total_seconds()))} ago"


class StatusBoard:
    """Redrawn in place on a terminal, and printed now and then into a log."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._console = Console(stderr=True, soft_wrap=True)
        self._live = (
            Live(console=self._console, auto_refresh=False) if sys.stderr.isatty() else None
        )
        self._next_print = 0.0
        self.latest: list[TableStatus] = []

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, text: str) -> None:
        self._console.print(Text(text))

    def refresh(self) -> list[TableStatus]:
        statuses = self.latest = table_statuses(self._ctx)
        if self._live:
            self._live.update(Text(f"\n{render(statuses)}"), refresh=True)
        elif time.monotonic() >= self._next_print:
            self._next_print = time.monotonic() + _SECONDS_BETWEEN_LOGGED_BOARDS
            self.say(f"\n{render(statuses)}")
        return statuses
