"""Kafka Connect's schemas, read from their Avro and JSON forms into one."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from coexist_platform.core.errors import BadRecord

MAX_DEPTH = 32
MAX_NODES = 50_000

_CONNECT = "org.apache.kafka.connect.data."
_FROM_AVRO = {"int": "int32", "long": "int64", "float": "float32", "double": "float64"}
_FROM_AVRO |= {"boolean": "boolean", "string": "string", "bytes": "bytes"}
_FROM_JSON = {"float": "float32", "double": "float64", "int8": "int32", "int16": "int32"}
_FROM_JSON |= {name: name for name in (*_FROM_AVRO.values(), "struct", "array", "map")}
_LOGICAL = {
    "decimal": _CONNECT + "Decimal",
    "date": _CONNECT + "Date",
    "time-millis": _CONNECT + "Time",
    "time-micros": "io.debezium.time.MicroTime",
    "timestamp-millis": _CONNECT + "Timestamp",
    "timestamp-micros": "io.debezium.time.MicroTimestamp",
}


@dataclass(frozen=True, eq=False)
class Shape:
    type: str
    name: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, Shape] = field(default_factory=dict)
    """A struct's fields; an array's `items`; a map's `keys` and `values`."""
    optional: bool = False
    has_default: bool = False


class _Budget:
    """Named types can make a short schema enormous, or endless."""

    def __init__(self) -> None:
        self.nodes = 0

    def spend(self, depth: int) -> None:
        self.nodes += 1
        if depth > MAX_DEPTH:
            raise BadRecord(f"its schema nests deeper than {MAX_DEPTH} levels")
        if self.nodes > MAX_NODES:
            raise BadRecord(f"its schema has more than {MAX_NODES:,} parts")


def from_json_schema(schema: Any) -> Shape:
    return _from_json(schema, 0, _Budget())


def _from_json(schema: Any, depth: int, budget: _Budget) -> Shape:
    budget.spend(depth)
    kind = _FROM_JSON[schema["type"]]
    if kind == "struct":
        children = {_text(child["field"]): child for child in schema["fields"]}
    else:
        parts = {"array": ["items"], "map": ["keys", "values"]}.get(kind, [])
        children = {part: schema[part] for part in parts}
    return Shape(
        kind,
        _text(schema.get("name") or ""),
        {name: _text(str(value)) for name, value in (schema.get("parameters") or {}).items()},
        {name: _from_json(child, depth + 1, budget) for name, child in children.items()},
        bool(schema.get("optional")),
        schema.get("default") is not None,
    )


def _text(name: str) -> str:
    """Fails for anything but text that UTF-8 can hold."""
    return name.encode().decode()


def from_avro_schema(texts: Sequence[str]) -> tuple[Shape, Any]:
    """The last text's shape, and a bare schema to decode it with.

    The bare schema has no logical types and no defaults: fastavro would round decimals, fail
    on infinite dates, and refuse schemas that Debezium really writes.
    """
    reader = _AvroReader()
    return [reader.read(json.loads(text), "", 0) for text in texts][-1]


class _AvroReader:
    def __init__(self) -> None:
        self._named: dict[str, tuple[Any, str]] = {}
        self._budget = _Budget()

    def read(self, schema: Any, namespace: str, depth: int) -> tuple[Shape, Any]:
        self._budget.spend(depth)
        if isinstance(schema, list):
            return self._union(schema, namespace, depth)
        if isinstance(schema, str):
            if schema in _FROM_AVRO:
                return Shape(_FROM_AVRO[schema]), schema
            named = self._named.get(f"{namespace}.{schema}") or self._named[schema]
            return self.read(*named, depth)
        shape, bare = self._complex(schema, namespace, depth)
        logical = _LOGICAL.get(schema.get("logicalType"), "")
        parameters = dict(schema.get("connect.parameters") or shape.parameters)
        if schema.get("logicalType") == "decimal" and not parameters:
            parameters["scale"] = str(schema.get("scale", 0))
            parameters["connect.decimal.precision"] = str(schema["precision"])
        name = schema.get("connect.name") or logical or shape.name
        return replace(shape, name=name, parameters=parameters), bare

    def _union(self, branches: list[Any], namespace: str, depth: int) -> tuple[Shape, Any]:
        typed = [branch for branch in branches if branch != "null"]
        if len(typed) != 1:
            raise BadRecord("its schema has a union of several types, which Debezium never sends")
        shape, bare = self.read(typed[0], namespace, depth + isinstance(typed[0], list))
        optional = replace(shape, optional="null" in branches)
        return optional, ["null" if branch == "null" else bare for branch in branches]

    def _complex(self, schema: Any, namespace: str, depth: int) -> tuple[Shape, Any]:
        kind = schema["type"]
        if kind in ("array", "map"):
            part = "items" if kind == "array" else "values"
            shape, bare = self.read(schema[part], namespace, depth + 1)
            keys = {"keys": Shape("string")} if kind == "map" else {}
            return Shape(kind, fields={**keys, part: shape}), {"type": kind, part: bare}
        if kind not in ("record", "enum", "fixed"):
            return self.read(kind, namespace, depth + 1)
        qualifier, _, name = schema["name"].rpartition(".")
        namespace = qualifier or schema.get("namespace", namespace) or ""
        full_name = f"{namespace}.{name}" if namespace else name
        self._named[full_name] = (schema, namespace)
        bare = {"type": kind, "name": f"n{self._budget.nodes}"}
        if kind == "enum":
            return Shape("string"), bare | {"symbols": schema["symbols"]}
        # A value of no bytes would let an array claim billions of items for free.
        if not schema["size" if kind == "fixed" else "fields"]:
            raise BadRecord("its schema has an empty type")
        if kind == "fixed":
            return Shape("bytes"), bare | {"size": schema["size"]}
        fields, bare["fields"] = {}, []
        for child in schema["fields"]:
            shape, bare_child = self.read(child["type"], namespace, depth + 1)
            fields[child["name"]] = replace(shape, has_default=child.get("default") is not None)
            bare["fields"].append({"name": child["name"], "type": bare_child})
        return Shape("struct", full_name, fields=fields), bare
