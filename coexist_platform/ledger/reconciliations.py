"""The latest reconciliation of each process in each table, against each source."""

import sqlalchemy as sa

from coexist_platform.core.reconciliation import Reconciliation
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import reconciliations


class Reconciliations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, result: Reconciliation) -> None:
        with self._database.transaction() as connection:
            for process in result.processes:
                key = {"table_name": result.table, "source": result.source, "process": process}
                connection.execute(reconciliations.delete().filter_by(**key))
                document = result.model_dump_json()
                connection.execute(reconciliations.insert().values(document=document, **key))

    def latest(self, table: str, source: str, process: str) -> Reconciliation | None:
        query = sa.select(reconciliations.c.document)
        query = query.filter_by(table_name=table, source=source, process=process)
        with self._database.transaction() as connection:
            document = connection.scalar(query)
        return Reconciliation.model_validate_json(document) if document else None
