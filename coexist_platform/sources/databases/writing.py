"""A connection to a source database under the account that may write to it."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from coexist_platform.core.errors import Outage
from coexist_platform.sources.databases.connection import SourceDatabase

_LOCK_SECONDS = 10
_SESSION = {
    "postgresql": [
        "SET LOCAL TIME ZONE 'UTC'",
        f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'",
        # A deferred constraint would refuse the whole batch, and not the row.
        "SET CONSTRAINTS ALL IMMEDIATE",
        "SELECT pg_advisory_xact_lock({number})",
    ],
    "mysql": [
        "SET time_zone = '+00:00', sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES')",
        f"SET innodb_lock_wait_timeout = {_LOCK_SECONDS}",
        f"SELECT get_lock('coexist {{number}}', {_LOCK_SECONDS})",
    ],
    "sqlite": ["PRAGMA foreign_keys = ON", "BEGIN IMMEDIATE"],
}
# SQLSTATEs: bad data, a constraint, a generated column, a view's check and a trigger's exception.
_OF_THE_ROW = ("22", "23", "428C9", "44", "45", "P0")
_MYSQL_OF_THE_ROW = (1265, 1292, 1364, 1366, 1644, 3819, 4025)
_NOT_YET = "It refers to a row that is not there, or a row still refers to it."


class WritableDatabase(SourceDatabase):
    @contextmanager
    def writing(self, table: str) -> Iterator[sa.Connection]:
        """One transaction. It waits for an earlier one on that table, whose writer may be dead."""
        try:
            with self.engine.begin() as connection:
                for statement in _SESSION.get(self.kind, ()):
                    connection.exec_driver_sql(statement.format(number=zlib.crc32(table.encode())))
                yield connection
        except sa.exc.StatementError as error:
            # Only its kind, since its text may quote a row.
            cause = f"It cannot be written to ({type(error.orig).__name__})."
            remedy = "Check that it runs, `write_back.database` in resources/, and its grants."
            if getattr(error.orig, "sqlstate", None) == "42501":
                remedy = "Run `coexist propose`, and then the grants that it drafts in resources/."
            raise Outage(self.place, cause, remedy) from None


def refusal_of(error: sa.exc.DBAPIError) -> tuple[str, bool] | None:
    """Its cause, and whether another row's change can end it. None if it is not about a row."""
    original = error.orig
    state = str(getattr(original, "sqlstate", None) or "")
    number = original.args[0] if original and original.args else None
    is_about_row = isinstance(error, sa.exc.IntegrityError | sa.exc.DataError)
    if not (is_about_row or state.startswith(_OF_THE_ROW) or number in _MYSQL_OF_THE_ROW):
        return None
    if "foreign key" in str(original).lower():
        return f"The database refuses it. {_NOT_YET}", True
    diagnosis = getattr(original, "diag", None)
    names = (getattr(diagnosis, name, None) for name in ("constraint_name", "column_name"))
    kind = getattr(original, "sqlite_errorname", None) or type(original).__name__
    code = f"error {number}" if isinstance(number, int) else None
    return f"The database refuses it ({', '.join(filter(None, (kind, code, *names)))}).", False
