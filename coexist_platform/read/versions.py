"""Resolves a read of rows to a point in history, and records it for its consumer.

The ledger and Kafka are loaded on demand, so a plain read needs no write or network access.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from coexist_platform.core.errors import UsageError
from coexist_platform.core.point import Point, When
from coexist_platform.core.reporter import Reporter
from coexist_platform.project.project import Project
from coexist_platform.read.consumer import Consumer
from coexist_platform.read.filters import Filter
from coexist_platform.read.points import point_at, require_in_history, stamped
from coexist_platform.read.rows import Rows, select_rows
from coexist_platform.table.stored import StoredTable


@dataclass(frozen=True)
class VersionRead:
    stored: StoredTable
    point: Point | None
    consumer: Consumer | None = None

    def kept(self) -> Self:
        """A copy that can detect, when read later, that the table has been restored."""
        return replace(self, point=self.point and stamped(self.stored, self.point))

    def rows(self, names: Sequence[str] | None, filters: Sequence[Filter] | None, key: Any) -> Rows:
        self.stored.require_erasures_applied()
        if self.point and self.point.written_ms is not None:
            require_in_history(self.stored, self.point)
        rows = select_rows(self.stored, self.point, names, filters, key)
        if self.consumer and self.point:
            self.consumer.record("rows", self.point)
        return rows


def consumer_of(project: Project, stored: StoredTable, name: str | None) -> Consumer | None:
    if name is None:
        return None
    from coexist_platform.ledger.ledger import Ledger

    return Consumer(name, stored, Ledger(project).consumers)


def read_version(
    project: Project,
    stored: StoredTable,
    as_of: When | None,
    consumer: str | None,
    seen_by: str | None = None,
) -> VersionRead:
    witness = consumer_of(project, stored, seen_by)
    point = witness.last_seen(as_of) if witness else point_at(stored, as_of, of_rows=True)
    return VersionRead(stored, point, consumer_of(project, stored, consumer))


def read_together(
    project: Project, names: Sequence[str], as_of: When | None, consumer: str | None
) -> list[VersionRead]:
    from coexist_platform.context import open_context
    from coexist_platform.read.together import common_points

    if not names or not all(isinstance(name, str) for name in names):
        remedy = 'Name each by itself: together("orders", "order_lines").'
        raise UsageError("A read of several tables", "It names no table.", remedy)
    specs = project.select(names)
    with open_context(project, Reporter()) as ctx:
        points = common_points(ctx, specs, as_of)
    stores = [StoredTable.of(project, spec.name) for spec in specs]
    return [
        VersionRead(stored, point, consumer_of(project, stored, consumer))
        for stored, point in zip(stores, points, strict=True)
    ]
