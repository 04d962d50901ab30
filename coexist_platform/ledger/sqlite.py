"""The ledger as one file, for one machine."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from coexist_platform.core.errors import Outage
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.database import TIMEOUT, Database
from coexist_platform.ledger.residue import residue


class SqliteDatabase(Database):
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only a new file is opened, since closing one drops this process's locks on it.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": TIMEOUT},
            hide_parameters=True,
            poolclass=sa.NullPool,
        )
        sa.event.listen(engine, "connect", _configure)
        super().__init__(engine, str(path))

    def lock(self, path: Path) -> Lock:
        return Lock(path)

    def wipe(self) -> None:
        try:
            with closing(sqlite3.connect(self._path, TIMEOUT, isolation_level=None)) as connection:
                connection.execute("VACUUM")
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def residue(self) -> list[str]:
        try:
            return residue(self._path)
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def _take_turn(self, connection: sa.Connection) -> None:
        # Python's driver would otherwise leave reads and DDL outside the transaction.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _failure(self, error: BaseException | None) -> Outage:
        remedy = "Check its disk and permissions, or restore it from a backup."
        return Outage(self.place, f"The ledger fails ({error}).", remedy)


def _configure(connection: Any, _: Any) -> None:
    connection.isolation_level = None
    # A closed dead letter's bytes must not linger in a free page.
    connection.execute("PRAGMA secure_delete = ON")
    # Otherwise a power cut can undo a transaction that a table's commit has built on.
    connection.execute("PRAGMA synchronous = EXTRA")
