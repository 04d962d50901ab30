"""What the checks last found, with the tables that are alike taken together."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from coexist_platform.context import Context
from coexist_platform.core.remarks import by_text
from coexist_platform.core.units import count
from coexist_platform.ledger.alerts import Caveat, CheckState

Outcome = Literal["failed"] | Caveat
_GRAVEST_FIRST: tuple[Outcome, ...] = ("failed", "paused", "pending", "unchecked")
# Three times what a round of a thousand tables takes.
_CURRENT_FOR = 900
_NOT_LATELY = "Not checked in the last 15 minutes. See that the sensor `table_health` runs."


@dataclass(frozen=True)
class Concern:
    outcome: Outcome
    checks: tuple[str, ...]
    tables: tuple[str, ...]
    message: str


def concerns(ctx: Context) -> list[Concern]:
    """From the ledger, so it is quick and needs no source to answer."""
    states = defaultdict[tuple[Outcome, str], list[CheckState]](list)
    for state in _not_passed(ctx):
        outcome = state.caveat if state.passed and state.caveat else "failed"
        states[outcome, state.check_name].append(state)
    checks = defaultdict[tuple[Outcome, tuple[str, ...], str], list[str]](list)
    for (outcome, check), its in states.items():
        for message, tables in by_text((one.subject, one.message) for one in its).items():
            checks[outcome, tuple(tables), message].append(check)
    found = [Concern(o, tuple(names), tables, text) for (o, tables, text), names in checks.items()]
    return sorted(found, key=lambda one: (_GRAVEST_FIRST.index(one.outcome), one.tables))


def summary_of(found: list[Concern], tables: int) -> str:
    words = {
        "failed": "with a failed check",
        "paused": "paused",
        "pending": "with an erasure pending",
        "unchecked": "not fully checked",
    }
    affected = {o: {t for one in found if one.outcome == o for t in one.tables} for o in words}
    told = [f"{len(names):,} {words[outcome]}" for outcome, names in affected.items() if names]
    if not told:
        return f"{count(tables, 'table')}, and every check has passed."
    told = told if affected["failed"] else ["none with a failed check", *told]
    return f"{count(tables, 'table')}: {', '.join(told)}."


def _not_passed(ctx: Context) -> Iterator[CheckState]:
    names, alerts = set(ctx.project.names), ctx.ledger.alerts
    yield from (state for state in alerts.checks_not_passed() if state.subject in names)
    checked = alerts.evaluated_at("files_intact")
    for name in sorted(names):
        if abs(time.time() - checked.get(name, 0)) > _CURRENT_FOR:
            yield CheckState(name, "all", True, _NOT_LATELY, "unchecked")
