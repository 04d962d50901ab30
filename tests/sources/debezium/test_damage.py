"""Damaged records are dead-lettered or stop their table. They never crash the pipeline."""

import contextlib
import json
import random
from dataclasses import replace

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.sources.debezium.event_files import read_event_file
from coexist_platform.sources.debezium.schema_file import SchemaFile
from tests.support.captures import CAPTURES
from tests.support.feeds import feed_of

ODD_VALUES = [None, True, -1, 2**70, 1e300, "", "\ud800", [], [[]], {}, {"a": 1}, "struct", "int32"]


def flip_bytes(chance, data):
    damaged, at = bytearray(data), chance.randrange(len(data))
    damaged[at : at + chance.choice([0, 1, 1, 8, len(data)])] = chance.randbytes(
        chance.randrange(4)
    )
    return bytes(damaged)


def swap_a_value(chance, data):
    parent = document = json.loads(data)
    while True:
        step = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not parent[step] or not isinstance(parent[step], dict | list) or chance.random() < 0.15:
            parent[step] = chance.choice(ODD_VALUES)
            return json.dumps(document).encode()
        parent = parent[step]


@pytest.mark.parametrize(
    ("capture", "damage"),
    [("types-avro3", flip_bytes), ("types-json", flip_bytes), ("types-json", swap_a_value)],
)
def test_damage_never_crashes_and_no_record_goes_unaccounted(site, capture, damage):
    chance, folder = random.Random(1), CAPTURES / capture
    records = [r for _, r in read_event_file(folder / "records.jsonl") if r.value]
    ctx, spec = site.table(max_bad_records="100%").ctx, site.spec()
    schemas, read = SchemaFile(folder / "schemas.json"), 0
    for _ in range(50):
        ctx.tables.clear()
        batch = []
        for offset in range(read, read + 12):
            record, part = chance.choice(records), chance.choice(["key", "value", "value", "value"])
            batch.append(
                replace(record, offset=offset, **{part: damage(chance, getattr(record, part))})
            )
        read += len(batch)
        ingest = TableIngest(ctx, spec, feed_of(batch), schemas)
        with contextlib.suppress(TableStopped):
            while ingest.step():
                pass
            assert ingest.store.checkpoint().stream("erp").offsets == {0: read}
    assert len(site.letters()) > 100
