"""Brings the stored table into line with its file and its source, before a batch is applied."""

from collections.abc import Iterator, Sequence
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.column_types import STRING, common_type
from coexist_platform.core.errors import BadRecord, StopReason, TableStopped, suggest
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.stored import StoredTable, Write, layout_stop, with_partition

_ORDERED: tuple[str, ...] = (
    "string",
    "int",
    "long",
    "float",
    "double",
    "date",
    "timestamp",
    "timestamp_ntz",
)


def require_layout(spec: TableSpec, writer: HudiWriter, checkpoint: Checkpoint) -> Checkpoint:
    if checkpoint.layout == spec.layout:
        return checkpoint
    if checkpoint.sequence:
        raise layout_stop(spec, checkpoint.layout)
    # A table that has never held a row has nothing to lose.
    relaid = checkpoint.but(layout=spec.layout)
    writer.rebuild([], relaid)
    return relaid


def require_usable_buckets(spec: TableSpec, store: StoredTable) -> None:
    """Shared buckets have fixed names, and Hudi hides what is written to a replaced one."""
    if spec.is_shared and store.table.has_replaced_groups():
        raise TableStopped(
            StopReason.LAYOUT,
            f"Table {spec.name}",
            "Another program has overwritten or dropped a partition, and Hudi would hide any row "
            "written there now.",
            f"Run `coexist rebuild {spec.name}`.",
        )


def require_followable_moves(spec: TableSpec, write: Write) -> None:
    """Hudi's per-partition record index loses a row whose key is in two partitions of a commit."""
    if spec.index.type != "record" or spec.index.is_global:
        return
    if pc.any(pc.is_in(write.deleted[KEY], write.rows[KEY].combine_chunks())).as_py():
        raise TableStopped(
            StopReason.LAYOUT,
            spec.file,
            "A row has changed partition, which a record index for each partition cannot follow.",
            f"Set `index: {{type: record, global: true}}` and run `coexist rebuild {spec.name}`.",
        )


def require_indexable(spec: TableSpec, checkpoint: Checkpoint) -> None:
    uses = [(name, _ORDERED, "a secondary index") for name in spec.secondary_indexes]
    uses += [(i.column, i.column_kinds, f"`{i.function}`") for i in spec.expression_indexes]
    for name, kinds, use in uses if checkpoint.columns else ():
        if (column := checkpoint.column(name)) is None:
            cause = f"It asks for an index on `{name}`, which is no column."
            remedy = suggest(name, (column.name for column in checkpoint.columns))
            raise TableStopped(StopReason.SCHEMA, spec.file, cause, remedy)
        if column.type.kind not in kinds:
            cause = f"`{name}` is {column.type}, and {use} takes only {', '.join(kinds)}."
            raise TableStopped(StopReason.SCHEMA, spec.file, cause, "Remove that index.")


def require_types(
    spec: TableSpec,
    store: StoredTable,
    writer: HudiWriter,
    old: Checkpoint,
    columns: Sequence[Column],
) -> Checkpoint:
    """Rebuild the table if a stored column has to change its type."""
    retyped = old.rebuilt_as(columns=tuple(columns[: len(old.columns)]))
    if retyped.columns == old.columns:
        return old
    try:
        if not all(map(_widens, old.columns, retyped.columns)):
            # The journal and the history are converted as they are read, so they have to fit too.
            past = (r for file in store.history.all_files() for r in file.read(retyped.columns))
            for _ in chain(store.journal.changes(retyped), past):
                pass
        # hudi-rs cannot merge files whose column types differ.
        store.rewrite(writer, reshaped_rows(store, old, retyped), retyped)
    except BadRecord as error:
        cause = f"The table cannot take its new types: {error}."
        remedy = "Declare a wider type under `types`; `string` holds anything."
        raise TableStopped(StopReason.SCHEMA, spec.file, cause, remedy) from None
    return retyped


def _widens(old: Column, new: Column) -> bool:
    return new.type in (STRING, common_type(old.type, new.type))


def reshaped_rows(store: StoredTable, old: Checkpoint, new: Checkpoint) -> Iterator[pa.Table]:
    """Every stored row, in the new checkpoint's types, under its key and in its partition."""
    for piece in store.scan(old):
        rows = conform(piece, old.columns, new.columns)
        if new.layout.key:
            rows = rows.drop_columns(KEY).append_column(KEY, record_keys(rows, new.key_columns))
        elif old.layout.key:
            rows = rows.drop_columns(KEY).append_column(KEY, rows[SEQUENCE].cast(pa.string()))
        yield with_partition(rows, new)
