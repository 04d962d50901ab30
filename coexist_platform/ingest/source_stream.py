"""What ingest needs to bring one source into one table."""

from dataclasses import dataclass, field
from typing import Self

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.ingest.known_keys import KnownKeys
from coexist_platform.ingest.multisource.references import References
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.suppression import Suppression
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.approvals_file import require_latest
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch
from coexist_platform.table.stored import StoredTable


@dataclass(frozen=True)
class SourceStream:
    project: Project
    spec: TableSpec
    store: StoredTable
    ledger: Ledger
    suppression: Suppression
    references: References
    known_keys: KnownKeys = field(default_factory=KnownKeys)

    @classmethod
    def of(cls, ctx: Context, spec: TableSpec) -> Self:
        project, ledger = ctx.project, ctx.ledger
        references = References.of(ctx, spec)
        suppression = Suppression(project, spec, ledger)
        return cls(project, spec, ctx.store(spec), ledger, suppression, references)

    def require_current(self) -> None:
        """Before each batch is committed, so that an approval applies from the next one."""
        require_latest(self.project, self.spec.name)

    def plan(self, checkpoint: Checkpoint, changes: ChangeBatch) -> ColumnPlan:
        resolve, renumbered = self.references.resolve, self.references.renumbered
        source = self.project.source(self.spec.source_name)
        return ColumnPlan(
            self.spec, checkpoint, changes, resolve, renumbered, has_connector=source.has_connector
        )
