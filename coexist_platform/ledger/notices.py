"""Notices: warnings about a table that do not stop it."""

import time
from collections import defaultdict
from collections.abc import Iterable

import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import notices


class Notices:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, table: str, texts: Iterable[str]) -> list[str]:
        """Adds the notices, and returns those that are new."""
        if not (wanted := list(dict.fromkeys(texts))):
            return []
        with self._database.transaction() as connection:
            known = _texts(connection, table)
            new = [text for text in wanted if text not in known]
            for text in new:
                row = {"table_name": table, "text": text, "created_at": time.time()}
                connection.execute(notices.insert().values(row))
        return new

    def all(self) -> defaultdict[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        with self._database.transaction() as connection:
            for row in connection.execute(notices.select().order_by(notices.c.created_at)):
                found[row.table_name].append(row.text)
        return found

    def of(self, table: str) -> list[str]:
        with self._database.transaction() as connection:
            return _texts(connection, table)


def _texts(connection: sa.Connection, table: str) -> list[str]:
    query = sa.select(notices.c.text).filter_by(table_name=table).order_by(notices.c.created_at)
    return list(connection.scalars(query))
