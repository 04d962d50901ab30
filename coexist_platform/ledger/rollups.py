"""Each table's metrics rollups. They are only counts, so they can outlast its retention."""

from collections.abc import Callable, Mapping
from datetime import datetime

import sqlalchemy as sa

from coexist_platform.core.rollup import Rollup, RollupMark, in_all
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import rollup_marks, rollups
from coexist_platform.ledger.spending import DAY

DAYS_KEPT = 92


class Rollups:
    def __init__(self, database: Database, trusted_now: Callable[[], datetime]) -> None:
        self._database, self._trusted_now = database, trusted_now

    def mark(self, table: str) -> RollupMark:
        with self._database.transaction() as connection:
            return _mark(connection, table)

    def add(
        self, table: str, periods: Mapping[int, Rollup], old: RollupMark, new: RollupMark
    ) -> None:
        """Does nothing if another process has already rolled up from `old`."""
        with self._database.transaction() as connection:
            if _mark(connection, table) != old:
                return
            connection.execute(rollup_marks.delete().filter_by(table_name=table))
            marking = {"table_name": table, "document": new.model_dump_json()}
            connection.execute(rollup_marks.insert().values(marking))
            for start, rollup in periods.items():
                key = {"table_name": table, "start": start}
                earlier = connection.scalars(sa.select(rollups.c.document).filter_by(**key))
                whole = in_all([rollup, *map(Rollup.model_validate_json, earlier)])
                connection.execute(rollups.delete().filter_by(**key))
                connection.execute(rollups.insert().values(document=whole.model_dump_json(), **key))
            is_old = rollups.c.start < self._trusted_now().timestamp() - DAYS_KEPT * DAY
            connection.execute(rollups.delete().filter_by(table_name=table).where(is_old))

    def since(self, table: str, start: float) -> dict[int, Rollup]:
        query = sa.select(rollups.c.start, rollups.c.document).filter_by(table_name=table)
        with self._database.transaction() as connection:
            rows = connection.execute(query.where(rollups.c.start >= start).order_by("start")).all()
        return {start: Rollup.model_validate_json(document) for start, document in rows}


def _mark(connection: sa.Connection, table: str) -> RollupMark:
    document = connection.scalar(sa.select(rollup_marks.c.document).filter_by(table_name=table))
    return RollupMark.model_validate_json(document) if document else RollupMark()
