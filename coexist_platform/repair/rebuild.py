"""Rebuilds a table in the layout that its table file now declares."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError, UsageError, suggest
from coexist_platform.core.layout import Layout
from coexist_platform.core.names import KEY
from coexist_platform.core.units import count
from coexist_platform.ingest.schema.evolution import require_indexable, reshaped_rows
from coexist_platform.maintenance.publication import publish
from coexist_platform.maintenance.rollups import roll_up_before_removal
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable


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


def plan_rebuild(store: StoredTable) -> RebuildPlan:
    commit = store.table.last_commit()
    if commit is None:
        cause = "Nothing is stored yet, so there is nothing to rebuild."
        raise UsageError(
            f"Table {store.name}", cause, "Its first ingest will use the layout in its file."
        )
    proposal = store.project.proposals.get(store.name)
    if proposal and proposal.spec.layout != store.spec.layout:
        cause = "The layout that it now gives has not been approved."
        raise UsageError(store.spec.file, cause, f"Run `coexist approve {store.name}` first.")
    checkpoint = commit.checkpoint
    for name in (
        *store.spec.key,
        *([store.spec.partition_by.column] if store.spec.partition_by else []),
    ):
        if checkpoint.columns and not checkpoint.column(name):
            remedy = suggest(name, (column.name for column in checkpoint.columns))
            raise UsageError(store.spec.file, f"The table has no column `{name}`.", remedy)
    if store.spec.key != checkpoint.layout.key and store.ledger.dead_letters.open_counts().get(
        store.name
    ):
        cause = "It has open dead letters, which are filed under the old key."
        raise CoexistError(f"Table {store.name}", cause, "Replay or discard them first.")
    if store.spec.key != checkpoint.layout.key and checkpoint.conflicts.open:
        cause = "It has open conflicts, which are filed under the old key."
        raise CoexistError(f"Table {store.name}", cause, "Resolve them first.")
    return RebuildPlan(store.name, checkpoint.rows, checkpoint.layout, store.spec.layout)


def rebuild(ctx: Context, spec: TableSpec) -> RebuildPlan:
    """Offsets and sequence numbers carry over, so the journal continues unchanged."""
    store = ctx.store(spec)
    with store.locked() as writer:
        plan, old = plan_rebuild(ctx.store(spec)), store.checkpoint()
        new = store.recounted(old).rebuilt_as(layout=spec.layout, first_delete_ms=None)
        require_indexable(spec, new)
        roll_up_before_removal(ctx.store(spec))
        store.rewrite(writer, _with_unique_keys(spec, store, old, new), new)
        writer.match_indexes(spec, new)
    for source_stream in spec.streams:
        ctx.ledger.conditions.record_success(source_stream.stream_name)
    publish(ctx.store(spec))
    return plan


def _with_unique_keys(
    spec: TableSpec, store: StoredTable, old: Checkpoint, new: Checkpoint
) -> Iterator[pa.Table]:
    """Raises on a duplicate or null key after the last row, before Spark gets any."""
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
