"""An append-only log of people's decisions about ownership. It has no row values."""

import json
from typing import TypeVar

import sqlalchemy as sa

from coexist_platform.core.errors import later_release
from coexist_platform.ledger.database import Database
from coexist_platform.ledger.schema import decisions
from coexist_platform.project.ownership import Decision, Retirement

Kind = TypeVar("Kind", bound=Decision)


class Decisions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, decision: Kind, at_least: int = 0) -> Kind:
        with self._database.transaction() as connection:
            last = connection.scalar(sa.select(sa.func.max(decisions.c.number))) or 0
            numbered = decision.but(number=max(last + 1, at_least))
            row = {"kind": type(decision).__name__, "document": numbered.model_dump_json()}
            connection.execute(decisions.insert().values(number=numbered.number, **row))
        return numbered

    def all(self, kind: type[Kind], after: int = 0) -> list[Kind]:
        """Oldest first."""
        query = sa.select(decisions.c.document).filter_by(kind=kind.__name__)
        query = query.where(decisions.c.number > after).order_by(decisions.c.number)
        with self._database.transaction() as connection:
            documents = list(map(json.loads, connection.scalars(query)))
        for later in (document["format"] for document in documents if document["format"] != 1):
            raise later_release("The ledger", "one of its decisions", later)
        return list(map(kind.model_validate, documents))

    def retired(self) -> dict[str, Retirement]:
        return {retirement.source: retirement for retirement in self.all(Retirement)}
