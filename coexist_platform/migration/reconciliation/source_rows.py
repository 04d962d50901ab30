"""Reads a source's rows with the register's names, types, keys and erasures applied."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.arrow import public_type, stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.column_types import STRING
from coexist_platform.core.errors import UsageError
from coexist_platform.core.masks import among, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.core.records import Record, Records
from coexist_platform.ingest.batch import EndBatch
from coexist_platform.ingest.decode import numbered
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.joins.changes import every_row
from coexist_platform.joins.plan import JoinPlan
from coexist_platform.joins.sent import Sender
from coexist_platform.privacy.matching import SubjectMatcher, blanked, is_concerned
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.tables import SourceTable
from coexist_platform.sources.databases.values import driver_reader
from coexist_platform.sources.debezium.changes import SCHEMA, ChangeBatch, Op, RecordGroup, SentRows
from coexist_platform.sources.debezium.documents import objects
from coexist_platform.sources.debezium.fields import Field, RowSchema
from coexist_platform.sources.debezium.reader import Reader
from coexist_platform.sources.translations import ERASED


def source_table(ctx: Context, spec: TableSpec) -> SourceTable:
    if (database := ctx.sources.database(spec.source_name)) is None:
        remedy = "Add `database: {url: ...}` to it in resources/."
        raise UsageError(f"Source {spec.source_name}", "Its database is not known.", remedy)
    return SourceTable(database, *spec.source.relation)


@dataclass(frozen=True)
class Piece:
    rows: pa.Table
    erased: int
    unreadable: list[tuple[str | None, str]]
    """Each unreadable row's key, if it has one, and the reason."""


class SourceRows(ABC):
    def __init__(
        self, ctx: Context, spec: TableSpec, checkpoint: Checkpoint, row: RowSchema
    ) -> None:
        self._ctx, self._spec, self._checkpoint = ctx, spec, checkpoint
        self._source_stream = SourceStream.of(ctx, spec)
        bound = self._source_stream.plan(checkpoint, self._as_changes(None)).names_of(row)
        sent = checkpoint.stream(spec.source_name).columns or [c.name for c in checkpoint.columns]
        sent = [*sent, *(name for name in spec.source.own_key if name not in sent)]
        self._fields = {n: f for n, f in bound.items() if n in sent and f.is_known}
        self.columns = [column for column in checkpoint.columns if column.name in self._fields]
        self.missing_columns = tuple(f.name for name, f in bound.items() if name not in sent)
        self.not_compared = tuple(
            name for name in sent if name in bound and name not in self._fields
        )

    @abstractmethod
    def pieces(self, like: pa.Table | None = None) -> Iterator[Piece]:
        """Read all rows or, given `like`, at least those that have its keys."""

    def _as_changes(self, rows: SentRows | None) -> ChangeBatch:
        """Wrap the rows as a single snapshot change, so that ingest's planning can be reused."""
        groups = [RecordGroup(Op.SNAPSHOT, {"after": rows})] if rows else []
        table = pa.Table.from_pylist([{"record": 0, "group": 0}] * len(groups), SCHEMA)
        return numbered(
            ChangeBatch(table, Records.of([Record(self._spec.name, 0, 0, None, None)]), groups)
        )

    def _piece(self, rows: SentRows) -> Piece:
        spec, checkpoint = self._spec, self._checkpoint
        try:
            pool = RowPool(self._source_stream.plan(checkpoint, self._as_changes(rows)))
        except EndBatch as end:
            raise end.stop or end from None
        pool.add_sent(rows)
        schema = stored_schema(checkpoint.columns)
        table = pool.table().select(schema.names).cast(schema).append_column(KEY, pool.keys)
        keyless = np.flatnonzero(to_mask(pool.keys.is_null())).tolist()
        faults = dict(sorted((dict.fromkeys(keyless, "Its key is null.") | pool.faults).items()))
        erased = {number for number, fault in faults.items() if ERASED in fault}
        if is_concerned(spec, checkpoint):
            listed = self._ctx.ledger.suppressions.whole()
            found = SubjectMatcher(self._ctx.project, spec, checkpoint, listed).on(table)
            table, erased = blanked(table, found), erased | {c.row for c in found if c.dooms}
        unreadable = [(pool.keys[n].as_py(), why) for n, why in faults.items() if n not in erased]
        return Piece(table.filter(~among(len(table), {*erased, *faults})), len(erased), unreadable)


class DatabaseRows(SourceRows):
    def __init__(self, ctx: Context, spec: TableSpec, checkpoint: Checkpoint) -> None:
        self._table = source_table(ctx, spec)
        types = self._table.columns.items()
        fields = (Field(n, n, Reader(STRING), "", (), is_known=bool(type_)) for n, type_ in types)
        super().__init__(ctx, spec, checkpoint, RowSchema(tuple(fields)))

    def pieces(self, like: pa.Table | None = None) -> Iterator[Piece]:
        schema = RowSchema(tuple(self._field(*one) for one in self._fields.items()))
        names = [field.name for field in schema.fields]
        for values in self._table.rows(names, None if like is None else self._locating(like)):
            yield self._piece(SentRows(schema, objects(values)))

    def _field(self, name: str, field: Field) -> Field:
        column, source = self._checkpoint.column(name), self._spec.source
        is_translated = name in source.codes or name in source.references
        type_ = STRING if is_translated or column is None else column.type
        return replace(field, reader=Reader(type_, driver_reader(type_)))

    def _locating(self, like: pa.Table) -> dict[str, list[object]] | None:
        """A source filter for these keys. None if they cannot be mapped back to source values."""
        source, found = self._spec.source, {}
        wanted = [*source.own_key[:1], self._checkpoint.key_columns[0].name]
        for column in (column for column in self.columns if column.name in wanted):
            values = pc.unique(like[column.name]).drop_null().cast(public_type(column.type))
            name, plain = self._fields[column.name].name, values.to_pylist()
            is_translated = column.name in source.codes or column.name in source.references
            if is_translated or any(
                type(value) is not self._table.columns[name] for value in plain
            ):
                return None
            found[name] = plain
        return found or None


class JoinedRows(SourceRows):
    """The join, run afresh. Each input is compared with its database by itself."""

    def __init__(self, ctx: Context, spec: TableSpec, checkpoint: Checkpoint) -> None:
        self._inputs = {store.name: store for store in ctx.inputs(spec)}
        self._plan = JoinPlan(spec, {n: store.checkpoint() for n, store in self._inputs.items()})
        self._sender = Sender(self._plan, spec.name)
        super().__init__(ctx, spec, checkpoint, self._sender.schema)

    def pieces(self, like: pa.Table | None = None) -> Iterator[Piece]:
        now = {name: store.checkpoint().sequence for name, store in self._inputs.items()}
        schema = RowSchema(tuple(self._fields.values()))
        for rows in every_row(self._plan, self._inputs, now):
            yield self._piece(self._sender.rows(rows)._replace(schema=schema))


def source_rows(ctx: Context, spec: TableSpec, checkpoint: Checkpoint) -> SourceRows:
    return (JoinedRows if spec.source.root else DatabaseRows)(ctx, spec, checkpoint)


def is_empty(ctx: Context, spec: TableSpec) -> bool:
    if not spec.source.root:
        return source_table(ctx, spec).is_empty()
    stream = ctx.store(spec).checkpoint().stream(spec.source_name)
    return bool(stream.topic_id) or not ctx.inputs(spec)[0].checkpoint().rows
