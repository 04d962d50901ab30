"""Avro's framings, and schemas built to exhaust a decoder."""

import io
import json
import uuid

import fastavro
import pytest

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.schemas import SchemaId
from coexist_platform.sources.debezium.payloads import Payloads

GUID = uuid.UUID(int=7)


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


ROW = record("Row", id="long")


class OneSchema:
    def __init__(self, schema, schema_id=("id", "7")):
        self.known = {SchemaId(*schema_id): [json.dumps(schema)]}

    def fetch(self, schema_id):
        return self.known[schema_id]


def encoded(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


@pytest.mark.parametrize(
    ("ids", "prefix", "headers", "schema_id"),
    [
        ("confluent", b"\0\0\0\0\7", {}, ("id", "7")),
        ("confluent", b"", {"__value_schema_id": b"\1" + GUID.bytes}, ("guid", str(GUID))),
        ("confluent", b"", {"apicurio.value.globalId": (7).to_bytes(8)}, ("global", "7")),
        ("confluent", b"", {"apicurio.value.contentId": (7).to_bytes(8)}, ("id", "7")),
        ("apicurio_global_4", b"\0" + (7).to_bytes(4), {}, ("global", "7")),
        ("apicurio_global_8", b"\0" + (7).to_bytes(8), {}, ("global", "7")),
    ],
)
def test_each_framing_finds_its_schema(ids, prefix, headers, schema_id):
    payloads = Payloads(OneSchema(ROW, schema_id), ids)
    assert payloads.read(prefix + encoded(ROW, {"id": 0}), "value", headers)[0] == {"id": 0}


def doubling(levels):
    schema = record("T0", a="int")
    for level in range(1, levels):
        schema = record(f"T{level}", a=schema, b=f"T{level - 1}")
    return schema


HUGE = encoded("long", 2**60)


@pytest.mark.parametrize(
    ("schema", "body", "cause"),
    [
        (ROW, b"\0\0", "bytes left over"),
        (ROW, b"", "do not follow"),
        (record("R", text="string"), HUGE, "do not follow"),
        (
            record("R", items={"type": "array", "items": ["null", "int"]}),
            HUGE + b"\0" * 99,
            "do not follow",
        ),
        (record("R", items={"type": "array", "items": "null"}), HUGE, "not valid Avro"),
        (record("R", items={"type": "array", "items": record("Empty")}), HUGE, "empty type"),
        (record("R", again="R"), b"\0", "nests deeper"),
        (doubling(28), b"\0", "more than 50,000 parts"),
        (record("R", either=["int", "string"]), b"\0\0", "union"),
    ],
)
def test_what_cannot_be_decoded_in_bounded_time_and_memory_is_refused(schema, body, cause):
    with pytest.raises(BadRecord, match=cause):
        Payloads(OneSchema(schema), "confluent").read(b"\0\0\0\0\7" + body, "value", {})


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"[" * 10**6, "nests too deeply"), (b"1" * 10**6, "neither"), (b"\3\0" + GUID.bytes, "Glue")],
    ids=["nesting", "digits", "glue"],
)
def test_json_limits_and_other_framings_are_refused_by_name(data, cause):
    with pytest.raises(BadRecord, match=cause):
        Payloads(OneSchema(ROW), "confluent").read(data, "value", {})
