"""Opens the ledger, bringing it up to date first."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from coexist_platform.ledger.schema import REVISION
from coexist_platform.model.errors import CoexistError, Outage

_PATIENCE = 60


class Database:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "ledger.sqlite"
        url = sa.URL.create("sqlite", database=str(self.path))
        self._engine = sa.create_engine(
            url, connect_args={"timeout": _PATIENCE}, hide_parameters=True, poolclass=sa.NullPool
        )
        sa.event.listen(self._engine, "connect", _configure)
        # Python's driver would otherwise leave reads and DDL outside the transaction.
        sa.event.listen(self._engine, "begin", lambda c: c.exec_driver_sql("BEGIN IMMEDIATE"))
        with self.transaction() as connection:
            self._upgrade(connection)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DatabaseError as error:
            raise self._failure(error.orig) from None

    def wipe(self) -> None:
        """Write the file anew, so that it holds its rows and nothing else."""
        try:
            with closing(sqlite3.connect(self.path, _PATIENCE, isolation_level=None)) as connection:
                connection.execute("VACUUM")
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def _failure(self, error: BaseException | None) -> Outage:
        remedy = "Check its disk and permissions, or restore it from a backup."
        return Outage(str(self.path), f"The ledger fails ({error}).", remedy)

    def _upgrade(self, connection: sa.Connection) -> None:
        revision = "0"
        if sa.inspect(connection).has_table("alembic_version"):
            revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if int(revision) > int(REVISION):
            cause = f"A later release wrote this ledger (format {revision})."
            raise CoexistError(str(self.path), cause, "Upgrade coexist-platform.")
        if revision != REVISION:
            from alembic import command
            from alembic.config import Config

            config = Config(attributes={"connection": connection})
            folder = str(Path(__file__).parent / "migrations")
            config.set_main_option("script_location", folder.replace("%", "%%"))
            command.upgrade(config, "head")


def _configure(connection: Any, _: Any) -> None:
    connection.isolation_level = None
    # A closed dead letter's bytes must not linger in a free page.
    connection.execute("PRAGMA secure_delete = ON")
