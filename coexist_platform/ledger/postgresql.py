"""The ledger in PostgreSQL, whose locks work across machines."""

import hashlib
import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa

from coexist_platform.core.errors import Outage
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.database import TIMEOUT, Database
from coexist_platform.project.settings import PostgresqlSettings

_SCHEMA = "coexist"
_SESSION = {
    "search_path": _SCHEMA,
    "lock_timeout": f"{TIMEOUT}s",
    # Otherwise a frozen client would block all transactions, and a dead machine keep its locks.
    "idle_in_transaction_session_timeout": f"{TIMEOUT}s",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
    "synchronous_commit": "on",
    "default_transaction_isolation": "read committed",
}
_CLIENT = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": TIMEOUT * 1000}
# Unlike VACUUM FULL, this copies no dead row for an older snapshot's sake.
_REWRITE = "ALTER TABLE dead_letters ALTER raw_value TYPE bytea USING raw_value || ''::bytea"


class PostgresqlDatabase(Database):
    def __init__(self, settings: PostgresqlSettings) -> None:
        super().__init__(_engine(settings, os.getpid()), settings.url)

    def lock(self, path: Path) -> Lock:
        return _SharedLock(path, self._engine, self.place)

    def wipe(self) -> None:
        """Polls for the table lock: queueing behind a backup would block every ingest."""
        for _ in range(TIMEOUT):
            with self.transaction() as connection:
                connection.exec_driver_sql("SET LOCAL lock_timeout = '100ms'")
                try:
                    connection.exec_driver_sql(_REWRITE)
                    return
                except sa.exc.OperationalError as error:
                    if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                        raise
                    connection.rollback()
            time.sleep(1)
        cause = "Another program, such as a backup, keeps reading its dead letters."
        raise Outage(self.place, cause, "Try again when that has ended.")

    def residue(self) -> list[str]:
        """Only a superuser can inspect the pages, so this rewrites them instead."""
        self.wipe()
        return []

    def _take_turn(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_number('transaction')})")

    def _make_room(self, connection: sa.Connection) -> None:
        # Asked first, since a user who was given the schema may lack the right to create one.
        if not sa.inspect(connection).has_schema(_SCHEMA):
            connection.execute(sa.schema.CreateSchema(_SCHEMA))

    def _failure(self, error: BaseException | None) -> Outage:
        return _outage(self.place, error)


class _SharedLock(Lock):
    """An advisory lock, plus a file lock that protects this machine if the connection drops."""

    def __init__(self, path: Path, engine: sa.Engine, place: str) -> None:
        super().__init__(path)
        self._number = _number(f"{path.parent.name}/{path.name}")
        self._engine = engine
        self._place = place
        self._connection: sa.Connection | None = None

    def acquire(self, timeout: float) -> bool:
        deadline, is_taken = time.monotonic() + timeout, False
        if not super().acquire(timeout):
            return False
        try:
            is_taken = self._take(deadline - time.monotonic())
        finally:
            if not is_taken:
                self.release()
        return is_taken

    def release(self) -> None:
        if connection := self._connection:
            self._connection = None
            with suppress(sa.exc.SQLAlchemyError), connection:
                try:
                    connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")
                except BaseException:
                    connection.invalidate()  # Or it would return to the pool with the lock.
                    raise
        super().release()

    def confirm(self) -> None:
        assert self._connection is not None
        try:
            self._connection.exec_driver_sql("SELECT 1")
            self._connection.commit()
        except sa.exc.SQLAlchemyError:
            cause = "The ledger's connection broke, and a lock was lost with it."
            raise Outage(self._place, cause, "Try again.") from None

    def _take(self, timeout: float) -> bool:
        try:
            self._connection = connection = self._engine.connect()
            waited = f"SET LOCAL lock_timeout = {max(1, int(timeout * 1000))}"
            connection.exec_driver_sql(waited)
            # A wait that timed out would be an error in the server's log.
            function = "pg_advisory_lock" if timeout > 0 else "pg_try_advisory_lock"
            answer = connection.exec_driver_sql(f"SELECT {function}({self._number})").scalar()
            connection.commit()
        except sa.exc.DBAPIError as error:
            if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                raise _outage(self._place, error.orig) from None
            connection.rollback()
            return False
        return answer is not False


@cache
def _engine(settings: PostgresqlSettings, _process: int) -> sa.Engine:
    """One pool for each process, since a sensor opens the ledger every second."""
    password = settings.plain_password
    url = sa.make_url(settings.url).set(drivername="postgresql+psycopg", password=password)
    engine = sa.create_engine(
        url,
        connect_args=_CLIENT,
        hide_parameters=True,
        pool_size=4,
        max_overflow=-1,
        pool_pre_ping=True,
    )
    sa.event.listen(engine, "connect", _configure, insert=True)
    return engine


def _configure(connection: psycopg.Connection[Any], _: Any) -> None:
    for setting in _SESSION.items():
        connection.execute("SELECT set_config(%s, %s, false)", setting)
    connection.commit()


def _number(name: str) -> int:
    digest = hashlib.sha256(f"coexist/{name}".encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def _outage(place: str, error: BaseException | None) -> Outage:
    """The error's own text is left out, since it may quote a row."""
    why = type(error).__name__
    if isinstance(error, psycopg.OperationalError) and not error.sqlstate:
        why = "it cannot be reached, or refuses the connection"
    remedy = "Check that it runs, `ledger.database` in resources/, and its user's grants."
    return Outage(place, f"The ledger fails ({why}).", remedy)
