"""A read-only connection to a source database."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from coexist_platform.core.errors import Outage, UsageError
from coexist_platform.project.settings import DatabaseSettings

_DRIVERS = {"postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_DRIVERS |= {"mysql": "mysql+pymysql", "mariadb": "mysql+pymysql"}
_SESSION = {
    "postgresql": ["SET TRANSACTION READ ONLY", "SET LOCAL TIME ZONE 'UTC'"],
    "mysql": ["SET time_zone = '+00:00'", "START TRANSACTION READ ONLY"],
}
_CONNECT_TIMEOUT = 10


class SourceDatabase:
    def __init__(self, database: DatabaseSettings) -> None:
        self.place = database.url
        try:
            url = sa.make_url(database.url)
            self.url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
            timeout = {"connect_timeout": _CONNECT_TIMEOUT} if url.drivername in _DRIVERS else {}
            self.engine = sa.create_engine(
                self.url.set(
                    password=None if url.drivername == "sqlite" else database.plain_password
                ),
                poolclass=sa.NullPool,
                hide_parameters=True,
                connect_args=timeout,
            )
        except (ImportError, ValueError, sa.exc.ArgumentError):
            cause = "SQLAlchemy has no driver for this address."
            raise UsageError(self.place, cause, "Install one, and name it there.") from None

    @property
    def kind(self) -> str:
        """`postgresql`, `mysql` (MariaDB too), or another of SQLAlchemy's dialects."""
        return self.engine.name.replace("mariadb", "mysql")

    @property
    def is_mariadb(self) -> bool:
        """Known once it has been read, whatever its address says."""
        return bool(getattr(self.engine.dialect, "is_mariadb", False))

    @property
    def version(self) -> tuple[object, ...]:
        """Known once it has been read."""
        return self.engine.dialect.server_version_info or ()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                for statement in _SESSION.get(self.kind, ()):
                    connection.exec_driver_sql(statement)
                yield connection
        except (sa.exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            # Only its kind, since its text may quote a row.
            cause = f"It cannot be read ({type(getattr(error, 'orig', error)).__name__})."
            remedy = "Check that it runs, the source's `database` in resources/, and its grants."
            raise Outage(self.place, cause, remedy) from None

    @contextmanager
    def reflecting(self) -> Iterator[sa.Connection]:
        with self.reading() as connection, warnings.catch_warnings():
            warnings.simplefilter("ignore", sa.exc.SAWarning)  # Of a type that it does not know.
            yield connection
