"""Repairs differences in the register from a source, for the values that the source owns."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.names import KEY
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.migration.reconciliation.recheck import Suspect
from coexist_platform.privacy.matching import SubjectMatcher, is_concerned
from coexist_platform.project.approvals_file import require_latest
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import EXISTENCE
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.writes import edited


def repair(
    ctx: Context,
    spec: TableSpec,
    compared_as: Checkpoint,
    wrong: Sequence[Suspect],
    *,
    has_whole_rows: bool,
) -> set[str]:
    """Returns the keys that now agree. A row that has changed since it was read is left alone."""
    store, source = ctx.store(spec), spec.source_name
    sides = [
        side for one in wrong for side in (one.source or one.register, one.register or one.source)
    ]
    with store.locked() as writer:
        require_latest(ctx.project, spec.name)  # A new approval may exclude columns we read.
        checkpoint, _ = with_handovers(spec, store.checkpoint(), ctx.ledger)
        if checkpoint.eras != compared_as.eras:
            return set()
        rows = conform(pa.concat_tables(sides), compared_as.columns, checkpoint.columns)
        cells, owners = (
            Cells(rows.select([c.name for c in checkpoint.columns]), checkpoint.columns),
            Owners(spec, checkpoint),
        )
        untouchable = _changed_since(ctx.store(spec), checkpoint, wrong) | _erased(
            ctx, spec, checkpoint, rows
        )
        untouchable |= set(
            store.conflicts.read(checkpoint)[KEY].to_pylist()
        )  # Conflicts are left for a person to resolve.
        edits: dict[str, tuple[int | None, int | None]] = {}
        mended = set()
        for n, one in enumerate(wrong):
            theirs, ours = 2 * n, 2 * n + 1
            names = list(one.columns) or [EXISTENCE]
            owned = [name for name in names if owners.of(name, cells.texts(ours)) == source]
            if (
                not owned
                or one.key in untouchable
                or (one.kind == "missing" and not has_whole_rows)
            ):
                continue
            if one.kind == "different":
                edits[one.key] = ours, cells.overlaid(ours, theirs, owned)
            else:
                edits[one.key] = (None, theirs) if one.kind == "missing" else (ours, None)
            mended |= {one.key} if owned == names else set()
        if edits:
            store.commit(writer, edited(checkpoint, cells.table(), edits, source))
    return mended


def _changed_since(
    store: StoredTable, checkpoint: Checkpoint, wrong: Sequence[Suspect]
) -> set[str]:
    read_at, journal = {one.key: one.sequence for one in wrong}, store.journal
    where = pc.field("key").isin(pa.array(list(read_at), pa.string()))
    pieces = journal.between(min(read_at.values()), checkpoint.sequence, ["sequence", "key"], where)
    entries = (entry for piece in pieces for entry in piece.to_pylist())
    return {entry["key"] for entry in entries if entry["sequence"] > read_at[entry["key"]]}


def _erased(ctx: Context, spec: TableSpec, checkpoint: Checkpoint, rows: pa.Table) -> set[str]:
    if not is_concerned(spec, checkpoint):
        return set()
    found = SubjectMatcher(ctx.project, spec, checkpoint, ctx.ledger.suppressions.whole()).on(rows)
    return {rows[KEY][match.row].as_py() for match in found if match.is_exposed}
