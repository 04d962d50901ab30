"""Opens the ledger, bringing it up to date first."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from coexist_platform.ledger.schema import REVISION
from coexist_platform.model.errors import CoexistError, Outage


class Database:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "ledger.sqlite"
        url = sa.URL.create("sqlite", database=str(self._path))
        self._engine = sa.create_engine(
            url, connect_args={"timeout": 60}, hide_parameters=True, poolclass=sa.NullPool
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
            remedy = "Check its disk and permissions, or restore it from a backup."
            raise Outage(str(self._path), f"The ledger fails ({error.orig}).", remedy) from None

    def _upgrade(self, connection: sa.Connection) -> None:
        revision = "0"
        if sa.inspect(connection).has_table("alembic_version"):
            revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        if int(revision) > int(REVISION):
            cause = f"A later release wrote this ledger (format {revision})."
            raise CoexistError(str(self._path), cause, "Upgrade coexist-platform.")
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
