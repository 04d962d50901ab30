"""Stores check states, the alerts raised when they change, and each channel's progress."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import alert_channels, alerts, check_states

RUN = "run"
"""The check name in an alert for a failed run, whose subject is the job."""

_KEPT = 30 * 86_400
_RECENT = 3600


@dataclass(frozen=True)
class Alert:
    id: int
    at: float
    subject: str
    check_name: str
    passed: bool
    message: str
    repeats: int
    """The number of alerts for the same subject and check in the previous hour."""

    def facts(self) -> dict[str, object]:
        """The alert as webhooks and `--json` show it."""
        at = datetime.fromtimestamp(self.at, UTC).isoformat()
        about = {"subject": self.subject, "check": self.check_name}
        return {"id": self.id, "at": at, **about, "passed": self.passed, "message": self.message}


@dataclass(frozen=True)
class ChannelState:
    told_through: int = 0
    sent_at: float = 0
    failures: int = 0
    retry_at: float = 0
    problem: str | None = None


class Alerts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record_checks(self, results: Iterable[tuple[str, str, bool, str]]) -> None:
        """Takes subject, check, whether it passed, and its message. A first pass is not sent."""
        with self._database.transaction() as connection:
            results = list(results)
            subjects = check_states.c.subject.in_({subject for subject, *_ in results})
            rows = connection.execute(check_states.select().where(subjects))
            states = {(row.subject, row.check_name): row.passed for row in rows}
            for subject, check, passed, message in results:
                key = {"subject": subject, "check_name": check}
                before, states[subject, check] = states.get((subject, check)), passed
                if before != passed:
                    connection.execute(check_states.delete().filter_by(**key))
                    connection.execute(check_states.insert().values(**key, passed=passed))
                    if before is not None or not passed:
                        _add(connection, subject, check, passed, message)

    def record_failed_run(self, job: str, message: str) -> None:
        with self._database.transaction() as connection:
            if not connection.execute(alerts.select().filter_by(message=message)).first():
                _add(connection, job, RUN, False, message)

    def check_states(self) -> dict[tuple[str, str], bool]:
        with self._database.transaction() as connection:
            rows = connection.execute(check_states.select())
            return {(row.subject, row.check_name): row.passed for row in rows}

    def after(self, alert_id: int) -> list[Alert]:
        query = alerts.select().where(alerts.c.id > alert_id).order_by(alerts.c.id)
        with self._database.transaction() as connection:
            return [Alert(**row) for row in connection.execute(query).mappings()]

    def channel(self, name: str) -> ChannelState:
        """The channel's state. A new channel skips alerts that are over an hour old."""
        with self._database.transaction() as connection:
            known = connection.execute(alert_channels.select().filter_by(name=name))
            if row := known.mappings().first():
                return ChannelState(**{column: row[column] for column in row if column != "name"})
            old = sa.select(sa.func.max(alerts.c.id)).where(alerts.c.at < time.time() - _RECENT)
            state = ChannelState(connection.scalar(old) or 0)
            connection.execute(alert_channels.insert().values(name=name, **asdict(state)))
            return state

    def save_channel(self, name: str, state: ChannelState) -> None:
        with self._database.transaction() as connection:
            connection.execute(alert_channels.update().filter_by(name=name).values(asdict(state)))


def _add(connection: sa.Connection, subject: str, check: str, passed: bool, message: str) -> None:
    now, key = time.time(), {"subject": subject, "check_name": check}
    connection.execute(alerts.delete().where(alerts.c.at < now - _KEPT))
    recent = sa.select(sa.func.count(alerts.c.id)).filter_by(**key)
    repeats = connection.scalar(recent.where(alerts.c.at > now - _RECENT))
    row = {"at": now, "passed": passed, "message": message, "repeats": repeats}
    connection.execute(alerts.insert().values(key | row))
