"""Tools that give row values: only as an approved grant allows, and each read on the record."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from coexist_platform.agent.pages import Answer, Offset, page
from coexist_platform.agent.session import Session
from coexist_platform.core.errors import UsageError
from coexist_platform.core.values import to_json
from coexist_platform.project.loader import load_project
from coexist_platform.project.project import Project
from coexist_platform.read.change_rows import change_rows
from coexist_platform.read.delivery import ChangeRequest, Delivery
from coexist_platform.read.rows import Rows
from coexist_platform.read.sql.printing import as_rows
from coexist_platform.read.sql.query import Limits, Query
from coexist_platform.read.versions import consumer_of
from coexist_platform.table.stored import StoredTable

_SECONDS = 60


@dataclass(frozen=True)
class Reading:
    session: Session

    def query(self, sql: Annotated[str, Field(max_length=100_000)], offset: Offset = 0) -> Answer:
        """Runs one DuckDB SELECT on the granted columns. To page, give it an ORDER BY."""
        project = load_project(self.session.root)
        limits = Limits(lambda table: self._granted(project, table), _SECONDS)
        query = Query(project, sql, consumer=self.session.agent, limits=limits)
        with query.batches(printable=True) as batches:
            rows = page(_plain(as_rows(batches)), offset)
        return rows | {"as_of": {name: point.instant for name, point in query.points.items()}}

    def changes(
        self, table: str, since: str | None = None, until: str | None = None, offset: Offset = 0
    ) -> Answer:
        """The latest state of each row that has changed after `since`, or else of every row.

        For the next page, give the answer's `until` too. To follow the feed, give it as `since`.
        """
        project = load_project(self.session.root)
        columns, stored = self._granted(project, table), StoredTable.of(project, table)
        delivery = Delivery(ChangeRequest(stored, None, since, until, columns=columns))
        reader = consumer_of(project, stored, self.session.agent)
        if reader and delivery.until:
            reader.record("rows", delivery.until)
        rows = change_rows(delivery.shape, delivery.pieces(), flat=False)
        return page(_plain(rows), offset) | {"until": delivery.until and delivery.until.instant}

    def _granted(self, project: Project, table: str) -> list[str]:
        grant, agent = project.settings.agents.get(self.session.agent), self.session.agent
        if not (grant and table in grant.tables):
            remedy = f"A person can approve one, under `agents.{agent}.tables` in resources/."
            raise UsageError(
                f"Table {table}", f"The agent {agent} has no grant to read it.", remedy
            )
        checkpoint, names = StoredTable.of(project, table).checkpoint(), grant.tables[table]
        allowed = [*checkpoint.key_columns, *map(checkpoint.column, names)]
        # An empty list would mean every column.
        if not (found := [c.name for c in checkpoint.columns if "*" in names or c in allowed]):
            raise UsageError(
                f"Table {table}", "It has none of the granted columns yet.", "See `status`."
            )
        return found


def _plain(rows: Rows) -> Iterator[Answer]:
    for row in rows.plain():
        yield {c.name: to_json(value, c.type) for c, value in zip(rows.columns, row, strict=True)}
