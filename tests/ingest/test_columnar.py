"""A batch that goes column by column leaves just what the pipeline would have left."""

import contextlib
import gc
from collections import Counter

import pyarrow as pa
import pytest

from coexist_platform.core.errors import Irregular, TableStopped
from coexist_platform.core.names import KEY
from coexist_platform.ingest import lookup
from coexist_platform.ingest.columnar import lane
from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.ingest.table_ingest import TableIngest
from tests.support.avro_events import UNUSUAL, AvroTopic
from tests.support.site import Site


@pytest.fixture
def taken(monkeypatch):
    """Counts the commits that went each way."""
    counts, commit = Counter(), lane.Lane.commit

    def counting(*arguments):
        progress = commit(*arguments)
        counts["columns" if progress else "pipeline"] += 1
        return progress

    monkeypatch.setattr(lane.Lane, "commit", counting)
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    return counts


@contextlib.contextmanager
def pipeline_only():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lane, "read_envelopes", lambda *_: Irregular.unless(False))
        yield


def everything(site):
    store = site.store()
    checkpoint = store.checkpoint().but(caught_up_ms=None, first_delete_ms=None)
    rows = [rows.sort_by(KEY) for rows in store.scan(checkpoint)]
    tables = [*rows, pa.concat_tables(store.journal.changes(checkpoint))]
    letters = [(letter.record.identity, letter.cause) for letter in site.letters()]
    return (
        checkpoint,
        letters,
        sorted(site.memory["items"].rows),
        [table.combine_chunks() for table in tables],
    )


def history(seed):
    topic = AvroTopic(seed, ["postgresql", "mysql"][seed % 2], 1 + seed % 3, seed % 5 > 0)
    dice, ends = topic.dice, []
    topic.snapshot(range(8))
    for _ in range(14):
        ends.append(len(topic.records) - dice.choice([0, 0, 1]))
        for _ in range(dice.randint(1, 9)):
            odd = dice.choice(UNUSUAL) if dice.random() < 0.03 else {}
            facts = {"is_delete": dice.random() < 0.25, "is_tied": dice.random() < 0.3}
            topic.change(dice.randrange(12), **facts, **odd)
        if (roll := dice.random()) < 0.12:
            topic.redeliver(topic.records[-dice.randint(1, 12) :])
        elif roll < 0.16:
            topic.append(topic.records[0].key, None, 0)
        elif roll < 0.2:
            topic.snapshot(list(topic.rows))
    return topic, [*ends, None]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_history_lands_the_same_either_way(tmp_path, taken, seed):
    topic, ends = history(seed)
    partition = [None, "text", {"column": "instant", "by": "month"}, None][seed % 4]
    settings = {"partition_by": partition, "max_deletes_per_hour": 1000, "max_bad_records": "100%"}
    ours, reference = (Site(tmp_path / name).table(**settings) for name in ("ours", "reference"))
    for end in ends:
        counts = [progress.counts for progress in topic.ingest(ours, end)]
        with pipeline_only():
            assert [progress.counts for progress in topic.ingest(reference, end)] == counts
        for site in (ours, reference):
            site.ctx.ledger.dead_letters.close([one.id for one in site.letters()], "discarded")
    assert everything(ours) == everything(reference)
    assert taken["columns"] > 2


@pytest.mark.parametrize("odd", UNUSUAL, ids=range(len(UNUSUAL)))
def test_an_unusual_value_is_judged_as_the_pipeline_judges_it(tmp_path, odd):
    topic = AvroTopic()
    topic.change(1, text="kept"), topic.change(1, **odd), topic.change(2)
    topic.ingest(ours := Site(tmp_path / "ours").table())
    with pipeline_only():
        topic.ingest(reference := Site(tmp_path / "reference").table())
    assert everything(ours) == everything(reference)


def test_what_it_wrote_is_known_to_the_pipeline_when_it_is_sent_again(site, taken):
    topic = AvroTopic()
    topic.change(1), topic.change(2, is_tied=True), topic.change(3, is_tied=True)
    topic.ingest(site)
    topic.redeliver(topic.records), topic.ingest(site)
    assert (len(site.changes()), taken) == (3, {"columns": 1, "pipeline": 1})


def test_a_first_snapshot_is_one_commit_and_no_batch_reads_the_table(site, taken):
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = AvroTopic()
    topic.snapshot(range(100))
    progress = topic.ingest(site)
    assert [(one.counts["commits"], one.counts["inserted"]) for one in progress] == [(1, 100)]
    assert site.memory["items"].scans == 0


def test_a_snapshot_that_starts_over_repeats_no_row(site, monkeypatch):
    monkeypatch.setattr(lane, "_PATIENCE_WITH_SNAPSHOT", 0)
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = AvroTopic()
    topic.snapshot(range(30), last="true"), topic.snapshot(range(60))
    topic.ingest(site)
    assert [op for op, _, _ in site.changes()] == ["insert"] * 60
    assert site.store().checkpoint().rows == len(site.rows()) == 60


def test_a_load_that_fails_leaves_nothing_and_is_done_again(site):
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = AvroTopic()
    topic.snapshot(range(60))
    site.memory["items"].fail_next_commit = True
    with pytest.raises(OSError, match="No space"):
        topic.ingest(site)
    topic.ingest(site)
    assert len(site.changes()) == len(site.rows()) == 60


def test_a_backlog_is_read_in_larger_batches_until_one_is_irregular(site, taken):
    site.resources("ingest", ingest={"batch_size": "2 kB"})
    topic = AvroTopic()
    for key in range(200):
        topic.change(key, **({"amount": b""} if key == 150 else {}))
    sizes = [progress.counts["records"] for progress in topic.ingest(site)]
    assert (sum(sizes), len(site.rows()), len(site.letters())) == (200, 199, 1)
    assert sizes[1] > 3 * sizes[0]


def test_too_many_deletes_stop_the_table(site):
    site.table(max_deletes_per_hour=2)
    topic = AvroTopic()
    topic.snapshot(range(5))
    for key in range(3):
        topic.change(key, is_delete=True)
    with pytest.raises(TableStopped, match="more than 2 rows"):
        topic.ingest(site)
    assert len(site.rows()) == 5


@pytest.mark.parametrize(
    "change", [{"key": 9, "person": 2}, {"key": 1, "person": 2}, {"key": 2, "person": None}]
)
def test_an_erased_person_stays_out_and_others_go_the_short_way(site, taken, change):
    site.table(personal_data={"subject": "customer", "by": "person"})
    topic = AvroTopic()
    topic.change(1, person=1), topic.change(2, person=2), topic.ingest(site)
    site.erase(2)
    topic.change(3, person=3), topic.ingest(site)
    topic.change(**change), topic.ingest(site)
    assert {row["person"] for row in site.rows()} <= {1, 3}
    assert taken == {"columns": 2, "pipeline": 1}


def test_only_a_few_tables_hold_a_batch_that_was_read_ahead(tmp_path):
    topic, ingests = AvroTopic(), []
    for key in range(60):
        topic.change(key)
    gc.collect()
    for number in range(5):
        site = Site(tmp_path / str(number)).table()
        site.resources("ingest", ingest={"batch_size": "1 kB"})
        ingests.append(TableIngest(site.ctx, site.spec(), FileFeed(topic.records), topic))
    firsts = [ingest.step().counts["records"] for ingest in ingests]
    seconds = [ingest.step().counts["records"] for ingest in reversed(ingests)]
    assert [later > 2 * firsts[0] for later in seconds] == [False, False, True, True, True]


def test_a_new_table_takes_deletes_that_show_only_its_key(site):
    site.table(personal_data={"subject": "customer", "by": "person"}).erase(2, anyway=True)
    topic = AvroTopic()
    topic.send("d", 1, None), topic.ingest(site)
    assert site.store().checkpoint().stream("erp").offsets == {0: 1}
