"""Builds the records that Debezium's JSON converter would send."""

import base64
import itertools
import json
from dataclasses import replace

from coexist_platform.core.records import Record

TOPIC = "erp.public.items"
UNAVAILABLE = "__debezium_unavailable_value"
COLUMNS = {"id": "int32", "name": "string"}


def semantic(type_, name, **parameters):
    return {"type": type_, "name": f"io.debezium.{name}", "parameters": parameters}


def decimal(precision, scale):
    parameters = {"scale": str(scale), "connect.decimal.precision": str(precision)}
    name = "org.apache.kafka.connect.data.Decimal"
    return {"type": "bytes", "name": name, "parameters": parameters}


def array(items):
    return {"type": "array", "items": _schema(items)}


def struct(columns, **extra):
    fields = [{"field": name, **_schema(type_)} for name, type_ in columns.items()]
    return {"type": "struct", "fields": fields, **extra}


VARIABLE_DECIMAL_NAME = "io.debezium.data.VariableScaleDecimal"


def variable_decimal():
    return struct({"scale": "int32", "value": "bytes"}, name=VARIABLE_DECIMAL_NAME)


def unscaled(number):
    return base64.b64encode(number.to_bytes(number.bit_length() // 8 + 1, signed=True)).decode()


def _schema(type_):
    return {"optional": True, **({"type": type_} if isinstance(type_, str) else type_)}


def wrapped(schema, payload):
    return json.dumps({"schema": schema, "payload": payload}).encode()


class Topic:
    """A source table's topic. Each change is its own transaction unless `source` says otherwise."""

    def __init__(self, columns=COLUMNS, key=("id",), name=TOPIC, partitions=1):
        self.columns = dict(columns)
        self.key = key
        self.name = name
        self.partitions = partitions
        self.records = []
        self._offsets = [itertools.count() for _ in range(64)]
        self._lsn = itertools.count(1000, 10)

    def source(self):
        lsn = next(self._lsn)
        position = f'["{lsn}","{lsn + 1}"]'
        return {"connector": "postgresql", "sequence": position, "ts_ms": lsn, "txId": lsn}

    def insert(self, **row):
        return self.send("c", after=row)

    def update(self, **row):
        return self.send("u", after=row)

    def snapshot(self, *rows):
        source = self.source() | {"snapshot": "true"}
        return [self.send("r", after=row, source=source) for row in rows]

    def delete(self, source=None, **key):
        sent = self.send("d", before=key, source=source)
        self.append(sent.key, None, sent.partition)
        return sent

    def move(self, old, new, source, *, has_headers=True):
        """A change of key: a delete, its tombstone, and an insert."""
        self.delete(source, **old)
        header = ("__debezium.oldkey", json.dumps({name: old[name] for name in self.key}).encode())
        return self.send("c", after=new, source=source, headers=[header] * has_headers)

    def transaction(self):
        """The `source` of each change in one."""
        first = self.source()
        for step in itertools.count(1):
            yield first | {"sequence": json.dumps([str(first["txId"]), str(first["txId"] + step)])}

    def truncate(self):
        return self.send("t", partition=0)

    def send(
        self,
        op,
        before=None,
        after=None,
        source=None,
        partition=None,
        headers=(),
        route=None,
        **more,
    ):
        image = after or before
        key = None
        if image and self.key:
            values = {name: image[name] for name in self.key} | (route or {})
            key = wrapped(struct({n: self.columns.get(n, "string") for n in values}), values)
        if partition is None:
            partition = sum(json.dumps([image[n] for n in self.key]).encode()) % self.partitions
        rows = {"before": before, "after": after}
        rows = {name: row and dict.fromkeys(self.columns) | row for name, row in rows.items()}
        row = struct(self.columns)
        schema = struct({"before": row, "after": row, "op": "string"}, name=f"{self.name}.Envelope")
        value = wrapped(schema, rows | {"source": source or self.source(), "op": op} | more)
        return self.append(key, value, partition, headers)

    def append(self, key, value, partition=0, headers=()):
        offset = next(self._offsets[partition])
        record = Record(self.name, partition, offset, key, value, headers, len(self.records))
        self.records.append(record)
        return record

    def redeliver(self, records):
        for record in list(records):
            self.append(record.key, record.value, record.partition, record.headers)

    def damage(self, record):
        self.records[self.records.index(record)] = replace(record, value=record.value[:-9])


def write_capture(path, records):
    def encoded(data):
        return None if data is None else base64.b64encode(data).decode()

    lines = [
        {"topic": r.topic, "partition": r.partition, "offset": r.offset}
        | {"timestamp_ms": r.timestamp_ms, "key_b64": encoded(r.key), "value_b64": encoded(r.value)}
        for r in records
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
