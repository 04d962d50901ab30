"""Each table's state and lag, printed once or kept up to date."""

import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from coexist_platform.cli.terminal import grid, visible
from coexist_platform.context import Context
from coexist_platform.core.units import format_duration, format_seconds
from coexist_platform.monitoring.status import TableStatus, table_statuses, view_summary

_SECONDS_BETWEEN_LOGGED_BOARDS = 10


def render(statuses: Sequence[TableStatus]) -> str:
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
    remarks: dict[str, list[str]] = {}
    for status in statuses:
        views = view_summary(status.view_age_seconds, status.view_instants)
        views += [f"{status.conflicts:,} open in `coexist conflicts`."] * bool(status.conflicts)
        troubles = (status.problem, status.proposal, *status.notices)
        for remark in filter(None, (*troubles, *views, _retention(status), _pace(status))):
            remarks.setdefault(remark, []).append(status.table)
    lines = [visible(f"{', '.join(tables)}: {remark}") for remark, tables in remarks.items()]
    return "\n".join([grid(header, rows, right=range(2, 6)), *([""] if lines else []), *lines])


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
