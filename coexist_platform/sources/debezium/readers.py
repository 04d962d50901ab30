"""For each shape Debezium sends: its column type, and how to read a value of it exactly."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from coexist_platform.core.column_types import (
    DECIMAL_TEXT,
    MAX_PRECISION,
    STRING,
    ColumnType,
    container_type,
    decimal_type,
    parse_type,
)
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.names import safe_name
from coexist_platform.core.values import MAX_DIGITS, Convert, each, exact_number, fit_decimal
from coexist_platform.project.table_spec import InfinityPolicy
from coexist_platform.sources.debezium import json_values
from coexist_platform.sources.debezium.column_readers import as_sent, counts, decimals, instants
from coexist_platform.sources.debezium.documents import Values
from coexist_platform.sources.debezium.origin import BINLOG
from coexist_platform.sources.debezium.postgresql_values import numeric_reader, numeric_type
from coexist_platform.sources.debezium.reader import ReadAll, Reader, chain
from coexist_platform.sources.debezium.shapes import Shape
from coexist_platform.sources.debezium.temporal import (
    FARTHEST_DAY,
    FARTHEST_TICK,
    Temporals,
    iso_time,
)

SOURCE_TYPE = "__debezium.source.column.type"

_TIME, _DATA, _CONNECT = "io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."
_PHYSICAL = {"int32": "int", "int64": "long", "float32": "float", "float64": "double"}
_PHYSICAL |= {"boolean": "boolean", "string": "string", "bytes": "binary"}
_COUNTED = {
    _TIME + "Date": ("date", 1),
    _CONNECT + "Date": ("date", 1),
    _TIME + "Time": ("time", 1000),
    _CONNECT + "Time": ("time", 1000),
    _TIME + "MicroTime": ("time", 1),
    _TIME + "NanoTime": ("time_ns", 1),
    _TIME + "Timestamp": ("timestamp_ntz", 1000),
    _CONNECT + "Timestamp": ("timestamp_ntz", 1000),
    _TIME + "MicroTimestamp": ("timestamp_ntz", 1),
    _TIME + "NanoTimestamp": ("timestamp_ns", 1),
    _TIME + "MicroDuration": ("duration", 1),
    _TIME + "NanoDuration": ("duration_ns", 1),
}
"""Semantic name: the column's kind, and the factor from the wire's unit to the column's."""
_ISO = {
    _TIME + "IsoDate": "date",
    _TIME + "IsoTime": "time",
    _TIME + "IsoTimestamp": "timestamp_ntz",
    _TIME + "ZonedTimestamp": "timestamp",
}
_KEPT_AS_SENT = (
    *(_TIME + name for name in ("Year", "ZonedTime", "Interval", "Structured")),
    *(_DATA + name for name in ("Json", "Xml", "Uuid", "Ltree", "Tsvector", "Enum", "Bits")),
    *(_DATA + name for name in ("geometry.", "FloatVector", "DoubleVector", "SparseDoubleVector")),
)
_DECIMALS = (_CONNECT + "Decimal", _DATA + "VariableScaleDecimal")
# These keep zone offsets and digits below the microsecond, which only text can hold.
FINE_GRAINED = ("sqlserver", "oracle", "db2")


def is_known(shape: Shape) -> bool:
    name = shape.name
    return not name or name in (*_COUNTED, *_ISO, *_DECIMALS) or name.startswith(_KEPT_AS_SENT)


class Readers:
    def __init__(
        self, *, json: bool, connector: str, on_infinity: InfinityPolicy, avro_json: bool = False
    ) -> None:
        self._json = json
        self._avro_json = avro_json
        self._on_infinity = on_infinity
        self.is_postgresql = connector == "postgresql"
        self._connector = connector
        self._temporals = Temporals(on_infinity)
        # The others leave large objects, or unchanged columns, out of a before image.
        self.logs_all_or_key = connector in ("postgresql", *BINLOG)

    def of_shape(self, shape: Shape) -> Reader:
        if shape.name == _CONNECT + "Decimal" and shape.type == "bytes":
            precision = shape.parameters.get("connect.decimal.precision")
            return self._decimal(int(precision or 0), int(shape.parameters["scale"]))
        if shape.name == _DATA + "VariableScaleDecimal":
            return Reader(DECIMAL_TEXT, self._variable_decimal)
        if shape.type in ("struct", "array", "map"):
            return self._nested(shape)
        is_text = self.is_postgresql and shape.type == "string" and not shape.name
        if is_text and (numeric := numeric_type(shape.parameters)):
            return numeric_reader(numeric, self._on_infinity)
        physical = self._physical(shape.type)
        if shape.name in _COUNTED and shape.type in ("int32", "int64"):
            return self._counted(*_COUNTED[shape.name])
        if shape.name in _ISO and shape.type == "string":
            keep_text = self._connector in FINE_GRAINED and _ISO[shape.name] != "date"
            return physical if keep_text else self._iso(_ISO[shape.name])
        is_unsigned = shape.parameters.get(SOURCE_TYPE, "").startswith(("BIGINT UNS", "SERIAL"))
        if is_unsigned and shape.type == "int64" and self._connector in BINLOG:
            return Reader(decimal_type(20, 0), chain(physical.read, lambda n: Decimal(n % 2**64)))
        return physical

    def of_declared(self, written: str) -> Reader:
        """The reader for a type under `schema:` in a table file."""
        if written == "variable_decimal":
            return Reader(DECIMAL_TEXT, self._variable_decimal)
        if written in ("time_ms", "timestamp_ms"):
            return self._counted("time" if written == "time_ms" else "timestamp_ntz", 1000)
        if written.startswith("decimal_bytes("):
            declared = parse_type(written.replace("_bytes", ""))
            return self._decimal(declared.precision, declared.scale)
        return self._of_type(parse_type(written))

    def _of_type(self, type_: ColumnType) -> Reader:
        if type_.kind == "struct":
            return self._struct({name: self._of_type(child) for name, child in type_.children})
        if type_.children:
            return self._container(type_.kind, self._of_type(type_.element))
        if type_.kind == "decimal":
            return Reader(type_, lambda value: fit_decimal(_written_number(value), type_))
        if type_.kind == "decimal_text":
            return Reader(type_, lambda value: format(_written_number(value), "f"))
        for wire, kind in _PHYSICAL.items():
            if kind == type_.kind:
                return self._physical(wire)
        counted = self._counted(type_.kind, 1)
        if type_.kind not in _ISO.values():
            return counted
        from_count, from_text = counted.read, self._iso(type_.kind).read
        assert from_count
        assert from_text
        return Reader(type_, lambda v: from_text(v) if isinstance(v, str) else from_count(v))

    def _physical(self, wire_type: str) -> Reader:
        type_ = ColumnType(_PHYSICAL[wire_type])
        if self._avro_json and wire_type == "bytes":
            return Reader(type_, self._checked(wire_type))
        read_all = self._in_bulk(wire_type, partial(as_sent, type_))
        return Reader(type_, self._checked(wire_type), read_all=read_all)

    def _in_bulk(self, wire_type: str, read: Callable[[pa.Array], pa.Array | None]) -> ReadAll:
        def read_all(values: Values) -> pa.Array | None:
            typed = json_values.in_arrow(wire_type, self._json, values)
            return None if typed is None else read(typed)

        return read_all

    def _checked(self, wire_type: str) -> Convert | None:
        if self._avro_json and wire_type == "bytes":
            return json_values.avro_bytes
        return json_values.SCALARS[wire_type] if self._json else None

    def _counted(self, kind: str, factor: int) -> Reader:
        read: Convert | None = None
        type_, limit = ColumnType(kind), FARTHEST_TICK
        if kind == "date":
            read, limit = self._temporals.days, FARTHEST_DAY
        elif kind.startswith("timestamp"):
            read = self._temporals.ticks(kind.removesuffix("_ntz"), factor)
        elif factor != 1:
            read = factor.__mul__
        read_all = self._in_bulk("int64", partial(counts, type_, factor, limit))
        return Reader(type_, chain(self._checked("int64"), read), read_all=read_all)

    def _iso(self, kind: str) -> Reader:
        readers: dict[str, Convert] = {"date": self._temporals.iso_date, "time": iso_time}
        read = readers.get(kind, self._temporals.iso_timestamp)
        type_, text = ColumnType(kind), json_values.SCALARS["string"]
        read_all = None if kind in readers else self._in_bulk("string", partial(instants, type_))
        return Reader(type_, chain(text, read), text, read_all)

    def _decimal(self, precision: int, scale: int) -> Reader:
        def number(value: Any) -> Decimal:
            if self._json and not isinstance(value, str):
                return exact_number(json_values.number(value))
            return self._unscaled(value, scale)

        def text(value: Any) -> str:
            return format(number(value), "f")

        # PostgreSQL's money names no precision; every value of it fits the widest decimal.
        type_ = decimal_type(precision or MAX_PRECISION + min(scale, 0), scale)
        if type_ == DECIMAL_TEXT:
            return Reader(type_, text)
        is_usual = scale == type_.scale and not self._avro_json
        read_all = self._in_bulk("bytes", partial(decimals, type_)) if is_usual else None
        return Reader(type_, lambda value: fit_decimal(number(value), type_), text, read_all)

    def _variable_decimal(self, value: Any) -> str:
        if not isinstance(value, dict) or type(value.get("scale")) is not int:
            raise BadRecord("is not a variable-scale decimal")
        return format(self._unscaled(value.get("value"), value["scale"]), "f")

    def _unscaled(self, value: Any, scale: int) -> Decimal:
        data = read(value) if (read := self._checked("bytes")) else value
        if not data or len(data) > MAX_DIGITS // 2 or abs(scale) > MAX_DIGITS:
            raise BadRecord(f"is not a decimal of 1 to {MAX_DIGITS:,} digits")
        sign, digits, _ = Decimal(int.from_bytes(data, "big", signed=True)).as_tuple()
        return Decimal((sign, digits, -scale))

    def _nested(self, shape: Shape) -> Reader:
        if shape.type == "array":
            # The source type is propagated for the column, and not for its items.
            items = shape.fields["items"]
            item = self.of_shape(
                replace(items, parameters={**shape.parameters, **items.parameters})
            )
            untyped = item.untyped and self._container("array", item.untyped)
            return replace(self._container("array", item), untyped=untyped)
        children = {name: self.of_shape(child) for name, child in shape.fields.items()}
        if shape.type == "struct":
            return self._struct(children)
        if children["keys"].type == STRING:
            return self._container("map", children["values"])
        # Avro sends a map with other keys as an array of records, and JSON as one of pairs.
        entry = self._struct({"key": children["keys"], "value": children["values"]})
        return self._container("array", Reader(entry.type, chain(_entry_from_pair, entry.read)))

    def _container(self, kind: str, element: Reader) -> Reader:
        read: Convert | None = json_values.expect(list, "an array") if self._json else None
        if kind == "map":
            read = chain(json_values.expect(dict, "a map"), lambda value: list(value.items()))
        convert = each(kind, element.read) if element.read else None
        return Reader(container_type(kind, element.type), chain(read, convert))

    def _struct(self, children: Mapping[str, Reader]) -> Reader:
        if not children:
            raise BadRecord("its schema has an empty type")
        names: dict[str, str] = {}
        for original in children:
            names[original] = safe_name(original, names.values())

        def read(value: Any) -> dict[str, Any]:
            if not isinstance(value, dict) or value.keys() != children.keys():
                raise BadRecord("does not have the fields of its schema")
            return {names[n]: _read_optional(child, value[n]) for n, child in children.items()}

        fields = tuple((names[name], child.type) for name, child in children.items())
        return Reader(ColumnType("struct", children=fields), read)


def _read_optional(reader: Reader, value: Any) -> Any:
    return reader.read(value) if reader.read and value is not None else value


def _written_number(value: Any) -> Decimal:
    return exact_number(value if isinstance(value, str) else json_values.number(value))


def _entry_from_pair(pair: Any) -> dict[str, Any]:
    if not isinstance(pair, list) or len(pair) != 2:
        raise BadRecord("is not a map")
    return {"key": pair[0], "value": pair[1]}
