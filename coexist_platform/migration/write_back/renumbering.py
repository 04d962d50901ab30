"""Moves rows that were born in a module to the numbers that the ERP has given them."""

from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import stored_schema, stored_type
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.io.failpoints import failpoint
from coexist_platform.joins.plan import all_rows
from coexist_platform.migration.write_back.owed import RENUMBERED
from coexist_platform.migration.write_back.parents import from_text, parents_of
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import Conflict, conflict_rows, conflicts_in
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.writes import edited


def renumber(ctx: Context, spec: TableSpec, numbers: Mapping[object, object]) -> None:
    """The rows, and then those that refer to them. `spec` is through the ERP. Safe to repeat."""
    if not numbers:
        return
    _replace(ctx.store(spec), spec.key[0], numbers)
    failpoint("write_back.renumbered")
    for child in ctx.project.tables.values():
        for column in (name for name, table in parents_of(child).items() if table == spec.name):
            through = (
                child.through(spec.source_name) if spec.source_name in child.sources else child
            )
            _replace(ctx.store(through), column, numbers)


def finish_renumbering(ctx: Context, spec: TableSpec) -> None:
    """For whatever a kill has left half moved."""
    ledger, key_columns = ctx.ledger.write_backs, ctx.store(spec).checkpoint().key_columns
    if spec.source.own_key or len(key_columns) != 1:
        return
    known = ledger.assigned(spec, {key for key, _ in ledger.all_assigned(spec.name)})
    texts = ((unquote(key), one.text) for key, one in known.items() if one.is_committed)
    type_ = key_columns[0].type
    moved = {from_text(old, type_): from_text(new, type_) for old, new in texts if old != new}
    renumber(ctx, spec, moved)


def _replace(store: StoredTable, name: str, numbers: Mapping[object, object]) -> None:
    with store.locked() as writer:
        checkpoint, _ = with_handovers(store.spec, store.checkpoint(), store.ledger)
        if (column := checkpoint.column(name)) is None:
            return
        old = _having(store, checkpoint, column, list(numbers))
        stored = store.conflicts.read(checkpoint)
        conflicts = _replaced(stored, checkpoint, column, numbers)
        if not len(old) and conflicts.equals(stored):
            return
        new = _replaced(old, checkpoint, column, numbers)
        moved = new[KEY].filter(pc.not_equal(new[KEY], old[KEY])).combine_chunks()
        if any(map(len, store.find(moved, checkpoint))):
            cause = f"{store.spec.source_name} gave a new row a key that another row has here."
            raise CoexistError(store.place, cause, f"Run `coexist reconcile {store.name}`.")
        schema = stored_schema(checkpoint.columns)
        rows = pa.concat_tables(
            part.select(schema.names).cast(schema) for part in (old, new, conflicts)
        )
        cells, edits = Cells(rows, checkpoint.columns), dict[str, tuple[int | None, int | None]]()
        still_open = list(conflicts_in(conflicts, 2 * len(old)))
        for n, (was, now) in enumerate(
            zip(old[KEY].to_pylist(), new[KEY].to_pylist(), strict=True)
        ):
            row = len(old) + n
            if was != now:
                row = _with_early_echoes(store, checkpoint, cells, now, row, still_open)
            edits |= {was: (n, row)} if was == now else {was: (n, None), now: (None, row)}
        write = edited(checkpoint, cells.table(), edits, None, RENUMBERED)
        left = conflict_rows([one for one in still_open if one.columns], cells.table())
        store.commit(writer, replace(write, conflicts=left if len(stored) else None))


def _having(
    store: StoredTable, checkpoint: Checkpoint, column: Column, values: list[object]
) -> pa.Table:
    wanted = pa.array(values, stored_type(column.type))
    if checkpoint.key_columns == [column]:
        keys = record_keys(pa.table({column.name: wanted}), [column])
    else:
        pieces = store.scan(checkpoint.but(columns=(column,)))
        found = (rows[KEY].filter(pc.is_in(rows[column.name], wanted)) for rows in pieces)
        keys = pa.chunked_array([chunk for its in found for chunk in its.chunks], pa.string())
    return all_rows(store.find(keys.combine_chunks(), checkpoint), checkpoint.columns)


def _replaced(
    rows: pa.Table, checkpoint: Checkpoint, column: Column, numbers: Mapping[object, object]
) -> pa.Table:
    olds, news = (
        pa.array(list(its), stored_type(column.type)) for its in (numbers, numbers.values())
    )
    places = pc.index_in(rows[column.name], olds)
    values = pc.coalesce(news.take(places), rows[column.name])
    rows = rows.set_column(rows.column_names.index(column.name), column.name, values)
    keys = pc.if_else(places.is_valid(), record_keys(rows, checkpoint.key_columns), rows[KEY])
    return rows.set_column(rows.column_names.index(KEY), KEY, keys)


def _with_early_echoes(
    store: StoredTable,
    checkpoint: Checkpoint,
    cells: Cells,
    key: str,
    row: int,
    conflicts: list[Conflict],
) -> int:
    """The ERP's insert may have come back before the row moved. It has the ERP's own columns."""
    source, owners = store.spec.source_name, Owners(store.spec, checkpoint)
    for early in (c for c in conflicts if c.key == key and c.source == source):
        if early.lacks_row and early.op != "delete":
            own = [n for n in early.columns if n and owners.of(n, cells.texts(row)) == source]
            row = cells.overlaid(row, early.theirs, own)
            others = [name for name in early.columns if name and name not in own]
            early.columns = cells.differing(early.theirs, row, others)
            early.trailing = list(early.columns) if early.op == "insert" else []
            early.lacks_row, early.ours = False, row
    return row
