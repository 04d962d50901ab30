"""Batches and retries alerts for each channel. An alert stays in the ledger until delivered."""

import time
from collections.abc import Sequence
from dataclasses import replace

from coexist_platform.core.errors import Outage
from coexist_platform.ledger.alerts import Alert, ChannelState
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.monitoring.alerts.channels import send
from coexist_platform.monitoring.alerts.digest import digest
from coexist_platform.project.clock import is_waiting
from coexist_platform.project.project import Project

# One cause often fails several checks in a row, so the first waits a moment for the rest.
_QUIET, _LONGEST_GATHERING = 5, 30
_BETWEEN_MESSAGES = 60
_FLAPPING, _WAIT_IF_FLAPPING = 4, 3600
_FIRST_RETRY, _LONGEST_RETRY = 10, 900


def deliver(project: Project, ledger: Ledger) -> dict[str, str]:
    """Send the alerts that are due. Returns the outcome for each channel with pending alerts."""
    outcomes = {}
    for name, channel in project.settings.alerts.items():
        state, now = ledger.alerts.channel(name), time.time()
        if not (waiting := ledger.alerts.after(state.told_through)):
            continue
        if not _is_due(waiting, state, now):
            outcomes[name] = state.problem or f"{len(waiting)} waiting."
            continue
        try:
            send(name, channel, digest(project.root.name, waiting))
            state = ChannelState(told_through=waiting[-1].id, sent_at=now)
        except Outage as error:
            wait = min(_FIRST_RETRY * 2 ** min(state.failures, 10), _LONGEST_RETRY)
            state = replace(
                state, failures=state.failures + 1, retry_at=now + wait, problem=str(error)
            )
        ledger.alerts.save_channel(name, state)
        outcomes[name] = state.problem or f"{len(waiting)} sent."
    return outcomes


def _is_due(waiting: Sequence[Alert], state: ChannelState, now: float) -> bool:
    if is_waiting(max(state.retry_at, state.sent_at + _BETWEEN_MESSAGES), _LONGEST_RETRY):
        return False
    if not (fresh := [alert for alert in waiting if alert.repeats < _FLAPPING]):
        return abs(now - waiting[0].at) >= _WAIT_IF_FLAPPING
    return abs(now - fresh[-1].at) >= _QUIET or abs(now - fresh[0].at) >= _LONGEST_GATHERING
