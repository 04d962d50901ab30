"""Taking most changes a column at a time gives what taking each by itself would, and few are."""

import numpy as np
import pytest

from coexist_platform.ingest import batch, deduplicate, lookup, pipeline
from coexist_platform.ingest.chains import Chains
from coexist_platform.ingest.spool import Spool
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.sources.debezium import json_values, payloads
from tests.ingest.scenarios import everything, from_two_sources, of_every_type, with_moving_keys
from tests.support.events import struct, wrapped
from tests.support.feeds import feed_of
from tests.support.site import Site
from tests.support.systems import Systems
from tests.support.typed_events import UNUSUAL, TypedTopic


def take_each_by_itself(patch):
    def all_affected(chains, is_unusual, *more, real=Chains.affected):
        return real(chains, np.ones_like(is_unusual), *more)

    patch.setattr(Chains, "affected", all_affected)
    patch.setattr(deduplicate, "in_doubt", lambda changes, *_: np.ones(len(changes), bool))
    patch.setattr(payloads, "decode_avro", lambda *_: None)
    patch.setattr(payloads, "decode_json", lambda *_: None)
    patch.setattr(json_values, "in_arrow", lambda *_: None)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("scenario", [of_every_type, with_moving_keys, from_two_sources])
def test_a_seeded_history_lands_the_same(tmp_path, monkeypatch, scenario, seed):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    ours, reference = Site(tmp_path / "ours"), Site(tmp_path / "reference")
    counts = scenario(ours, seed)
    take_each_by_itself(monkeypatch)
    assert counts == scenario(reference, seed)
    assert everything(ours) == everything(reference)


@pytest.mark.parametrize("odd", UNUSUAL, ids=range(len(UNUSUAL)))
def test_an_unusual_value_has_one_outcome_in_either_encoding(tmp_path, odd):
    outcomes = []
    for is_json in (False, True):
        topic = TypedTopic(is_json=is_json)
        topic.change(1, text="kept"), topic.change(1, **odd), topic.change(2)
        topic.ingest(site := Site(tmp_path / str(is_json)).table())
        outcomes.append((site.changes(), [letter.cause for letter in site.letters()]))
    assert outcomes[0] == outcomes[1]


@pytest.fixture
def singly(monkeypatch):
    """The offsets of the changes that some rule has looked at by themselves."""

    def init(change, number, record, *more, real=batch.Change.__init__, **named):
        real(change, number, record, *more, **named), seen.add(record.offset)

    seen = set()
    monkeypatch.setattr(batch.Change, "__init__", init)
    return seen


@pytest.mark.parametrize("is_json", [False, True])
def test_a_bad_a_redelivered_and_an_erased_record_leave_the_others_in_bulk(site, singly, is_json):
    site.table(personal_data={"subject": "customer", "by": "person"}).erase(2, anyway=True)
    topic = TypedTopic(is_json=is_json)
    for key in range(300):
        topic.change(key, person=2 if key == 50 else 1, **({"amount": b""} if key == 150 else {}))
        topic.redeliver(topic.records[200:201] if key == 250 else [])
    topic.ingest(site)
    assert (len(site.rows()), len(site.letters())) == (298, 1)
    assert {50, 150, 200, 251} <= singly
    assert len(singly) < 10


def test_owners_writes_and_their_echoes_are_in_bulk(site, singly):
    systems = Systems(site)
    for system in systems.all:
        for key in range(100):
            system.insert(key, "a", "1", ["NO", "SE"][key % 2])
    systems.ingest(), systems.hand_over("contact")
    for key in range(100):
        systems.crm.update(key, telephone="2"), systems.erp.update(key, phone="2", name="b")
    systems.erp.update(7, phone="3")
    systems.ingest(systems.crm), systems.ingest(systems.erp)
    assert ({row[1:3] for row in site.values()}, systems.counts["echoes"]) == ({("b", "2")}, 200)
    assert [conflict[2] for conflict in systems.conflicts()] == [7]
    assert len(singly) < 6


def test_a_run_after_a_lone_tombstone_leaves_its_newest_time_in_the_mark(site, topic):
    def send(position, time_ms):
        source = {"connector": "postgresql", "sequence": f'["{position}","1"]', "ts_ms": time_ms}
        topic.send("c", after={"id": position}, source=source)

    send(1, 9000), topic.append(topic.records[0].key, None)
    send(2, 100), send(3, 500), send(4, 200)
    site.ingest(topic.records)
    assert site.store().checkpoint().stream("erp").marks[0].time_ms == 500


def test_a_flattened_column_called_op_does_not_split_the_batch(site, topic):
    row = struct({"id": "int32", "op": "string"}, name="erp.public.items.Value")
    for key in range(50):
        topic.append(None, wrapped(row, {"id": key, "op": f"operation {key}"}))
    assert len(site.ctx.sources.decoder(site.spec()).decode(topic.records).groups) == 1


def test_keys_of_a_batch_that_was_given_up_are_not_taken_for_the_tables(site, topic, monkeypatch):
    def fail_once(*arguments, real=pipeline.count_deletes):
        monkeypatch.setattr(pipeline, "count_deletes", real)
        raise batch.EndBatch(0)

    def step():
        feed.__init__(Spool((None, record) for record in topic.records), [None])
        ingest.step()

    ingest = TableIngest(site.ctx, site.spec(), feed := feed_of([]))
    topic.insert(id=1, name="a"), step()
    monkeypatch.setattr(pipeline, "count_deletes", fail_once)
    topic.snapshot({"id": 2, "name": "b"}), step()
    topic.insert(id=3, name="c"), step()
    topic.snapshot({"id": 3, "name": "d"}), step()
    assert site.changes()[-1] == ("update", (3, "c"), (3, "d"))
