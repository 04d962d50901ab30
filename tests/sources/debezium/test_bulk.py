"""The column decoders give what the general parsers give, and leave to them what is in doubt."""

import io
import json
import random
from dataclasses import replace

import fastavro
import pyarrow as pa
import pytest

from coexist_platform.sources.debezium import avro_columns, bulk, json_columns, payloads
from coexist_platform.sources.debezium.changes import SCHEMA
from coexist_platform.sources.debezium.events import events_of
from coexist_platform.sources.debezium.shapes import from_avro_schema
from tests.support.fuzzing import bounded, damaged
from tests.support.typed_events import TypedTopic


@pytest.fixture(params=["avro", "json"])
def topic(request, monkeypatch):
    for module in (avro_columns, json_columns):
        monkeypatch.setattr(module, "_AT_ONCE", 7)
    monkeypatch.setattr(bulk, "_FEWEST", 1)
    topic = TypedTopic(is_json=request.param == "json")
    for n in range(60):
        topic.change(n % 9, is_delete=n % 7 == 0, small=0.5)
    return topic


@pytest.fixture
def decoder(site, topic):
    return site.ctx.sources.decoder(site.spec(), topic)


def decoded(decoder, records):
    """Each change's columns and rows. JSON's floats may come as decimals."""
    changes = decoder.decode(records)
    rows = [[row and row.values for row in (e.key, e.before, e.after)] for e in events_of(changes)]
    columns = changes.table.select(SCHEMA.names[3:]).to_pylist()
    return columns, json.dumps(rows, default=lambda v: v.hex() if type(v) is bytes else float(v))


def one_at_a_time(decoder, records):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("decode_avro", "decode_json"):
            patch.setattr(payloads, name, lambda *_: None)
        return decoded(decoder, records)


def test_values_origins_and_fingerprints_are_the_same(decoder, topic):
    groups = decoder.decode(topic.records).groups
    assert {type(rows.documents) for g in groups for rows in g.rows.values()} == {pa.StructArray}
    assert decoded(decoder, topic.records) == one_at_a_time(decoder, topic.records)


def test_damage_has_the_same_outcome_and_spares_its_neighbours(decoder, topic):
    dice, refused, records = random.Random(1), 0, [r for r in topic.records if r.value]
    for _ in range(60):
        victim = dice.choice(records)
        start = max(0, victim.value.find(b'"payload"'))
        hurt = replace(victim, value=victim.value[:start] + damaged(dice, victim.value[start:]))
        batch = [records[0], hurt, records[1]]
        with bounded():
            columns, _ = found = decoded(decoder, batch)
        assert found == one_at_a_time(decoder, batch)
        assert (columns[0]["fault"], columns[2]["fault"]) == (None, None)
        refused += bool(columns[1]["fault"])
    assert 20 < refused < 60


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda sent: json.loads(json.dumps(sent, sort_keys=True)),
        lambda sent: sent | {"op": "d", "before": sent["after"]},
        lambda sent: sent | {"op": "t"},
    ],
    ids=["sorted columns", "a delete with a row after", "a truncate with a row"],
)
def test_a_rewritten_json_event_has_one_fingerprint(site, rewrite):
    (topic := TypedTopic(is_json=True)).change(1, small=0.5)
    document = json.loads(topic.records[0].value)
    value = json.dumps(document | {"payload": rewrite(document["payload"])}, separators=",:")
    records, decoder = (
        [replace(topic.records[0], value=value.encode())],
        site.ctx.sources.decoder(site.spec()),
    )
    assert decoder.decode(records)["fingerprint"].null_count == 0
    assert decoded(decoder, records) == one_at_a_time(decoder, records)


@pytest.mark.parametrize("edit", [(b'"flag":', b'"x":1,"flag":'), (b'"small":0.5,', b"")])
def test_a_json_row_with_a_column_too_many_or_too_few_is_refused(site, edit):
    topic = TypedTopic(is_json=True)
    topic.change(1, small=0.5)
    record = replace(topic.records[0], value=topic.records[0].value.replace(*edit))
    changes = site.ctx.sources.decoder(site.spec()).decode([record])
    assert "not those of its schema" in changes["fault"][0].as_py()


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ({"type": "array", "items": "int"}, [1]),
        ({"type": "map", "values": "int"}, {"a": 1}),
        ({"type": "enum", "name": "e", "symbols": ["a"]}, "a"),
        ({"type": "fixed", "name": "f", "size": 1}, b"a"),
    ],
)
def test_other_avro_types_are_left_to_fastavro(type_, value):
    schema = {"type": "record", "name": "r", "fields": [{"name": "a", "type": type_}]}
    fastavro.schemaless_writer(body := io.BytesIO(), schema, {"a": value})
    shape, bare = from_avro_schema([json.dumps(schema)])
    assert avro_columns.decode_avro([body.getvalue()], 0, bare, shape, 0) is None
