"""Copies a table into the layout that its file now asks for."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.ingest.reshape import require_indexable, reshaped_rows
from coexist_platform.ingest.store import Store
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.errors import CoexistError, UsageError, suggest
from coexist_platform.model.layout import Layout
from coexist_platform.model.names import KEY
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.model.units import count
from coexist_platform.upkeep.publication import publish
from coexist_platform.upkeep.tallying import tally_before_removal


@dataclass(frozen=True)
class RebuildPlan:
    table: str
    rows: int
    old: Layout
    new: Layout

    @property
    def changes(self) -> dict[str, tuple[object, object]]:
        old, new = self.old.model_dump(mode="json"), self.new.model_dump(mode="json")
        return {name: (old[name], new[name]) for name in new if old[name] != new[name]}


def plan_rebuild(bench: Workbench, spec: TableSpec) -> RebuildPlan:
    commit = bench.store(spec).table.last_commit()
    if commit is None:
        cause = "Nothing is stored yet, so there is nothing to rebuild."
        raise UsageError(f"Table {spec.name}", cause, "Its first commit follows its file.")
    proposal = bench.project.proposals.get(spec.name)
    if proposal and proposal.spec.layout != spec.layout:
        cause = "The layout that it now gives has not been approved."
        raise UsageError(spec.file, cause, f"Run `coexist approve {spec.name}` first.")
    checkpoint = commit.checkpoint
    for name in (*spec.key, *([spec.partition_by.column] if spec.partition_by else [])):
        if checkpoint.columns and not checkpoint.column(name):
            remedy = suggest(name, (column.name for column in checkpoint.columns))
            raise UsageError(spec.file, f"The table has no column `{name}`.", remedy)
    if spec.key != checkpoint.layout.key and bench.ledger.dead_letters.open_counts().get(spec.name):
        cause = "It has open dead letters, which are filed under the old key."
        raise CoexistError(f"Table {spec.name}", cause, "Replay or discard them first.")
    if spec.key != checkpoint.layout.key and checkpoint.conflicts.open:
        cause = "It has open conflicts, which are filed under the old key."
        raise CoexistError(f"Table {spec.name}", cause, "Resolve them first.")
    return RebuildPlan(spec.name, checkpoint.rows, checkpoint.layout, spec.layout)


def rebuild(bench: Workbench, spec: TableSpec) -> RebuildPlan:
    """Offsets and sequence numbers carry over, so the journal goes on as it is."""
    store = bench.store(spec)
    with store.locked() as writer:
        plan, old = plan_rebuild(bench, spec), store.checkpoint()
        new = store.recounted(old).rebuilt_as(layout=spec.layout, first_delete_ms=None)
        require_indexable(spec, new)
        tally_before_removal(bench, spec)
        store.rewrite(writer, _with_unique_keys(spec, store, old, new), new)
        writer.match_indexes(spec, new)
    for intake in spec.intakes:
        bench.ledger.conditions.record_success(intake.intake)
    publish(bench, spec)
    return plan


def _with_unique_keys(
    spec: TableSpec, store: Store, old: Checkpoint, new: Checkpoint
) -> Iterator[pa.Table]:
    """Fails at the end of the rows, which is before Spark is handed any of them."""
    chunks = []
    for rows in reshaped_rows(store, old, new):
        chunks += rows[KEY].cast(pa.large_string()).chunks
        yield rows
    keys = pa.chunked_array(chunks, pa.large_string())
    if surplus := len(keys) - pc.count_distinct(keys).as_py():
        raise CoexistError(
            spec.file,
            f"Under the key ({', '.join(spec.key)}), {count(surplus, 'row')} would have another "
            "row's key or a null one. The table is as it was.",
            "Choose columns that tell every row apart.",
        )
