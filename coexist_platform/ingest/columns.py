"""Which register column each source column fills, and how the table's schema must grow."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from coexist_platform.debezium.events import Event, Op
from coexist_platform.debezium.fields import Field, RowSchema
from coexist_platform.ingest.batch import Barrier
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.column_types import ColumnType, common_type
from coexist_platform.model.errors import StopReason, TableStopped, suggest
from coexist_platform.model.names import is_safe, safe_name
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.model.values import converter

Binding = Mapping[str, Field]
"""Register column: the source column that fills it."""


class ColumnPlan:
    def __init__(self, spec: TableSpec, checkpoint: Checkpoint, events: Sequence[Event]) -> None:
        self.bindings: dict[RowSchema, Binding] = {}
        self.notices: list[str] = []
        self.leaves_rows_behind = False
        """Whether the source's older rows now hold values that no event has told of."""
        self._spec = spec
        self._checkpoint = checkpoint
        self._columns = {
            column.name: column.but(type=self._declared_type(column) or column.type)
            for column in checkpoint.columns
        }
        self._has_rows = checkpoint.sequence > 0
        self._kafka_key: tuple[str, ...] = ()
        self._checked: set[tuple[RowSchema | None, ...]] = set()
        for index, event in enumerate(events):
            try:
                self._admit(index, event)
            except TableStopped as stop:
                raise Barrier(index, stop) from None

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
        """The columns of Kafka's key where they are not the declared key's; else those."""
        if not self._kafka_key or set(self._kafka_key) == {column.name for column in self.key}:
            return self.key
        return [self._columns[name] for name in self._kafka_key]

    def _admit(self, index: int, event: Event) -> None:
        if event.stop:
            raise event.stop
        rows = (event.after, event.before, event.key, event.old_key)
        schemas = tuple(row and row.schema for row in rows)
        if event.fault:
            # A damaged record must not shape the table, but its key is worth knowing.
            if event.key and event.key.schema not in self.bindings:
                names = self._names(event.key.schema, event.record.address)
                self.bindings[event.key.schema] = {n: names[n] for n in names if n in self._columns}
        elif event.op not in (Op.NOTHING, Op.TRUNCATE) and schemas not in self._checked:
            self._checked.add(schemas)
            self._admit_schemas(index, event)

    def _admit_schemas(self, index: int, event: Event) -> None:
        place, known = event.record.address, set(self._columns)
        for row in (event.after, event.before, event.key, event.old_key):
            if row:
                self.bindings[row.schema] = self._bind(row.schema, place)
        if event.after:
            self._check_row(event.after.schema, known, place)
            self._has_rows = True
        if event.key and not self._spec.append_only:
            names = tuple(self.bindings[event.key.schema])
            if self._kafka_key and set(names) != set(self._kafka_key):
                raise Barrier(index)
            self._kafka_key = names
            self._check_kafka_key(event, place)

    def _bind(self, schema: RowSchema, place: str) -> Binding:
        binding = self._names(schema, place)
        for name, field in binding.items():
            sent = Column(
                name=name,
                type=field.reader.type,
                source_name=field.name,
                source_type=field.source_type,
            )
            column = self._columns.get(name, sent)
            self._columns[name] = column.but(type=self._type(column, sent.type, place))
        return binding

    def _names(self, schema: RowSchema, place: str) -> Binding:
        source = self._spec.source
        fields = [f for f in schema.fields if not {f.name, f.wire_name} & set(source.exclude)]
        declared = {theirs: ours for ours, names in source.columns.items() for theirs in names}
        stored = {column.source_name: column.name for column in self._columns.values()}
        names: dict[str, str] = {}
        for known in (declared, stored, {name: name for name in [*self._columns, *source.columns]}):
            for field in fields:
                name = known.get(field.name) or known.get(field.wire_name)
                if name and name not in names.values():
                    names.setdefault(field.wire_name, name)
        # Names that are fine as they are go first, so a respelled one never takes their place.
        for field in sorted(fields, key=lambda field: not is_safe(field.name)):
            taken = [*self._columns, *source.columns, *names.values()]
            name = names.setdefault(field.wire_name, safe_name(field.name, taken))
            if name not in self._columns and field.name in declared.keys() & stored.keys():
                raise self._stop(
                    place,
                    f"`{field.name}` is already stored as `{stored[field.name]}`, and a stored "
                    "column cannot be renamed.",
                    f"Remove `{name}` from `columns` in {self._spec.file}.",
                )
        return {names[field.wire_name]: field for field in fields}

    def _declared_type(self, column: Column) -> ColumnType | None:
        return self._spec.types.get(column.name) or self._spec.types.get(column.source_name)

    def _type(self, column: Column, sent: ColumnType, place: str) -> ColumnType:
        wanted = self._declared_type(column) or common_type(column.type, sent)
        if wanted and converter(sent, wanted):
            return wanted
        raise self._stop(
            place,
            f"`{column.name}` now arrives as {sent}, and {wanted or column.type} cannot hold that.",
            f"To keep every value, put `types: {{{column.name}: string}}` in {self._spec.file}.",
        )

    def _check_row(self, schema: RowSchema, known: set[str], place: str) -> None:
        spec, binding = self._spec, self.bindings[schema]
        grown = self._checkpoint.but(columns=self.columns)
        partition = [spec.partition_by.column] if spec.partition_by else []
        for name in (*spec.key, *partition):
            column = grown.column(name)
            if column is None or column.name not in binding:
                cause = f"{spec.file} is laid out by `{name}`, but the row has no such column."
                renamed = f"If it was renamed, add `columns: {{{name}: NEW_NAME}}` to its source."
                remedy = renamed if column else suggest(name, binding)
                raise self._stop(place, cause, remedy, StopReason.WRONG_KEY)
        if not self._checkpoint.sequence:
            self._check_exclusions(schema, place)
        self.notices += self._notices(binding, known)

    def _check_exclusions(self, schema: RowSchema, place: str) -> None:
        # A misspelt exclusion would store the very column it was meant to keep out.
        sent = {name for field in schema.fields for name in (field.name, field.wire_name)}
        kept = {field.name.lower(): field.name for field in self.bindings[schema].values()}
        for name in set(self._spec.source.exclude) - sent:
            if near := get_close_matches(name.lower(), kept, n=1, cutoff=0.8):
                cause = f"{self._spec.file} excludes `{name}`, but the row has no such column."
                raise self._stop(place, cause, f"Did you mean `{kept[near[0]]}`?")

    def _check_kafka_key(self, event: Event, place: str) -> None:
        assert event.key
        binding = self.bindings[event.key.schema]
        stored = {field.wire_name for field in binding.values()}
        if event.after:
            stored &= {field.wire_name for field in self.bindings[event.after.schema].values()}
        for field in event.key.schema.fields:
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
                    f"They hold null until they change; `coexist resnapshot {self._spec.name}` "
                    "fills them."
                )
            if field.optional and field.has_default:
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
