"""Cron schedules, in UTC."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
# Dagster parses the text again, and agrees with cronsim only on the classic forms.
_ITEM = r"(\*|(\d+|[A-Za-z]{3})(-(\d+|[A-Za-z]{3}))?)(/\d+)?"
_PLAIN = re.compile(" ".join([f"{_ITEM}(,{_ITEM})*"] * 5), re.ASCII)
_START = datetime(2023, 12, 31, 23, 59, tzinfo=UTC)
_DAY = timedelta(days=1)


@cache
def longest_gap(cron: str) -> timedelta:
    """The longest time from one tick to the next."""
    in_a_day, days = _ticks_and_days(cron)
    between_days = max(b - a for a, b in pairwise(islice(days, 400)))
    overnight = between_days - (in_a_day[-1] - in_a_day[0])
    return max([overnight, *(b - a for a, b in pairwise(in_a_day))])


@cache
def mean_gap(cron: str) -> timedelta:
    in_a_day, days = _ticks_and_days(cron)
    first, *_, last = islice(days, 85)
    return (last - first) / 84 / len(in_a_day)


@cache
def explained(cron: str) -> str:
    """For example, "At 03:15 every day"."""
    return CronSim(cron, _START).explain()


def _ticks_and_days(cron: str) -> tuple[list[datetime], CronSim]:
    """The ticks within one day, and the days that have them."""
    minute, hour, days = cron.split(maxsplit=2)
    clock = islice(CronSim(f"{minute} {hour} * * *", _START), 24 * 60)
    return [tick for tick in clock if tick <= _START + _DAY], CronSim(f"0 0 {days}", _START)


def _cron(written: str) -> str:
    cron = _ALIASES.get(written.strip(), " ".join(written.split()))
    try:
        if not _PLAIN.fullmatch(cron):
            raise ValueError
        longest_gap(cron)
    except (CronSimError, ValueError):
        raise ValueError('Write five cron fields in quotes, such as `"0 * * * *"`.') from None
    return cron


Cron = Annotated[str, AfterValidator(_cron)]
