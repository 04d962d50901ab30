"""Stores check states, the alerts raised when they change, and each channel's progress."""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import alert_channels, alerts, check_states

RUN = "run"
"""The check name in an alert for a failed run, whose subject is the job."""

_KEPT = 30 * 86_400
_RECENT = 3600


Caveat = Literal["paused", "pending", "unchecked"]
"""Why a check that has not failed is not shown as passed."""


class CheckState(NamedTuple):
    subject: str
    check_name: str
    passed: bool
    message: str
    caveat: Caveat | None = None
    at: float | None = None
    """When it was evaluated, if it is recorded some time after that."""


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
    def __init__(self, database: Database, trusted_now: Callable[[], datetime]) -> None:
        self._database, self._trusted_now = database, trusted_now

    def record_checks(self, results: Iterable[CheckState]) -> None:
        """A change between passing and failing raises an alert. A first pass does not."""
        if not (results := list(results)):
            return
        with self._database.transaction() as connection:
            now, subjects = time.time(), {result.subject for result in results}
            theirs = check_states.select().where(check_states.c.subject.in_(subjects))
            stored = {(row.subject, row.check_name): row for row in connection.execute(theirs)}
            before, latest, changed = {key: row.passed for key, row in stored.items()}, {}, []
            for result in results:
                key, at = (result.subject, result.check_name), result.at or now
                if key in stored and at < (stored[key].at or 0) <= now:
                    continue  # A later evaluation got here first.
                if result.passed != before.get(key, True):
                    changed.append(result)
                before[key], latest[key] = result.passed, result._replace(at=at)
            if changed:
                self._add(connection, changed)
            same = check_states.delete().filter_by(
                subject=sa.bindparam("subject"), check_name=sa.bindparam("check_name")
            )
            if states := [result._asdict() for result in latest.values()]:
                connection.execute(same, states)
                connection.execute(check_states.insert(), states)

    def record_failed_run(self, job: str, message: str) -> None:
        with self._database.transaction() as connection:
            if not connection.execute(alerts.select().filter_by(message=message)).first():
                self._add(connection, [CheckState(job, RUN, False, message)])

    def check_states(self, subjects: Collection[str] | None = None) -> dict[tuple[str, str], bool]:
        query = sa.select(check_states.c.subject, check_states.c.check_name, check_states.c.passed)
        query = query if subjects is None else query.where(check_states.c.subject.in_(subjects))
        with self._database.transaction() as connection:
            return {
                (subject, check): passed for subject, check, passed in connection.execute(query)
            }

    def checks_not_passed(self) -> list[CheckState]:
        columns = check_states.c
        message = sa.func.coalesce(columns.message, "")
        query = sa.select(
            columns.subject, columns.check_name, columns.passed, message, columns.caveat
        )
        query = query.where(~columns.passed | columns.caveat.is_not(None))
        with self._database.transaction() as connection:
            return [
                CheckState(*row)
                for row in connection.execute(query.order_by(*check_states.primary_key))
            ]

    def evaluated_at(self, check: str) -> dict[str, float]:
        """For each subject, when that check was last evaluated."""
        query = sa.select(check_states.c.subject, check_states.c.at).filter_by(check_name=check)
        with self._database.transaction() as connection:
            return {subject: at for subject, at in connection.execute(query) if at}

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

    def _add(self, connection: sa.Connection, results: Iterable[CheckState]) -> None:
        now, is_old = time.time(), alerts.c.at < self._trusted_now().timestamp() - _KEPT
        connection.execute(alerts.delete().where(is_old))
        for result in results:
            key = {"subject": result.subject, "check_name": result.check_name}
            recent = sa.select(sa.func.count(alerts.c.id)).filter_by(**key)
            repeats = connection.scalar(recent.where(alerts.c.at > now - _RECENT))
            row = {"passed": result.passed, "message": result.message, "repeats": repeats}
            connection.execute(alerts.insert().values(at=now, **key, **row))
