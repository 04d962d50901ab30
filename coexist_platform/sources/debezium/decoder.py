"""Turns Kafka records into changes: Debezium's envelopes, flattened rows and tombstones.

Records are parsed in bulk and grouped by structure. One record of each group is then examined.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.errors import BadRecord, StopReason, TableStopped
from coexist_platform.core.masks import to_mask
from coexist_platform.core.names import ROUTER_FIELD
from coexist_platform.core.records import Record, Records
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.avro_json import AVRO_JSON
from coexist_platform.sources.debezium.bulk import IMAGE_FIELDS
from coexist_platform.sources.debezium.changes import SCHEMA, ChangeBatch, Op, RecordGroup, SentRows
from coexist_platform.sources.debezium.documents import (
    Values,
    field_names,
    field_of,
    only_fields,
    with_fields,
)
from coexist_platform.sources.debezium.fields import RowSchema
from coexist_platform.sources.debezium.fingerprints import fingerprints
from coexist_platform.sources.debezium.flattening import added_fields, source_fields
from coexist_platform.sources.debezium.grouping import parse_in_groups
from coexist_platform.sources.debezium.origin import (
    ORIGIN_FIELDS,
    TRANSACTION_FIELDS,
    SourceInfo,
    read_origins,
)
from coexist_platform.sources.debezium.payloads import Parsed, Payloads
from coexist_platform.sources.debezium.readers import Readers
from coexist_platform.sources.debezium.redaction import blanked_in, without_columns
from coexist_platform.sources.debezium.shapes import Shape

_OPS = {op.value: op for op in Op if op is not Op.UPSERT}
_HOUSEKEEPING = (".Heartbeat", "TransactionMetadataValue", "SchemaChangeValue")
_SCHEMAS_KEPT = 256
_BAD_ORIGIN = "The value cannot be read: its `source` has a position or time that cannot be read."

Source = Mapping[str, Values]
"""Those fields of Debezium's `source` and `transaction` blocks that give a change's origin."""


class Decoder:
    """Decodes one table's records. A bad record gets a `fault`; an outage is raised."""

    def __init__(
        self, spec: TableSpec, payloads: Payloads, placeholder: str, max_record_size: int
    ) -> None:
        self._spec = spec
        self._declared = spec.source.declared | {ROUTER_FIELD: "string"}
        self._payloads = payloads
        self._placeholder = placeholder
        self._max_record_size = max_record_size
        self._connector = ""
        self._is_avro_json = False
        self._schemas: dict[Any, RowSchema] = {}

    def decode(self, records: Iterable[Record]) -> ChangeBatch:
        """A change for each record, in the same order."""
        records = Records.of(records)
        groups, pieces = list[RecordGroup](), [SCHEMA.empty_table()]
        for parts in parse_in_groups(records, self._payloads, self._max_record_size):
            group, columns = self._read_group(records, *parts)
            numbers = parts[0].numbers
            columns |= {
                "record": numbers,
                "member": np.arange(len(numbers)),
                "group": np.full(len(numbers), len(groups)),
            }
            nulls = {field.name: pa.nulls(len(numbers), field.type) for field in SCHEMA}
            groups.append(group)
            pieces.append(pa.table(nulls | columns, schema=SCHEMA))
        table = pa.concat_tables(pieces)
        addresses = {
            n: pa.array(records.columns[n], SCHEMA.field(n).type)
            for n in ("topic", "partition", "offset")
        }
        table = table.take(np.argsort(table["record"].to_numpy(), kind="stable"))
        return ChangeBatch(table, records, groups).but(**addresses)

    def without_excluded(self, record: Record) -> Record:
        return without_columns(record, self._spec.source.exclude, self._payloads)

    def _read_group(
        self, records: Records, keys: Parsed, values: Parsed, old_keys: Parsed
    ) -> tuple[RecordGroup, dict[str, Any]]:
        """The group, and its members' columns."""
        group, fault, source = RecordGroup(Op.NOTHING, {}), None, dict[str, Values]()
        first, count = records[int(keys.numbers[0])], len(keys.numbers)
        self._is_avro_json = AVRO_JSON in dict(first.headers)
        # The value goes first, since it names the connector; a bad one still leaves a key.
        try:
            self._read_value(group, source, values, first)
        except BadRecord as error:
            fault = f"The value cannot be read: {error}."
        except TableStopped as stop:
            group.stop = stop
        try:
            if group.op is not Op.NOTHING or fault:
                self._read_key(group, keys, old_keys)
        except BadRecord as error:
            fault = fault or f"The key cannot be read: {error}."
        if blanked_in(first) - set(self._spec.source.exclude):
            fault = "It has lost a value that was excluded then. Resnapshot the table."
        if first.value is None and first.key is None:
            group.op, group.is_tombstone = Op.NOTHING, False
        columns, is_damaged = read_origins(source, group.info, count)
        columns["step"] = pa.repeat("", count) if group.is_tombstone else columns["step"]
        group.stop = None if is_damaged.all() else group.stop
        columns["fault"] = pc.if_else(is_damaged, _BAD_ORIGIN, pa.scalar(fault, pa.string()))
        is_placed = to_mask(columns["position"].is_valid())
        if is_placed.any() and not fault and group.op not in (Op.SNAPSHOT, Op.NOTHING):
            prints = fingerprints(group, columns["step"], keys, values)
            columns["fingerprint"] = pa.array(prints, mask=~is_placed)
        self._add_routers_fields(group)
        return group, columns

    def _add_routers_fields(self, group: RecordGroup) -> None:
        """A topic router tells its tables apart by a field in the key, which the rows lack."""
        if (key := group.rows.get("key")) is None:
            return
        for image in (image for image in IMAGE_FIELDS if image in group.rows):
            schema, documents = group.rows[image]
            if (identity := (schema, key.schema)) not in self._schemas:
                self._schemas[identity] = schema.with_fields_of(key.schema)
            if names := [field.wire_name for field in self._schemas[identity].routed]:
                documents = with_fields(documents, key.documents, names)
                group.rows[image] = SentRows(self._schemas[identity], documents)

    def _read_key(self, group: RecordGroup, keys: Parsed, old_keys: Parsed) -> None:
        if _first(keys) is None:
            return
        group.rows["key"] = self._rows(keys.documents, keys.shape, keys.is_json)
        # Without an old key, the halves of a key change pair up by position.
        if named := field_names(old_keys.documents):
            routed = [name for name in field_names(keys.documents) if name not in named]
            documents = with_fields(old_keys.documents, keys.documents, routed)
            with suppress(BadRecord):
                group.rows["old_key"] = self._rows(documents, keys.shape, is_json=True)

    def _read_value(
        self, group: RecordGroup, source: dict[str, Values], values: Parsed, first: Record
    ) -> None:
        payload, shape = _first(values), values.shape
        if payload is None:
            group.op, group.is_tombstone = Op.DELETE, True
        elif not isinstance(payload, dict) or (shape and shape.type != "struct"):
            raise BadRecord("it is not a Debezium event")
        elif is_envelope(payload):
            source |= self._source_of(group, payload, values.documents)
            self._read_envelope(group, payload, values, first)
        elif shape and shape.name.endswith(".Envelope"):
            raise BadRecord("it lacks the `op` and the rows of an envelope")
        elif not is_housekeeping(payload, shape.name if shape else ""):
            added = added_fields(payload, self._spec.source.declared)
            names = source_fields(added)
            group.info = SourceInfo.of({n: payload[names[n]] for n in names})
            source |= {n: field_of(values.documents, names[n]) for n in ORIGIN_FIELDS & {*names}}
            self._read_flattened(group, {name: payload[name] for name in added}, values, first)

    def _source_of(self, group: RecordGroup, envelope: dict[str, Any], documents: Values) -> Source:
        if not isinstance(source := envelope.get("source") or {}, dict):
            raise BadRecord("its `source` is not an object")
        group.info = SourceInfo.of(source)
        self._connector = group.info.connector
        return {
            name: field_of(field_of(documents, block), name)
            for block, wanted in (("source", ORIGIN_FIELDS), ("transaction", TRANSACTION_FIELDS))
            if isinstance(envelope.get(block), dict)
            for name in envelope[block].keys() & wanted
        }

    def _read_envelope(
        self, group: RecordGroup, envelope: dict[str, Any], values: Parsed, first: Record
    ) -> None:
        group.op, shape = _op(envelope["op"]), values.shape
        if group.op in (Op.NOTHING, Op.TRUNCATE):
            return
        for image in (image for image in IMAGE_FIELDS if envelope.get(image) is not None):
            if shape and image not in shape.fields:
                raise BadRecord(f"its schema has no `{image}`")
            self._require_types(first, envelope[image], shape)
            documents = field_of(values.documents, image)
            group.rows[image] = self._rows(documents, shape and shape.fields[image], values.is_json)
        if group.op is Op.DELETE:
            group.rows.pop("after", None)
        elif "after" not in group.rows:
            raise BadRecord("it has no row in `after`")

    def _read_flattened(
        self, group: RecordGroup, added: dict[str, Any], values: Parsed, first: Record
    ) -> None:
        own = {name: value for name, value in _first(values).items() if name not in added}
        if "__op" in added or "__deleted" in added:
            self._require_types(first, own, values.shape)
        if str(added.get("__deleted")).lower() == "true":
            group.op = Op.DELETE
        else:
            group.op = _op(added["__op"]) if added.get("__op") else Op.UPSERT
        rows = self._rows(only_fields(values.documents, own), values.shape, values.is_json, added)
        if group.op not in (Op.NOTHING, Op.TRUNCATE):
            group.rows["before" if group.op is Op.DELETE else "after"] = rows

    def _require_types(self, record: Record, values: Any, shape: Shape | None) -> None:
        if shape or not isinstance(values, dict):
            return
        if undeclared := self._undeclared(values):
            lines = ", ".join(f"{name}: TYPE" for name in undeclared)
            raise TableStopped(
                StopReason.SCHEMA,
                record.address,
                "This JSON has no schema, and its text does not tell what its values mean.",
                f"Declare the types under `sources.{self._spec.source_name}` in "
                f"{self._spec.file}: `schema: {{{lines}}}`.",
            )

    def _undeclared(self, values: Iterable[str]) -> list[str]:
        names = [
            n for n in values if n not in self._declared and n not in self._spec.source.exclude
        ]
        return [name.encode(errors="replace").decode() for name in names]

    def _rows(
        self, documents: Values, shape: Shape | None, is_json: bool, added: Collection[str] = ()
    ) -> SentRows:
        if not (sent := field_names(documents)) or (shape and shape.type != "struct"):
            raise BadRecord("it does not hold columns")
        if shape is None and self._undeclared(sent):
            raise BadRecord("it is not a Debezium event, nor a row of the columns under `schema`")
        ignored = {*added, *({ROUTER_FIELD} & {*self._spec.source.exclude})}
        names = tuple(name for name in sent if name not in ignored)
        identity = (shape, is_json, self._is_avro_json, self._connector, names)
        if identity not in self._schemas:
            if len(self._schemas) > _SCHEMAS_KEPT:
                self._schemas.clear()
            fields = {n: f for n, f in shape.fields.items() if n not in ignored} if shape else None
            self._schemas[identity] = self._schema(names, fields, is_json)
        return SentRows(self._schemas[identity], documents)

    def _schema(
        self, names: tuple[str, ...], fields: Mapping[str, Shape] | None, is_json: bool
    ) -> RowSchema:
        spec = self._spec
        readers = Readers(
            json=is_json,
            connector=self._connector,
            on_infinity=spec.on_infinity,
            avro_json=self._is_avro_json,
        )
        if fields is None:
            declared = {n: t for n, t in self._declared.items() if n in names}
            return RowSchema.declared(declared, readers, self._placeholder)
        if fields.keys() != set(names):
            raise BadRecord("its columns are not those of its schema")
        arrays = [name for name, type_ in spec.types.items() if type_.kind == "array"]
        flat = {theirs for name in arrays for theirs in spec.source.columns.get(name, [name])}
        try:
            return RowSchema.of_shape(fields, readers, self._placeholder, flat)
        except (KeyError, ValueError):
            raise BadRecord("its schema has a decimal without a valid scale") from None


def _first(parsed: Parsed) -> Any:
    if parsed.fault:
        raise BadRecord(parsed.fault)
    return parsed.documents[:1].tolist()[0]


def is_envelope(payload: Mapping[str, Any]) -> bool:
    # A flattened row may have a column called `op`, but hardly a nested one beside it.
    nested = (isinstance(payload.get(name), dict) for name in ("source", "before", "after"))
    return "op" in payload and (any(nested) or {"before", "after"} <= payload.keys())


def is_housekeeping(payload: Mapping[str, Any], schema_name: str) -> bool:
    return (
        schema_name.endswith(_HOUSEKEEPING)
        or payload.keys() == {"ts_ms"}
        or {"status", "id", "event_count", "data_collections"} <= payload.keys()
        or (isinstance(payload.get("source"), dict) and bool({"ddl", "historyRecord"} & {*payload}))
    )


def _op(code: Any) -> Op:
    if isinstance(code, str) and code in _OPS:
        return _OPS[code]
    raise BadRecord("its `op` is none of c, u, d, r, t and m")
