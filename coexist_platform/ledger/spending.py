"""The bytes that compaction wrote in the last day, to enforce each table's budget."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import compactions

DAY = 86_400

_column = compactions.c


class Spend(NamedTuple):
    instant: str
    at: float
    size: int


class Spending:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, table: str, instant: str, size: int) -> None:
        """Called with an estimate when a compaction is planned, then with the actual size."""
        now, ours = time.time(), compactions.delete().filter_by(table_name=table)
        with self._database.transaction() as connection:
            connection.execute(ours.where((_column.instant == instant) | (_column.at < now - DAY)))
            row = {"table_name": table, "instant": instant, "at": now, "size": size}
            connection.execute(compactions.insert().values(row))

    def last_day(self, table: str) -> list[Spend]:
        """Oldest first."""
        query = sa.select(_column.instant, _column.at, _column.size).filter_by(table_name=table)
        query = query.where(_column.at.between((now := time.time()) - DAY, now)).order_by(
            _column.at
        )
        with self._database.transaction() as connection:
            return [Spend(*row) for row in connection.execute(query)]
