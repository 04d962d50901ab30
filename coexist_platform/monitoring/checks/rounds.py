"""Evaluates a large project's checks a share at a time."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from coexist_platform.monitoring.checks.catalog import CheckResult, evaluate
from coexist_platform.monitoring.checks.inspection import Inspection

_FEWEST_TABLES, _ROUNDS_FOR_ALL = 20, 8
_COMMON_FROM = 3

States = Mapping[tuple[str, str], bool]
"""Whether each table's checks passed when they were last evaluated."""


def after(last: str, names: Iterable[str]) -> list[str]:
    """In rotation."""
    return sorted(names, key=lambda name: (name <= last, name))


def next_tables(tables: Sequence[str], last: str, states: States) -> list[str]:
    """Those after `last`, and before them a few that are new or have just been approved."""
    in_turn = after(last, tables)
    share = in_turn[: max(_FEWEST_TABLES, math.ceil(len(tables) / _ROUNDS_FOR_ALL))]
    urgent = [t for t in in_turn[len(share) :] if not states.get((t, "approved"))]
    urgent += [t for t in in_turn[len(share) :] if states.get((t, "captured")) is False]
    return [*dict.fromkeys(urgent if len(urgent) <= _FEWEST_TABLES else ()), *share]


def in_the_others(
    inspection: Inspection,
    results: Sequence[CheckResult],
    tables: Sequence[str],
    states: States,
    deadline: float,
) -> list[CheckResult]:
    """A check that has changed in several tables is run on all, so that it makes one alert."""
    changed = Counter(r.check for r in results if states.get((r.table, r.check), True) != r.passed)
    common = [check for check, times in changed.items() if times >= _COMMON_FROM]
    done, found = {result.table for result in results}, []
    for table in (table for table in tables if common and table not in done):
        if time.monotonic() < deadline:
            found += evaluate(inspection, table, common)
    return found
