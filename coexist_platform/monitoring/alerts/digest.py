"""Combines several alerts into one message."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from coexist_platform.core.remarks import by_text, in_general, some_of
from coexist_platform.core.units import count
from coexist_platform.ledger.alerts import RUN, Alert

_MOST_LINES = 20
_MOST_NAMES = 8


@dataclass(frozen=True)
class Digest:
    project: str
    title: str
    lines: Sequence[str]
    alerts: Sequence[Alert]

    @property
    def text(self) -> str:
        return "\n".join([self.title, *self.lines])


def digest(project: str, alerts: Sequence[Alert]) -> Digest:
    """Summarize each check's latest state. Failures with the same message share a line."""
    latest = {(alert.subject, alert.check_name): alert for alert in alerts}
    changes = Counter((alert.subject, alert.check_name) for alert in alerts)
    failed = [(alert.subject, alert.message) for alert in latest.values() if not alert.passed]
    shared = by_text(failed)
    groups: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for (subject, check), alert in latest.items():
        times = changes[subject, check]
        often = f" ({times} {'times' if check == RUN else 'changes'})" if times > 1 else ""
        message = alert.message if alert.message in shared else in_general(subject, alert.message)
        groups[alert.passed, "" if alert.passed else message].append(f"{subject} {check}{often}")
    lines = [
        f"Recovered: {some_of(names, _MOST_NAMES)}."
        if passed
        else f"Failed: {some_of(names, _MOST_NAMES)}. {message}"
        for (passed, message), names in sorted(groups.items(), key=lambda group: group[0][0])
    ]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"And {len(lines) - _MOST_LINES} more: see `coexist alerts`."]
    return Digest(project, f"{project}: {_summary(latest.values())}", lines, alerts)


def _summary(latest: Iterable[Alert]) -> str:
    kinds = Counter(("run" if a.check_name == RUN else "check", a.passed) for a in latest)
    return ", ".join(
        f"{count(number, noun)} {'recovered' if passed else 'failed'}"
        for (noun, passed), number in sorted(kinds.items(), key=lambda kind: kind[0][1])
    )
