"""Where batches begin and end: first loads, backlogs and stops."""

import gc

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.ingest.table_ingest import TableIngest
from tests.support.feeds import feed_of
from tests.support.site import Site
from tests.support.typed_events import TypedTopic


@pytest.mark.parametrize("is_json", [False, True])
def test_a_first_snapshot_is_one_commit_and_no_batch_reads_the_table(site, is_json):
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = TypedTopic(is_json=is_json)
    topic.snapshot(range(100))
    progress = topic.ingest(site)
    assert [(one.counts["commits"], one.counts["inserted"]) for one in progress] == [(1, 100)]
    assert site.memory["items"].scans == 0


def test_a_bad_record_does_not_end_a_first_load(site):
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = TypedTopic()
    topic.rows[50] = topic.row(50) | {"amount": b""}
    topic.snapshot(range(100))
    assert (len(topic.ingest(site)), len(site.rows()), len(site.letters())) == (1, 99, 1)


def test_a_snapshot_that_starts_over_repeats_no_row(site):
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = TypedTopic()
    topic.snapshot(range(30), last="true"), topic.snapshot(range(60))
    topic.ingest(site)
    assert [op for op, _, _ in site.changes()] == ["insert"] * 60
    assert site.store().checkpoint().rows == len(site.rows()) == 60


def test_a_load_that_fails_leaves_nothing_and_is_done_again(site):
    site.resources("ingest", ingest={"batch_size": "1 kB"})
    topic = TypedTopic()
    topic.snapshot(range(60))
    site.memory["items"].fail_next_commit = True
    with pytest.raises(OSError, match="No space"):
        topic.ingest(site)
    topic.ingest(site)
    assert len(site.changes()) == len(site.rows()) == 60


def test_a_backlog_is_read_in_larger_batches(site):
    site.resources("ingest", ingest={"batch_size": "2 kB"})
    topic = TypedTopic()
    for key in range(200):
        topic.change(key, **({"amount": b""} if key == 150 else {}))
    sizes = [progress.counts["records"] for progress in topic.ingest(site)]
    assert (sum(sizes), len(site.rows()), len(site.letters())) == (200, 199, 1)
    assert sizes[1] > 3 * sizes[0]


def test_too_many_deletes_stop_the_table(site):
    site.table(max_deletes_per_hour=2)
    topic = TypedTopic()
    topic.snapshot(range(5))
    for key in range(3):
        topic.change(key, is_delete=True)
    with pytest.raises(TableStopped, match="more than 2 rows"):
        topic.ingest(site)
    assert len(site.rows()) == 5


def test_only_a_few_tables_hold_a_batch_that_was_read_ahead(tmp_path):
    topic, ingests = TypedTopic(), []
    for key in range(60):
        topic.change(key)
    gc.collect()
    for number in range(5):
        site = Site(tmp_path / str(number)).table()
        site.resources("ingest", ingest={"batch_size": "1 kB"})
        ingests.append(TableIngest(site.ctx, site.spec(), feed_of(topic.records), topic))
    firsts = [ingest.step().counts["records"] for ingest in ingests]
    seconds = [ingest.step().counts["records"] for ingest in reversed(ingests)]
    assert [later > 2 * firsts[0] for later in seconds] == [False, False, True, True, True]


def test_a_new_table_takes_deletes_that_show_only_its_key(site):
    site.table(personal_data={"subject": "customer", "by": "person"}).erase(2, anyway=True)
    topic = TypedTopic()
    topic.send("d", 1, None), topic.ingest(site)
    assert site.store().checkpoint().stream("erp").offsets == {0: 1}
