"""One source's way into one table."""

from collections.abc import Sequence
from dataclasses import dataclass

from coexist_platform.config.approvals import require_latest
from coexist_platform.debezium.events import Event
from coexist_platform.ingest.columns import ColumnPlan
from coexist_platform.ingest.references import References
from coexist_platform.ingest.store import Store
from coexist_platform.ingest.suppression import Suppression
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.project import Project
from coexist_platform.model.table_spec import TableSpec


@dataclass(frozen=True)
class Intake:
    project: Project
    spec: TableSpec
    store: Store
    ledger: Ledger
    suppression: Suppression
    references: References

    def require_current(self) -> None:
        """Before each batch is committed, so that an approval applies from the next one."""
        require_latest(self.project, self.spec.name)

    def plan(self, checkpoint: Checkpoint, events: Sequence[Event]) -> ColumnPlan:
        return ColumnPlan(self.spec, checkpoint, events, self.references.resolve)
