"""The column decoder gives what fastavro gives, or gives up."""

import io
import random

import fastavro
import pytest

from coexist_platform.core.errors import Irregular
from coexist_platform.sources.debezium import avro_columns
from coexist_platform.sources.debezium.avro_columns import decode_columns
from coexist_platform.sources.debezium.payloads import Payloads
from tests.support.avro_events import AvroTopic


@pytest.fixture
def sent(monkeypatch):
    monkeypatch.setattr(avro_columns, "_AT_ONCE", 7)
    topic = AvroTopic()
    for n in range(60):
        topic.change(n % 9, is_delete=n % 7 == 0)
    return Payloads(topic, "confluent"), [record.value for record in topic.records if record.value]


def in_columns(payloads, messages):
    return decode_columns(messages, *payloads.framing(messages[0], ()), head=2)


def test_it_agrees_with_fastavro_on_values_and_on_where_the_rows_end(sent):
    payloads, messages = sent
    records, images = in_columns(payloads, messages)
    assert repr(records.to_pylist()) == repr([payloads.read(m, "value", {})[0] for m in messages])
    assert images.to_pylist() == [payloads.image_bytes(message, {}) for message in messages]


def test_damage_is_refused_or_read_as_fastavro_reads_it(sent):
    (payloads, messages), dice, refused = sent, random.Random(1), 0
    for _ in range(600):
        damaged, place = bytearray(dice.choice(messages)), dice.randrange(1, 4)
        at = dice.randrange(len(damaged))
        damaged[at : at + dice.choice([0, 1, 1, 1, 9, 999])] = dice.choice(
            [dice.randbytes(1), dice.randbytes(1), b"", b"\xff" * 11]
        )
        batch = [*messages[:place], bytes(damaged), *messages[place:3]]
        try:
            records = in_columns(payloads, batch).records
        except Irregular:
            refused += 1
        else:
            assert repr(records.to_pylist()) == repr(
                [payloads.read(m, "value", {})[0] for m in batch]
            )
    assert 200 < refused < 550


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ({"type": "array", "items": "int"}, [1]),
        ({"type": "map", "values": "int"}, {"a": 1}),
        ({"type": "enum", "name": "e", "symbols": ["a"]}, "a"),
        ({"type": "fixed", "name": "f", "size": 1}, b"a"),
    ],
)
def test_other_types_are_left_to_fastavro(type_, value):
    schema = {"type": "record", "name": "r", "fields": [{"name": "a", "type": type_}]}
    fastavro.schemaless_writer(body := io.BytesIO(), schema, {"a": value})
    with pytest.raises(Irregular):
        decode_columns([body.getvalue()], b"", schema, 0)


@pytest.mark.parametrize("header", ["__value_schema_id", "apicurio.key.globalId"])
def test_a_schema_id_in_a_header_is_left_to_it_too(sent, header):
    payloads, messages = sent
    with pytest.raises(Irregular):
        payloads.framing(messages[0], ["__debezium.newkey", header])
