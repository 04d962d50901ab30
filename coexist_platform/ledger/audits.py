"""Stores the results of each table's audits, so that the next audit is incremental."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import audits


@dataclass(frozen=True)
class Audit:
    examined_through: str = ""
    """The newest completion time among the commits whose authors are known."""
    outside_commits: int = 0
    """The number of commits by other programs that nobody has acknowledged."""
    last_outside_commit: str = ""
    keys_stamp: str = ""
    """The table's state when its keys were last read in full."""
    duplicates: int = 0


class Audits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, table: str) -> Audit:
        with self._database.transaction() as connection:
            return _load(connection, table)

    def add_commits(self, table: str, through: str, outside: dict[str, str]) -> Audit:
        """`outside` maps completion times to instants. Concurrent calls count a commit once."""
        with self._database.transaction() as connection:
            audit = _load(connection, table)
            fresh = [outside[done] for done in sorted(outside) if done > audit.examined_through]
            return _save(
                connection,
                table,
                examined_through=max(through, audit.examined_through),
                outside_commits=audit.outside_commits + len(fresh),
                last_outside_commit=fresh[-1] if fresh else audit.last_outside_commit,
            )

    def start_over(self, table: str) -> None:
        """Restarts the audit for a new timeline, whose instants may predate the old one's."""
        with self._database.transaction() as connection:
            _save(connection, table, examined_through="")

    def acknowledge(self, table: str, commits: int) -> None:
        with self._database.transaction() as connection:
            left = max(0, _load(connection, table).outside_commits - commits)
            _save(connection, table, outside_commits=left)

    def record_keys(self, table: str, stamp: str, duplicates: int) -> None:
        with self._database.transaction() as connection:
            _save(connection, table, keys_stamp=stamp, duplicates=duplicates)


def _load(connection: sa.Connection, table: str) -> Audit:
    row = connection.execute(audits.select().filter_by(table_name=table)).mappings().first()
    return Audit(**{name: row[name] for name in row if name != "table_name"}) if row else Audit()


def _save(connection: sa.Connection, table: str, **changes: Any) -> Audit:
    audit = replace(_load(connection, table), **changes)
    connection.execute(audits.delete().filter_by(table_name=table))
    connection.execute(audits.insert().values(table_name=table, **asdict(audit)))
    return audit
