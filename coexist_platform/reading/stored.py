from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from coexist_platform.hudi.table import HudiTable
from coexist_platform.journal.files import Journal
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.layout import Layout
from coexist_platform.model.point import Point
from coexist_platform.model.project import Project
from coexist_platform.storage.locations import storage_of


@dataclass(frozen=True)
class Stored:
    """A table and its journal, to read from."""

    table: HudiTable
    journal: Journal

    @classmethod
    def of(cls, project: Project, name: str) -> Self:
        storage, name = storage_of(project), project.table(name).name
        return cls(HudiTable(storage, name), Journal(storage, name))

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def place(self) -> str:
        return f"Table {self.name}"

    def checkpoint(self) -> Checkpoint:
        commit = self.table.last_commit()
        return commit.checkpoint if commit else Checkpoint(layout=Layout())

    def columns(
        self, now: Checkpoint, point: Point | None, names: Sequence[str] | None = None
    ) -> list[Column]:
        """The named columns, or all that the table had at that point, in today's types."""
        if point is None or not point.width:
            return []
        then = now.but(columns=now.columns[: point.width])
        chosen = []
        for name in [names] if isinstance(names, str) else map(str, names or ()):
            if (column := then.column(name)) is None:
                verb = "had no column `{}` then" if now.column(name) else "has no column `{}`"
                remedy = suggest(name, (column.name for column in then.columns))
                raise UsageError(self.place, f"It {verb.format(name)}.", remedy)
            chosen.append(column)
        return list(dict.fromkeys(chosen) or then.columns)
