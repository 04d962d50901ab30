"""Mends the register from a source, where that source is the owner."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.config.approvals import require_latest
from coexist_platform.ingest.assemble import edited
from coexist_platform.ingest.cells import Cells
from coexist_platform.ingest.claims import Claims
from coexist_platform.ingest.owners import Owners, with_handovers
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.journal.conflicts import EXISTENCE
from coexist_platform.model.arrow import conform
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.names import KEY
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.reconciling.recheck import Suspect


def repair(
    bench: Workbench,
    spec: TableSpec,
    compared_as: Checkpoint,
    wrong: Sequence[Suspect],
    *,
    has_whole_rows: bool,
) -> set[str]:
    """Returns the keys that now agree. A row that has changed since it was read is left alone."""
    store, source = bench.store(spec), spec.source_name
    sides = [
        side for one in wrong for side in (one.source or one.register, one.register or one.source)
    ]
    with store.locked() as writer:
        require_latest(bench.project, spec.name)  # It may have excluded what was read.
        checkpoint, _ = with_handovers(spec, store.checkpoint(), bench.ledger)
        if checkpoint.eras != compared_as.eras:
            return set()
        rows = conform(pa.concat_tables(sides), compared_as.columns, checkpoint.columns)
        cells, owners = (
            Cells(rows.select([c.name for c in checkpoint.columns]), checkpoint.columns),
            Owners(spec, checkpoint),
        )
        untouchable = _changed_since(bench, spec, checkpoint, wrong) | _erased(
            bench, spec, checkpoint, rows
        )
        untouchable |= set(
            store.conflicts.read(checkpoint)[KEY].to_pylist()
        )  # A person's to decide.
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
    bench: Workbench, spec: TableSpec, checkpoint: Checkpoint, wrong: Sequence[Suspect]
) -> set[str]:
    read_at, journal = {one.key: one.sequence for one in wrong}, bench.store(spec).journal
    where = pc.field("key").isin(pa.array(list(read_at), pa.string()))
    pieces = journal.between(min(read_at.values()), checkpoint.sequence, ["sequence", "key"], where)
    entries = (entry for piece in pieces for entry in piece.to_pylist())
    return {entry["key"] for entry in entries if entry["sequence"] > read_at[entry["key"]]}


def _erased(bench: Workbench, spec: TableSpec, checkpoint: Checkpoint, rows: pa.Table) -> set[str]:
    if not spec.personal_data:
        return set()
    found = Claims(bench.project, spec, checkpoint, bench.ledger.suppressions.whole()).on(rows)
    return {rows[KEY][claim.row].as_py() for claim in found if claim.is_exposed}
