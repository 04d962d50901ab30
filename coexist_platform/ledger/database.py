"""The ledger's database interface. Transactions are serialised in both implementations."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from coexist_platform.core.errors import Outage, later_release
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.schema import REVISION, identity

TIMEOUT = 60


class Database(ABC):
    def __init__(self, engine: sa.Engine, place: str) -> None:
        """Applies any pending migrations."""
        self.place = place
        self._engine = engine
        with self.transaction() as connection:
            self._upgrade(connection)
            self.id = str(connection.scalar(identity.select()))

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                self._take_turn(connection)
                yield connection
        except sa.exc.DBAPIError as error:
            raise self._failure(error.orig) from None

    @abstractmethod
    def lock(self, path: Path) -> Lock:
        """A lock that excludes every process that shares this ledger."""

    @abstractmethod
    def wipe(self) -> None:
        """Rewrites the dead-letter table, so that no bytes of removed values stay on disk."""

    @abstractmethod
    def residue(self) -> list[str]:
        """The places that still have bytes of deleted rows."""

    @abstractmethod
    def _take_turn(self, connection: sa.Connection) -> None: ...

    @abstractmethod
    def _failure(self, error: BaseException | None) -> Outage: ...

    def _make_room(self, connection: sa.Connection) -> None:  # noqa: B027
        """Prepares the database for its first migration."""

    def _upgrade(self, connection: sa.Connection) -> None:
        revision = "0"
        if sa.inspect(connection).has_table("alembic_version"):
            revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        else:
            self._make_room(connection)
        if int(revision) > int(REVISION):
            raise later_release(self.place, "this ledger", revision)
        if revision != REVISION:
            from alembic import command
            from alembic.config import Config

            config = Config(attributes={"connection": connection})
            folder = str(Path(__file__).parent / "migrations")
            config.set_main_option("script_location", folder.replace("%", "%%"))
            command.upgrade(config, "head")
