"""Debezium's events in Avro or JSON, for a table with a column of each common type."""

import io
import json
import random

import fastavro

from coexist_platform.core.records import Record
from coexist_platform.ingest.table_ingest import TableIngest
from tests.support.connect_json import json_encoder
from tests.support.events import TOPIC
from tests.support.feeds import feed_of


def _named(type_, name, **parameters):
    return {"type": type_, "connect.name": name, "connect.parameters": parameters}


def _record(name, fields):
    listed = [{"name": field, "type": type_} for field, type_ in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def _decimal(digits, scale):
    facts = {"scale": str(scale), "connect.decimal.precision": str(digits)}
    return _named("bytes", "org.apache.kafka.connect.data.Decimal", **facts)


def _unscaled(number):
    return number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True)


_VARIABLE = _record("V", {"scale": "int", "value": "bytes"})
COLUMNS = {
    "person": ("int", [1, 2, 3, -(2**31)]),
    "big": ("long", [0, -1, 2**63 - 1, -(2**63), 64]),
    "text": ("string", ["", "a", "blåbær", "x" * 200]),
    "blob": ("bytes", [b"", b"\xff\0"]),
    "flag": ("boolean", [True, False]),
    "small": ("float", [0.5, -0.0, float("inf")]),
    "real": ("double", [0.1, 1e300]),
    "amount": (_decimal(12, 2), [_unscaled(n) for n in (0, -1, 128, -129, 10**12 - 1)]),
    "wide": (_decimal(38, 4), [_unscaled(n) for n in (1 - 10**38, 10**38 - 1, 2**64)]),
    "free": (
        _VARIABLE | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
        [{"scale": 3, "value": b"\x7f\1"}],
    ),
    "day": (_named("int", "io.debezium.time.Date"), [-719_162, 0, 20_000, 2_932_896]),
    "clock": (_named("int", "io.debezium.time.Time"), [0, 86_400_000]),
    "local": (_named("long", "io.debezium.time.Timestamp"), [-1, 1_700_000_000_123]),
    "instant": (
        _named("string", "io.debezium.time.ZonedTimestamp"),
        ["0001-01-01T00:00:00Z", "2024-02-29T23:59:59.123456Z", "9999-12-31T00:00:00.5Z"],
    ),
}
UNUSUAL = [
    {"text": "__debezium_unavailable_value"},
    {"amount": _unscaled(10**12)},
    {"amount": b""},
    {"amount": b"\x80" + bytes(15)},
    {"day": -2_147_472_692},
    {"local": 2**62},
    {"instant": "2024-01-01T01:00:00+01:00"},
    {"instant": "2023-02-29T00:00:00Z"},
    {"instant": "2024-01-01T00:00:00.1234567Z"},
]
_SOURCES = {
    "postgresql": {"sequence": ["null", "string"], "txId": ["null", "long"]},
    "mysql": {"file": "string", "pos": "long", "row": "int", "gtid": ["null", "string"]},
}


class TypedTopic:
    """It keeps the source's rows, and is its own schema registry."""

    path = "schemas"

    def __init__(
        self, seed=0, connector="postgresql", partitions=1, logs_whole_rows=True, is_json=False
    ):
        self.dice, self.rows, self.records = random.Random(seed), {}, []
        self.connector, self.partitions, self.logs_whole_rows = (
            connector,
            partitions,
            logs_whole_rows,
        )
        self.offsets, self.position, self.step = [0] * partitions, 1000, 0
        optional = {name: ["null", type_] for name, (type_, _) in COLUMNS.items()}
        source = {"connector": "string", "ts_ms": "long", "snapshot": ["string", "null"]}
        envelope = {
            "before": ["null", _record("Value", {"id": "long", **optional})],
            "after": ["null", "Value"],
            "source": _record("Source", source | _SOURCES[connector]),
            "op": "string",
            "ts_ms": "long",
        }
        self.schemas = [_record("Key", {"id": "long"}), _record("Envelope", envelope)]
        self.sent = {}
        """The key and the envelope in each record, by its partition and offset."""
        self._as_json = is_json and [json_encoder(schema) for schema in self.schemas]
        self._parsed = [fastavro.parse_schema(schema) for schema in self.schemas]

    def fetch(self, schema_id):
        return [json.dumps(self.schemas[min(int(schema_id.value), 1)])]

    def ingest(self, site, end=None):
        ingest = TableIngest(site.ctx, site.spec(), feed_of(self.records[:end]), self)
        return list(iter(ingest.step, None))

    def row(self, key):
        drawn = {name: self.dice.choice([*values, None]) for name, (_, values) in COLUMNS.items()}
        return {"id": key, **drawn}

    def snapshot(self, keys, last="last"):
        for key in (keys := list(keys)):
            self.send(
                "r", key, self.rows.get(key) or self.row(key), last if key == keys[-1] else "true"
            )
        self.position += 10

    def change(self, key, *, is_delete=False, is_tied=False, **values):
        self.position, self.step = self.position + 10 * (not is_tied), (self.step + 1) * is_tied
        op = "c" if key not in self.rows else "d" if is_delete else "u"
        self.send(op, key, None if op == "d" else self.row(key) | values)
        if op == "d":
            self.append(key, None)

    def send(self, op, key, after, snapshot="false"):
        before = self.rows.pop(key, None)
        self.rows |= {key: after} if after else {}
        if op == "r" or not self.logs_whole_rows:
            before = dict.fromkeys(COLUMNS) | {"id": key} if op == "d" else None
        at = self.position
        source = {"connector": self.connector, "ts_ms": at, "snapshot": snapshot}
        source |= {
            "sequence": json.dumps([None if op == "r" else str(at - 5), str(at)], separators=",:")
        }
        source |= {"txId": at // 40 % 3, "file": f"bin.{at // 500:06d}", "pos": at % 500}
        source |= {"row": self.step, "gtid": self.dice.choice([None, "", "a:1"])}
        source = {
            name: source[name]
            for name in ("connector", "ts_ms", "snapshot", *_SOURCES[self.connector])
        }
        envelope = {"before": before, "after": after, "source": source, "op": op, "ts_ms": at}
        return self.append(key, envelope)

    def encoded(self, schema, document):
        if self._as_json:
            return self._as_json[schema](document)
        fastavro.schemaless_writer(body := io.BytesIO(), self._parsed[schema], document)
        return bytes([0, 0, 0, 0, schema]) + body.getvalue()

    def append(self, key, envelope):
        partition, value = key % self.partitions, envelope and self.encoded(1, envelope)
        offset, self.offsets[partition] = self.offsets[partition], self.offsets[partition] + 1
        self.sent[partition, offset] = key, envelope
        record = Record(
            TOPIC, partition, offset, self.encoded(0, {"id": key}), value, (), len(self.records)
        )
        self.records.append(record)
        return record

    def redeliver(self, records):
        """As a restarted connector does: alike, but for its own clock."""
        for key, envelope in [self.sent[record.partition, record.offset] for record in records]:
            self.append(key, envelope and envelope | {"ts_ms": envelope["ts_ms"] + 1})
