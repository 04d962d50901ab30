"""A place in a table's history, and the ways a person names one."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple

from pydantic import Field

from coexist_platform.core.errors import UsageError
from coexist_platform.core.frozen import Frozen

When = str | date | datetime

_YEARS = range(1971, 9999)


class SourceCommit(Frozen):
    position: str
    transaction: str
    time_ms: int = 0


class Cut(Frozen):
    """Leaves out one source commit and those after it."""

    commit: SourceCommit
    after_sequence: int
    """No change up to this one is left out."""


class Point(Frozen):
    """What a read saw. The ledger stores these, as cursors and as the record of reads."""

    format: Literal[1] = 1
    instant: str
    sequence: int
    width: int
    """How many columns the table had. They are only ever added, at the end."""
    written_ms: int | None = None
    """When that change was journaled. A table restored from a backup uses its number again."""
    key_types: dict[str, str] = Field(default_factory=dict)
    """As its reader was given them."""
    cut: Cut | None = None

    @property
    def unchanged_through(self) -> int:
        """The journal has to hold every change after this one, to show the table as it was."""
        return self.cut.after_sequence if self.cut else self.sequence

    @property
    def cut_at(self) -> datetime | None:
        return from_ms(self.cut.commit.time_ms) if self.cut else None


class AskedTime(NamedTuple):
    at: datetime
    is_instant: bool = False
    """An instant names a commit by its start. At an ordinary time, a commit has to have ended."""

    @property
    def ms(self) -> int:
        return (self.at - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)


def parse_when(given: When, place: str, time_of_day: time = time.max) -> AskedTime:
    """A time without a zone is local. A date is by default the end of that day, as in a ledger."""
    with suppress(ValueError, OverflowError, TypeError):
        moment = _moment(given.strip() if isinstance(given, str) else given, time_of_day)
        if moment.at.year in _YEARS:
            return moment
    remedy = "Give an instant of 17 digits, a date, or a time such as 2026-03-31T16:00+02:00."
    raise UsageError(place, f"`{given}` is not a time in a table's life.", remedy)


def _moment(given: When, time_of_day: time) -> AskedTime:
    if isinstance(given, str):
        if re.fullmatch(r"\d{17}", given):
            return AskedTime(instant_moment(given), is_instant=True)
        is_day = len(given) <= len("2026-03-31")
        given = date.fromisoformat(given) if is_day else datetime.fromisoformat(given)
    if not isinstance(given, datetime):
        given = datetime.combine(given, time_of_day)
    # Through text, since pandas' own timestamps do not convert without a zone.
    return AskedTime(datetime.fromisoformat(given.isoformat()).astimezone(UTC))


def instant_moment(instant: str) -> datetime:
    return datetime.strptime(f"{instant}000", "%Y%m%d%H%M%S%f").replace(tzinfo=UTC)


def instant_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y%m%d%H%M%S%f")[:-3]


def from_ms(ms: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms)
