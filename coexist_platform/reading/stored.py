from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from coexist_platform.hudi.table import HudiTable
from coexist_platform.journal.files import Journal
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.errors import CoexistError, UsageError, suggest
from coexist_platform.model.layout import Layout
from coexist_platform.model.point import Point
from coexist_platform.model.project import Project
from coexist_platform.storage.locations import is_there


@dataclass(frozen=True)
class Stored:
    """A table and its journal, to read from."""

    table: HudiTable
    journal: Journal
    project: Project | None = None
    """Given for a user's read, which must not show a person who has been erased."""

    @classmethod
    def of(cls, project: Project, name: str) -> Self:
        table = HudiTable.of(project, project.table(name).name)
        return cls(table, Journal(table.storage, table.name), project)

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def place(self) -> str:
        return f"Table {self.name}"

    def checkpoint(self) -> Checkpoint:
        commit = self.table.last_commit()
        return commit.checkpoint if commit else Checkpoint(layout=Layout())

    def require_erasures_applied(self) -> None:
        """The ledger is opened only if the table is behind, since a reader may have no right to."""
        marker, through = self.table.erasure_marker, self.checkpoint().erased_through
        if not (self.project and is_there(marker) and int(marker.read_text()) > through):
            return
        from coexist_platform.ledger.ledger import Ledger

        for receipt in (erasure.receipt for erasure in Ledger(self.project).erasures.all()):
            is_undone = receipt.erasure > through and receipt.hidden_at and not receipt.lifted
            if is_undone and self.name in receipt.tables and self.checkpoint().sequence:
                cause = f"It has been restored from before erasure {receipt.erasure}."
                raise CoexistError(self.place, cause, "Run `coexist erasures reapply --now`.")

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
