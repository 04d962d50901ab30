import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.repair import pausing
from tests.support.events import UNAVAILABLE, Topic, semantic

COLUMNS = {"id": "int32", "text": "string", "until": semantic("string", "time.ZonedTimestamp")}


@pytest.fixture
def topic():
    return Topic(COLUMNS)


def replay_with_the_cause_mended(site, *numbers):
    return site.table(on_infinity="set_null").replay(*numbers)


def failed_checks(site):
    return {
        r.check: r.message
        for r in run_checks(Inspection(site.ctx), "items", ["flowing", "dead_letters"])
        if not r.passed
    }


def test_a_bad_record_is_kept_whole_a_check_fails_and_the_table_goes_on(site, topic):
    topic.insert(id=1)
    bad = topic.append(
        b"\xff key", b"\x01 personal value", headers=[("trace", b"\x00"), ("x", None)]
    )
    topic.insert(id=2)
    site.ingest(topic.records)
    assert [row["id"] for row in site.rows()] == [1, 2]
    [letter] = site.ctx.ledger.dead_letters.open_in("items")
    assert letter.record == bad
    assert "partition 0, offset 1" in failed_checks(site)["dead_letters"]
    assert "personal" not in str(failed_checks(site))

    site.ctx.ledger.dead_letters.close([letter.id], "discarded")
    assert failed_checks(site) == {}
    assert b"personal" not in (site.root / ".coexist" / "ledger.sqlite").read_bytes()


def test_a_retried_commit_sets_a_record_aside_once(site, topic):
    topic.insert(id=1, until="infinity")
    site.memory["items"].fail_next_commit = True
    with pytest.raises(OSError, match="No space"):
        site.ingest(topic.records)
    assert "No space left" in failed_checks(site)["flowing"]
    assert site.replay() == {"open": 1}
    site.ingest(topic.records)
    assert [letter.id for letter in site.letters()] == [1]
    assert list(failed_checks(site)) == ["dead_letters"]


@pytest.mark.parametrize("size", [1, 10])
def test_a_replay_applies_what_nothing_has_overtaken(site, topic, size):
    topic.insert(id=1, text="first")
    topic.update(id=1, text="second", until="infinity")
    site.ingest_in_batches_of(size, topic.records)
    assert site.replay() == {"open": 1}
    assert replay_with_the_cause_mended(site) == {"replayed": 1}
    assert (site.values(), site.letters()) == ([(1, "second", None)], [])


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize("key", ["id", "text"])
@pytest.mark.parametrize("later", ["update", "delete", "tombstone", "truncate", "snapshot"])
def test_a_replay_never_undoes_a_later_change(site, topic, later, key, size):
    bad = topic.insert(id=1, text="stale", until="infinity")
    {
        "update": lambda: topic.update(id=1, text="newer"),
        "delete": lambda: topic.delete(id=1),
        "tombstone": lambda: topic.append(bad.key, None),
        "truncate": topic.truncate,
        "snapshot": lambda: topic.snapshot({"id": 1, "text": "newer"}),
    }[later]()
    site.table(key=[key], on_truncate="apply").ingest_in_batches_of(size, topic.records)
    rows = site.values()
    assert site.table(key=[key], on_infinity="set_null").replay() == {"superseded": 1}
    assert site.values() == rows


@pytest.mark.parametrize("size", [1, 10])
def test_a_placeholder_is_not_filled_from_a_stale_row(site, topic, size):
    topic.insert(id=1, text="old")
    topic.update(id=1, text="new", until="infinity")
    topic.update(id=1, text=UNAVAILABLE, until="2030-01-01T00:00Z")
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == [(1, "old", None)]
    assert replay_with_the_cause_mended(site, 2) == {"open": 1}
    assert replay_with_the_cause_mended(site) == {"replayed": 2}
    assert site.values() == [(1, "new", "2030-01-01T00:00:00+00:00")]


def test_an_unreadable_value_still_blocks_its_keys_placeholders(site, topic):
    topic.snapshot({"id": 1, "text": "old"}, {"id": 2, "text": "other"})
    topic.damage(topic.update(id=1, text="new"))
    for number in (1, 2):
        topic.update(id=number, text=UNAVAILABLE, until="2030-01-01T00:00Z")
    site.ingest_in_batches_of(1, topic.records)
    assert [row["until"] is None for row in site.rows()] == [True, False]


def test_a_key_change_does_not_carry_a_stale_value_even_on_replay(site, topic):
    topic.insert(id=1, text="old")
    topic.update(id=1, text="new", until="infinity")
    topic.delete(source := topic.source(), id=1)
    topic.send("c", after={"id": 2, "text": UNAVAILABLE}, source=source)
    site.ingest(topic.records)
    assert replay_with_the_cause_mended(site) == {"superseded": 1, "open": 1}
    assert replay_with_the_cause_mended(site) == {"open": 1}
    assert site.values() == []


@pytest.mark.parametrize("size", [7, 100])
def test_past_the_stated_share_the_table_stops(site, topic, size):
    for _ in range(30):
        topic.append(None, b"garbage")
    topic.insert(id=1)
    with pytest.raises(TableStopped, match="21 of the last 21 records"):
        site.ingest_in_batches_of(size, topic.records)
    assert (len(site.letters()), site.values()) == (20, [])
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.ingest(topic.records)
    assert (len(site.letters()), len(site.values())) == (30, 1)


def test_a_table_can_refuse_to_set_anything_aside(site, topic):
    topic.append(None, b"garbage")
    with pytest.raises(TableStopped, match="max_bad_records"):
        site.table(max_bad_records="0%").ingest(topic.records)


def test_an_oversized_record_can_be_replayed_under_a_higher_limit(site, topic):
    topic.insert(id=1, text="x" * 5000)
    site.resources("limits", ingest={"max_record_size": "2 kB"})
    site.ingest(topic.records)
    assert "max_record_size" in site.letters()[0].cause
    site.resources("limits", ingest={"max_record_size": "1 MB"})
    assert site.replay() == {"replayed": 1}
