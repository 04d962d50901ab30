"""Each table's tallies. They are only counts, so they can outlast its retention."""

import time
from collections.abc import Mapping

import sqlalchemy as sa

from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import tallies, tally_marks
from coexist_platform.ledger.spending import DAY
from coexist_platform.model.tally import Tally, TallyMark, in_all

DAYS_KEPT = 92


class Tallies:
    def __init__(self, database: Database) -> None:
        self._database = database

    def mark(self, table: str) -> TallyMark:
        with self._database.transaction() as connection:
            return _mark(connection, table)

    def add(self, table: str, periods: Mapping[int, Tally], old: TallyMark, new: TallyMark) -> None:
        """Does nothing if another has tallied from the same mark first."""
        with self._database.transaction() as connection:
            if _mark(connection, table) != old:
                return
            connection.execute(tally_marks.delete().filter_by(table_name=table))
            marking = {"table_name": table, "document": new.model_dump_json()}
            connection.execute(tally_marks.insert().values(marking))
            for start, tally in periods.items():
                key = {"table_name": table, "start": start}
                earlier = connection.scalars(sa.select(tallies.c.document).filter_by(**key))
                whole = in_all([tally, *map(Tally.model_validate_json, earlier)])
                connection.execute(tallies.delete().filter_by(**key))
                connection.execute(tallies.insert().values(document=whole.model_dump_json(), **key))
            is_old = tallies.c.start < time.time() - DAYS_KEPT * DAY
            connection.execute(tallies.delete().filter_by(table_name=table).where(is_old))

    def since(self, table: str, start: float) -> dict[int, Tally]:
        query = sa.select(tallies.c.start, tallies.c.document).filter_by(table_name=table)
        with self._database.transaction() as connection:
            rows = connection.execute(query.where(tallies.c.start >= start).order_by("start")).all()
        return {start: Tally.model_validate_json(document) for start, document in rows}


def _mark(connection: sa.Connection, table: str) -> TallyMark:
    document = connection.scalar(sa.select(tally_marks.c.document).filter_by(table_name=table))
    return TallyMark.model_validate_json(document) if document else TallyMark()
