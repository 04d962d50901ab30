"""Sends each change as a keyed Avro message."""

import io
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import fastavro

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.errors import Outage
from coexist_platform.core.names import safe_name
from coexist_platform.migration.write_back.change import Numbers, WriteBackChange
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.kafka.registry import Registry

_ID_HEADER = "coexist.id"
_LOCAL_TIME = {"type": "long", "logicalType": "local-timestamp-micros"}
_AVRO: dict[str, Any] = {kind: kind for kind in ("boolean", "int", "long", "float", "double")} | {
    "binary": "bytes",
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
    "timestamp_ntz": _LOCAL_TIME,
    "timestamp_ns": _LOCAL_TIME,
}


class TopicTarget:
    takes_net_changes = False

    def __init__(
        self, sources: Sources, source: str, topic: str, types: Mapping[str, ColumnType]
    ) -> None:
        """`types` are those of the target's columns."""
        self._cluster, self._topic = sources.cluster(source), topic
        if (registry := sources.settings(source).registry) is None:
            remedy = f"Add `registry: {{url: ...}}` under `sources.{source}` in resources/."
            raise Outage(f"Source {source}", "It has no registry for the schema.", remedy)
        self._registry = Registry(registry)
        self._types = types
        self._ids: dict[tuple[str, str], int] = {}

    def offsets(self) -> dict[int, int]:
        extent = self._cluster.extent(self._topic)
        return dict(extent.ends) if extent else {}

    def deliver(
        self, changes: Sequence[WriteBackChange], numbers: Numbers, since: dict[int, int] | None
    ) -> None:
        sent, messages = set() if since is None else self._sent_since(since), []
        key_schema, schema = self._schemas()
        key_id, value_id = self._id("key", key_schema), self._id("value", schema)
        key_schema, schema = map(fastavro.parse_schema, (key_schema, schema))
        for change in (change for change in changes if change.id not in sent):
            rows = {name: self._row(getattr(change, name)) for name in ("key", "values", "seen")}
            value = {"id": change.id, "op": change.op, "columns": list(rows["values"])} | rows
            key = {"table": change.table, "key": change.row_key}
            encoded = _encoded(key_id, key_schema, key), _encoded(value_id, schema, value)
            messages.append((*encoded, {_ID_HEADER: change.id}))
        self._cluster.send_all(self._topic, messages)

    def _sent_since(self, offsets: dict[int, int]) -> set[str]:
        found = set[str]()
        if (extent := self._cluster.extent(self._topic)) is None:
            return found
        at = {p: max(start, offsets.get(p, 0)) for p, start in extent.starts.items()}
        while extent.lag(at):
            records, ends = self._cluster.read(extent, at, 10**7)
            at |= {record.partition: record.offset + 1 for record in records} | ends
            found |= {(v or b"").decode() for r in records for n, v in r.headers if n == _ID_HEADER}
        return found

    def _id(self, part: str, schema: Any) -> int:
        if (known := (part, text := json.dumps(schema))) not in self._ids:
            self._ids[known] = self._registry.register(f"{self._topic}-{part}", text)
        return self._ids[known]

    def _schemas(self) -> tuple[Any, Any]:
        """Every column is optional, so that a new one keeps the schema compatible."""
        columns = [
            {"name": safe_name(name), "type": ["null", _avro_type(type_)], "default": None}
            for name, type_ in self._types.items()
        ]
        fields = {"id": "string", "op": "string", "key": _record("Row", columns)}
        fields |= {"columns": {"type": "array", "items": "string"}, "values": "Row", "seen": "Row"}
        key = [{"name": name, "type": "string"} for name in ("table", "key")]
        change = [{"name": name, "type": type_} for name, type_ in fields.items()]
        return _record("Key", key), _record("Change", change)

    def _row(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            safe_name(name): _avro_value(value, self._types[name]) for name, value in values.items()
        }


def _record(name: str, fields: list[dict[str, Any]]) -> dict[str, Any]:
    return {"type": "record", "name": name, "namespace": "coexist", "fields": fields}


def _avro_type(type_: ColumnType) -> Any:
    if type_.kind == "decimal":
        return {
            "type": "bytes",
            "logicalType": "decimal",
            "precision": type_.precision,
            "scale": type_.scale,
        }
    if type_.kind in ("array", "map"):
        part = "items" if type_.kind == "array" else "values"
        return {"type": type_.kind, part: ["null", _avro_type(type_.element)]}
    return _AVRO.get(type_.kind, "string")


def _avro_value(value: Any, type_: ColumnType) -> Any:
    if value is None or type_.kind == "decimal":
        return value
    if type_.kind == "array":
        return [_avro_value(item, type_.element) for item in value]
    if type_.kind == "map":
        return {name: _avro_value(item, type_.element) for name, item in value.items()}
    if type_.kind in _AVRO:
        return value
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def _encoded(schema_id: int, schema: Any, record: Mapping[str, Any]) -> bytes:
    fastavro.schemaless_writer(body := io.BytesIO(), schema, record)
    return b"\0" + schema_id.to_bytes(4) + body.getvalue()
