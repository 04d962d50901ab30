"""Which register column each source column fills, and how the table's schema must grow."""

from collections.abc import Iterator, Mapping
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.column_types import DECIMAL_TEXT, ColumnType, common_type
from coexist_platform.core.errors import StopReason, TableStopped, suggest
from coexist_platform.core.masks import to_mask
from coexist_platform.core.values import converter
from coexist_platform.ingest.batch import EndBatch, EndBeforeReturn
from coexist_platform.ingest.routing import is_sole_writer
from coexist_platform.ingest.schema.decimals import widened
from coexist_platform.ingest.schema.naming import Binding, register_names, require_real_exclusions
from coexist_platform.ingest.schema.stored_forms import first_form, in_stored_form
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import NO_INFO, ChangeBatch, Op, RecordGroup, RowName
from coexist_platform.sources.debezium.documents import Values, field_of
from coexist_platform.sources.debezium.fields import Field, RowSchema
from coexist_platform.sources.translations import (
    Renumbered,
    Resolve,
    coded,
    is_negatable,
    referring,
    with_new_keys,
    with_numbers,
)


class ColumnPlan:
    def __init__(
        self,
        spec: TableSpec,
        checkpoint: Checkpoint,
        changes: ChangeBatch,
        resolve: Resolve,
        renumbered: Renumbered,
        *,
        has_connector: bool,
    ) -> None:
        self.bindings: dict[RowSchema, Binding] = {}
        self.notices: list[str] = []
        self.leaves_rows_behind = False
        """Whether the source's older rows now hold values that no event has told of."""
        self._stream = checkpoint.stream(spec.source_name)
        self.sent_columns = self._stream.columns
        self.nullable_defaults = self._stream.nullable_defaults
        self.has_own_key = bool(spec.source.own_key)
        self.source_name = spec.source_name
        self._spec, self._has_connector = spec, has_connector
        self._changes = changes
        self._resolve, self._renumbered = resolve, renumbered
        self._checkpoint = checkpoint
        self._columns = {
            column.name: column.but(type=self._declared_type(column) or column.type)
            for column in checkpoint.columns
        }
        self._has_rows = checkpoint.sequence > 0
        self._kafka_key: tuple[str, ...] = ()
        self._checked: set[object] = set()
        self._index, self._info = 0, NO_INFO
        # A group's first sound record, and its first bad one, stand for all the others.
        is_faulty = changes.has("fault")
        firsts = np.unique(2 * changes.numbers("group") + is_faulty, return_index=True)[1]
        for number in sorted(firsts.tolist()):
            group, index = (
                changes.groups[changes["group"][number].as_py()],
                changes["index"][number].as_py(),
            )
            try:
                self._admit(index, group, changes.record(number).address, is_faulty[number])
            except TableStopped as stop:
                raise EndBatch(index, stop) from None

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(self._columns.values())

    @property
    def key(self) -> list[Column]:
        return self._checkpoint.but(columns=self.columns).key_columns

    @property
    def has_whole_key(self) -> bool:
        """False while only tombstones have come, under a key other than the declared one."""
        return len(self.key) == len(self._spec.key)

    @property
    def identity(self) -> list[Column]:
        """The columns that identify a row in the source: its own key, or else Kafka's key."""
        if own := self._own_key:
            return own
        if not self._kafka_key or set(self._kafka_key) == {column.name for column in self.key}:
            return self.key
        return [self._columns[name] for name in self._kafka_key]

    def names_of(self, schema: RowSchema) -> Binding:
        return register_names(
            schema, self._spec, self._columns, self._own_columns(), self._spec.file
        )

    def with_new_keys(self, rows: pa.Table) -> pa.Table:
        if not (own := self._own_key):
            return rows
        keyed = with_new_keys(rows, self.key, own, self._spec.source_name, self._rank)
        if len(self.key) != 1 or not (born := rows[self.key[0].name].is_null()).to_numpy().any():
            return keyed
        return with_numbers(keyed, self.key[0], born, self._renumbered)

    @property
    def _own_key(self) -> list[Column]:
        """Empty until the source has sent it."""
        names = self._spec.source.own_key
        return [self._columns[name] for name in names] if self._columns.keys() >= set(names) else []

    @property
    def _rank(self) -> int:
        """The source's place among those with keys of their own."""
        modules = [name for name, source in self._spec.sources.items() if source.own_key]
        return modules.index(self._spec.source_name)

    def _admit(self, index: int, group: RecordGroup, place: str, is_faulty: bool) -> None:
        if group.stop:
            raise group.stop
        self._index, self._info = index, group.info
        schemas = {
            name: group.rows[name].schema for name in get_args(RowName) if name in group.rows
        }
        if is_faulty:
            # A damaged record must not shape the table, but its key is worth knowing.
            if (key := schemas.get("key")) and key not in self.bindings:
                self.bindings[key] = {
                    name: self._translated(name, field, key)
                    for name, field in self.names_of(key).items()
                    if name in self._columns
                }
        elif (
            group.op not in (Op.NOTHING, Op.TRUNCATE)
            and (seen := tuple(schemas.items())) not in self._checked
        ):
            self._checked.add(seen)
            self._admit_schemas(index, schemas, place)

    def _admit_schemas(self, index: int, schemas: Mapping[RowName, RowSchema], place: str) -> None:
        known = set(self.sent_columns if self._spec.has_several_sources else self._columns)
        for schema in schemas.values():
            self.bindings[schema] = self._bind(schema, place)
        if after := schemas.get("after"):
            self._check_row(after, known, place)
            self._has_rows, self.sent_columns = True, tuple(self.bindings[after])
            fields = self.bindings[after].items()
            self.nullable_defaults = tuple(n for n, f in fields if f.optional and f.has_default)
            if self._own_key and not is_negatable(self._own_key, self._rank):
                wide = (c.but(type=ColumnType("long")) for c in self.key if c.type.kind == "int")
                self._columns |= {column.name: column for column in wide}
        if (key := schemas.get("key")) and not self._spec.append_only:
            names = tuple(self.bindings[key])
            if self._kafka_key and set(names) != set(self._kafka_key):
                raise EndBatch(index)
            self._kafka_key = names
            self._check_kafka_key(key, after, place)

    def _bind(self, schema: RowSchema, place: str) -> Binding:
        names, binding = (
            register_names(schema, self._spec, self._columns, self._own_columns(), place),
            {},
        )
        for name, field in names.items():
            if name not in self._columns:
                self._columns[name] = self._new_column(name, self._translated(name, field, schema))
            self._widen(name, field, schema)
            column, field = self._columns[name], self._translated(name, field, schema)
            if type_ := self._type(column, field.reader.type):
                binding[name], self._columns[name] = field, column.but(type=type_)
            elif not self._has_older_column(name, schema):
                raise self._misfit(column, field, place)
        return binding

    def _new_column(self, name: str, field: Field) -> Column:
        column = Column(name=name, type=field.reader.type, source_name=field.name)
        declared = self._declared_type(column)
        form = first_form(field, declared, self._info.connector)
        return column.but(type=declared or column.type, source_type=form)

    def _widen(self, name: str, field: Field, schema: RowSchema) -> None:
        column = self._columns[name]
        if field.reader.type != DECIMAL_TEXT or column.type.kind != "decimal":
            return
        declared, source = self._written_type(column), self._spec.source
        if declared and name not in (*source.codes, *source.references, *self._spec.key):
            wide = widened(column.type, field, self._sent(field, schema))
            if wide != column.type:
                self._columns[name] = column.but(type=wide, widened_from=declared)
                self.notices.append(f"`{name}` was widened to {wide}, to hold a value.")

    def _sent(self, field: Field, schema: RowSchema) -> Iterator[Values]:
        rows = (rows for group in self._changes.groups for rows in group.rows.values())
        return (field_of(r.documents, field.wire_name) for r in rows if r.schema is schema)

    def _has_older_column(self, name: str, schema: RowSchema) -> bool:
        """Whether these records are from before the column was dropped, and came back retyped."""
        if (returned := self._stream.retyped.get(name)) is None:
            return False
        changes = self._changes
        is_later = changes.whose_group(lambda g: any(r.schema is schema for r in g.rows.values()))
        is_later &= ~to_mask(pc.less(changes["position"], returned.position))
        if is_later.any() and (index := changes.numbers("index")[is_later][0]) > self._index:
            raise EndBatch(int(index))
        return not is_later.any()

    def _misfit(self, column: Column, field: Field, place: str) -> Exception:
        name, declared = column.name, self._declared_type(column)
        is_back = name in self._stream.physical_table(self._info.physical_table).dropped
        if is_back and not declared and is_sole_writer(self._spec, self._stream):
            return EndBeforeReturn(self._index, {name: self._new_column(name, field)})
        return self._stop(
            place,
            f"`{name}` now arrives as {field.reader.type}, and {column.type} cannot hold that.",
            f"To keep every value, put `types: {{{name}: string}}` in {self._spec.file}.",
        )

    def _translated(self, name: str, field: Field, schema: RowSchema) -> Field:
        source = self._spec.source
        if name in source.codes:
            return coded(field, source.codes[name])
        if name not in source.references:
            column = self._columns.get(name)
            return in_stored_form(field, column.type, column.source_type) if column else field
        values = (value for sent in self._sent(field, schema) for value in sent.tolist())
        wanted = (value for value in values if value is not None)
        return referring(field, source.references[name], wanted, self._resolve)

    def _own_columns(self) -> list[Column]:
        """The columns that this source sends. Another source may have other names for them."""
        is_shared = self._spec.has_several_sources
        ours = {*self.sent_columns, *(name for bound in self.bindings.values() for name in bound)}
        return [c for c in self._columns.values() if not is_shared or c.name in ours]

    def _declared_type(self, column: Column) -> ColumnType | None:
        written = self._written_type(column)
        return column.type if written and written == column.widened_from else written

    def _written_type(self, column: Column) -> ColumnType | None:
        return self._spec.types.get(column.name) or self._spec.types.get(column.source_name)

    def _type(self, column: Column, sent: ColumnType) -> ColumnType | None:
        wanted = self._declared_type(column) or common_type(column.type, sent)
        wanted = wanted or (column.type if self._spec.has_several_sources else None)
        return wanted if wanted and converter(sent, wanted) else None

    def _check_row(self, schema: RowSchema, known: set[str], place: str) -> None:
        spec, binding = self._spec, self.bindings[schema]
        grown = self._checkpoint.but(columns=self.columns)
        partition = [spec.partition_by.column] if spec.partition_by else []
        mapped = (*spec.source.own_key, *spec.source.codes, *spec.source.references)
        for name in (name for name in mapped if name not in binding):
            cause = (
                f"{spec.file} names `{name}` under {spec.source_name}, which sends no such column."
            )
            raise self._stop(place, cause, suggest(name, binding))
        # A module need not have the register's key, nor any source but the first its partition.
        is_keyed = not (spec.source.own_key and len(grown.key_columns) == len(spec.key))
        for name in (*(spec.key * is_keyed), *(partition * (not spec.chosen_source))):
            column = grown.column(name)
            if column is None or column.name not in binding:
                cause = f"{spec.file} is laid out by `{name}`, but the row has no such column."
                renamed = f"If it was renamed, add `columns: {{{name}: NEW_NAME}}` to its source."
                remedy = renamed if column else suggest(name, binding)
                raise self._stop(place, cause, remedy, StopReason.WRONG_KEY)
        self._check_routing(binding, place)
        require_real_exclusions(spec, schema, binding, known, place)
        if known or not spec.has_several_sources:
            self.notices += self._notices(binding, known)

    def _check_routing(self, binding: Binding, place: str) -> None:
        """Rows of several sources are matched by the key alone, so two companies' would merge."""
        spec = self._spec
        named = {*(column.name for column in self.key), *spec.source.own_key}
        for name in (n for n, field in binding.items() if field.is_routed and n not in named):
            if spec.has_several_sources:
                cause = f"Its Kafka records are told apart by `{name}`, which is not in its key."
                remedy = (
                    f"Add it to `key` or `own_key` in {spec.file}. If no two of the routed tables "
                    "share an id, put it under `exclude`."
                )
                raise self._stop(place, cause, remedy)

    def _check_kafka_key(self, key: RowSchema, after: RowSchema | None, place: str) -> None:
        stored = {field.wire_name for field in self.bindings[key].values()}
        if after:
            stored &= {field.wire_name for field in self.bindings[after].values()}
        for field in key.fields:
            if field.wire_name not in stored:
                raise self._stop(
                    place,
                    f"Deletes name their row by `{field.name}`, which the table would not store.",
                    "Take it out of `exclude`, and out of the connector's column filters.",
                    StopReason.WRONG_KEY,
                )

    def _notices(self, binding: Binding, known: set[str]) -> Iterator[str]:
        added = [name for name in binding if name not in known]
        for name in sorted(known - binding.keys()):
            yield f"`{name}` is no longer sent. It stays, and is null in rows written from now on."
            if added:
                yield (
                    f"If `{name}` was renamed to `{added[0]}`, `columns: {{{name}: "
                    f"{binding[added[0]].name}}}` under its source keeps them one column."
                )
        for name in added:
            field = binding[name]
            if self._has_rows and (field.has_default or not field.optional):
                self.leaves_rows_behind = True
                yield (
                    f"`{name}` was added with a default, which no event gives to the older rows. "
                    f"They hold null until Dagster has backfilled them, or until "
                    f"`coexist resnapshot {self._spec.name}`."
                )
            # With a connector to ask, `connector_settings` tells whether anything is lost.
            if field.optional and field.has_default and not self._has_connector:
                yield (
                    f"`{name}` allows NULL and has a default. Apicurio's converter, and others "
                    "unless told not to, send the default in place of NULL. See `coexist doctor`."
                )
            if not field.is_known:
                yield f"`{name}` has the unknown type {field.source_type}, and is stored as sent."

    @staticmethod
    def _stop(
        place: str, cause: str, remedy: str, reason: StopReason = StopReason.SCHEMA
    ) -> TableStopped:
        return TableStopped(reason, place, cause, remedy)
