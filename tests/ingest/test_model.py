"""The pipeline leaves the rows, journal and checkpoint that a plain model of its rules does."""

import pyarrow as pa
import pytest

from coexist_platform.ingest import deduplicate, lookup
from coexist_platform.ingest.chains import Chains
from tests.ingest.model import Model, compared
from tests.support.events import UNAVAILABLE
from tests.support.typed_events import TypedTopic

UNREADABLE = {"amount": b""}


def history(seed):
    """Returns the topic, and where its batches end."""
    topic = TypedTopic(
        seed, ["postgresql", "mysql"][seed % 2], 1 + seed % 3, seed % 5 > 0, seed % 4 > 1
    )
    dice, ends, doubtful = topic.dice, [], set()
    topic.snapshot(range(8))
    for _ in range(12):
        ends.append(len(topic.records) - dice.choice([0, 0, 1]))
        start = len(topic.records)
        for n, key in enumerate(dice.sample(range(12), dice.randint(1, 9))):
            roll, odd = dice.random(), {}
            if roll < 0.04:
                odd, doubtful = UNREADABLE, doubtful | {key}
            elif roll < 0.12 and key in topic.rows and key not in doubtful:
                odd = {"text": UNAVAILABLE}
            text = topic.rows.get(key, {}).get("text")
            topic.change(
                key, is_delete=dice.random() < 0.25, is_tied=n and dice.random() < 0.3, **odd
            )
            if key in topic.rows and "text" in odd:
                topic.rows[key] = topic.rows[key] | {"text": text}
        if (roll := dice.random()) < 0.2:
            topic.redeliver(topic.records[start:])
        elif roll < 0.3:
            topic.position += 10
            topic.snapshot(key for key in list(topic.rows) if key not in doubtful)
    return topic, [*dice.sample(ends, dice.choice([0, 4, 12])), len(topic.records)]


def differences(site, seed):
    (topic, ends), model = history(seed), Model()
    site.table(max_bad_records="100%", partition_by=[None, "text"][seed % 3 == 0])
    for end in sorted(ends):
        topic.ingest(site, end)
    for (partition, offset), (key, envelope) in topic.sent.items():
        is_unreadable = UNREADABLE.items() <= ((envelope or {}).get("after") or {}).items()
        model.take(partition, offset, key, envelope, is_unreadable=is_unreadable)

    checkpoint = (store := site.store()).checkpoint()
    stream, lines = (
        checkpoint.stream("erp"),
        pa.concat_tables(store.journal.changes(checkpoint)).to_pylist(),
    )
    journal = [
        (
            e["op"],
            e["key"],
            compared(e["before"]),
            compared(e["after"]),
            e["partition"],
            e["offset"],
        )
        for e in lines
    ]
    pairs = {
        "rows": (
            list(map(compared, site.rows())),
            [compared(model.rows[key]) for key in sorted(model.rows)],
        ),
        # Changes that share a position may come in any order of partitions.
        "journal": (sorted(journal, key=lambda e: e[4]), sorted(model.journal, key=lambda e: e[4])),
        "numbering": ([e["sequence"] for e in lines], list(range(1, len(model.journal) + 1))),
        "letters": (
            sorted(one.record.identity[2:] for one in site.letters()),
            sorted(model.letters),
        ),
        "counts": ((checkpoint.sequence, checkpoint.rows), (len(model.journal), len(model.rows))),
        "offsets": ((stream.offsets, stream.records_read), (model.offsets, model.records_read)),
        "marks": ({p: mark.time_ms for p, mark in stream.marks.items()}, model.marks),
    }
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


@pytest.mark.parametrize("seed", range(30))
def test_a_seeded_history_lands_as_in_the_model(site, seed, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    assert differences(site, seed) == {}


@pytest.mark.parametrize(
    ("owner", "name", "fault", "noticed_in"),
    [
        (deduplicate, "in_doubt", lambda changes, *_: changes.has("fault"), {"journal", "marks"}),
        (Chains, "before", lambda chains, _: chains.stored, {"journal", "counts"}),
    ],
    ids=["a duplicate is applied", "a before image is stale"],
)
def test_the_model_notices_a_planted_fault(site, monkeypatch, owner, name, fault, noticed_in):
    monkeypatch.setattr(owner, name, fault)
    assert noticed_in <= differences(site, 7).keys()
