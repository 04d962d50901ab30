"""Kafka records into events: envelopes, flattened rows and tombstones."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from coexist_platform.core.errors import BadRecord, StopReason, TableStopped
from coexist_platform.core.records import Record
from coexist_platform.core.units import format_size
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.events import Event, Op, Row
from coexist_platform.sources.debezium.fields import RowSchema
from coexist_platform.sources.debezium.origin import read_origin
from coexist_platform.sources.debezium.payloads import (
    IMAGE_FIELDS,
    Headers,
    Payloads,
    is_wrapped,
    parse_json,
)
from coexist_platform.sources.debezium.readers import Readers
from coexist_platform.sources.debezium.shapes import Shape

_OPS = {op.value: op for op in Op if op is not Op.UPSERT}
_HOUSEKEEPING = (".Heartbeat", "TransactionMetadataValue", "SchemaChangeValue")
_SCHEMAS_KEPT = 256

_BLANKED = "__coexist.blanked"
"""A dead letter has this header for each column whose value was taken out of it."""


class Decoder:
    """Decodes one table's records. A record's fault goes into its event; outages are raised."""

    def __init__(
        self, spec: TableSpec, payloads: Payloads, placeholder: str, max_record_size: int
    ) -> None:
        self._spec = spec
        self.payloads = payloads
        self._placeholder = placeholder
        self.max_record_size = max_record_size
        self._connector = ""
        # Each entry holds its shape, so that the shape's id stays its own.
        self._schemas: dict[Any, tuple[Shape | None, RowSchema]] = {}

    def decode(self, record: Record) -> Event:
        event, headers = Event(record), dict(record.headers)
        # The value goes first, since it names the connector; a bad one still leaves a key.
        for part, read in (("value", self._read_value), ("key", self._read_key)):
            try:
                if len(getattr(record, part) or b"") > self.max_record_size:
                    limit = format_size(self.max_record_size)
                    raise BadRecord(f"it is larger than `ingest.max_record_size` ({limit})")
                read(event, headers)
            except BadRecord as error:
                event.fault = event.fault or f"The {part} cannot be read: {error}."
            except TableStopped as stop:
                event.stop = event.stop or stop
        if _blanked_in(record) - set(self._spec.source.exclude):
            event.fault = "It has lost a value that was excluded then. Resnapshot the table."
        if record.value is None and record.key is None:
            event.op = Op.NOTHING
        elif record.value and event.op is not Op.SNAPSHOT and not event.fault:
            event.content = self._content(record.key or b"", record.value, headers)
        return event

    def without_excluded(self, event: Event) -> Record:
        """The record, to be kept. If the excluded values cannot be found in it, none is kept."""
        record, names = event.record, set(exclude := self._spec.source.exclude)
        if not (names and record.value):
            return record
        rows = filter(None, (event.before, event.after))
        names |= {f.wire_name for row in rows for f in row.schema.fields if f.name in names}

        def blank(payload: Any) -> None:
            is_nested = isinstance(payload, dict) and {"before", "after"} & payload.keys()
            for row in map(payload.get, IMAGE_FIELDS) if is_nested else [payload]:
                if not isinstance(row, dict | None) or (row and not is_nested and "payload" in row):
                    raise BadRecord("it does not hold columns")
                if row:
                    row.update({name: _blank(row[name]) for name in names & row.keys()})

        try:
            value = self.payloads.edited(record.value, dict(record.headers), blank)
        except BadRecord:
            value = b""
        headers = [header for header in record.headers if header[0] != _BLANKED]
        headers += [(_BLANKED, name.encode()) for name in sorted({*_blanked_in(record), *exclude})]
        return replace(record, value=value, headers=tuple(headers))

    def _content(self, key: bytes, value: bytes, headers: Headers) -> bytes | None:
        images = self.payloads.image_bytes(value, headers)
        with suppress(BadRecord):  # An event that names no row has had its key passed over.
            return images and self.payloads.key_bytes(key, headers) + images
        return None

    def _read_key(self, event: Event, headers: Headers) -> None:
        if event.record.key is None or (event.op is Op.NOTHING and not event.fault):
            return
        payload, shape, is_json = self.payloads.read(event.record.key, "key", headers)
        if payload is None:
            return
        event.key = self._row(payload, shape, is_json)
        if old_key := headers.get("__debezium.oldkey"):
            # This header is JSON even under Avro. Without it, the halves pair up by position.
            with suppress(BadRecord):
                document = parse_json(old_key)
                payload = document["payload"] if is_wrapped(document) else document
                event.old_key = self._row(payload, shape, is_json=True)

    def _read_value(self, event: Event, headers: Headers) -> None:
        value = event.record.value
        payload, shape, is_json = (
            (None, None, False) if value is None else self.payloads.read(value, "value", headers)
        )
        if payload is None:
            event.op = Op.DELETE
        elif not isinstance(payload, dict) or (shape and shape.type != "struct"):
            raise BadRecord("it is not a Debezium event")
        elif is_envelope(payload):
            self._read_envelope(event, payload, shape, is_json)
        elif shape and shape.name.endswith(".Envelope"):
            raise BadRecord("it lacks the `op` and the rows of an envelope")
        elif not is_housekeeping(payload, shape.name if shape else ""):
            self._read_flattened(event, payload, shape, is_json)

    def _read_envelope(
        self, event: Event, envelope: dict[str, Any], shape: Shape | None, is_json: bool
    ) -> None:
        source = envelope.get("source") or {}
        if not isinstance(source, dict):
            raise BadRecord("its `source` is not an object")
        self._connector = str(source.get("connector", ""))
        event.origin, event.op = read_origin(source), _op(envelope["op"])
        if event.op in (Op.NOTHING, Op.TRUNCATE):
            return
        for image in ("before", "after"):
            if (values := envelope.get(image)) is not None:
                if shape and image not in shape.fields:
                    raise BadRecord(f"its schema has no `{image}`")
                self._require_types(event.record, values, shape)
                setattr(event, image, self._row(values, shape and shape.fields[image], is_json))
        if event.op is Op.DELETE:
            event.after = None
        elif event.after is None:
            raise BadRecord("it has no row in `after`")

    def _read_flattened(
        self, event: Event, payload: dict[str, Any], shape: Shape | None, is_json: bool
    ) -> None:
        added = {_added_name(name): v for name, v in payload.items() if name.startswith("__")}
        values = {name: value for name, value in payload.items() if not name.startswith("__")}
        if "op" in added or "deleted" in added:
            self._require_types(event.record, values, shape)
        # A bare `__ts_ms` is the connector's clock, not the source's.
        event.origin = read_origin(added | {"ts_ms": payload.get("__source_ts_ms")})
        if str(added.get("deleted")).lower() == "true":
            event.op = Op.DELETE
        else:
            event.op = _op(added["op"]) if added.get("op") else Op.UPSERT
        row = self._row(values, shape, is_json)
        if event.op is Op.DELETE:
            event.before = row
        elif event.op not in (Op.NOTHING, Op.TRUNCATE):
            event.after = row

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

    def _undeclared(self, values: Mapping[str, Any]) -> list[str]:
        source = self._spec.source
        names = [n for n in values if n not in source.declared and n not in source.exclude]
        return [name.encode(errors="replace").decode() for name in names]

    def _row(self, values: Any, shape: Shape | None, is_json: bool) -> Row:
        if not isinstance(values, dict) or not values or (shape and shape.type != "struct"):
            raise BadRecord("it does not hold columns")
        if shape is None and self._undeclared(values):
            raise BadRecord("it is not a Debezium event, nor a row of the columns under `schema`")
        # Flattening and topic routing add fields of their own to rows and keys.
        names = tuple(name for name in values if not name.startswith("__"))
        identity = (id(shape), is_json, self._connector, names)
        if identity not in self._schemas:
            if len(self._schemas) > _SCHEMAS_KEPT:
                self._schemas.clear()
            self._schemas[identity] = shape, self._schema(names, shape, is_json)
        return Row(self._schemas[identity][1], values)

    def _schema(self, names: tuple[str, ...], shape: Shape | None, is_json: bool) -> RowSchema:
        readers = Readers(
            json=is_json, connector=self._connector, on_infinity=self._spec.on_infinity
        )
        if shape is None:
            declared = {n: t for n, t in self._spec.source.declared.items() if n in names}
            return RowSchema.declared(declared, readers, self._placeholder)
        fields = {name: child for name, child in shape.fields.items() if not name.startswith("__")}
        if fields.keys() != set(names):
            raise BadRecord("its columns are not those of its schema")
        try:
            return RowSchema.of_shape(fields, readers, self._placeholder)
        except (KeyError, ValueError):
            raise BadRecord("its schema has a decimal without a valid scale") from None


def _blanked_in(record: Record) -> set[str]:
    values = (value for name, value in record.headers if name == _BLANKED and value)
    return {value.decode(errors="replace") for value in values}


def _blank(value: Any) -> Any:
    """An empty value of the same type, since its schema may not allow null."""
    if isinstance(value, dict):
        return {name: _blank(part) for name, part in value.items()}
    return type(value)()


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


def _added_name(name: str) -> str:
    return name.removeprefix("__").removeprefix("source_")
