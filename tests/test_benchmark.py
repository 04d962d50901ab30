"""The benchmark's own judges: of the rows, of ages, and of the targets."""

from types import SimpleNamespace

import pyarrow as pa
import pytest

from benchmarks.loading import require_rows
from benchmarks.three_numbers.buyers import has_any
from benchmarks.three_numbers.orders import KEY_SCHEMA, VALUE_SCHEMA, Orders
from benchmarks.three_numbers.source import Source
from benchmarks.three_numbers.targets import about, targets
from coexist_platform.core.records import Record
from coexist_platform.ingest.table_ingest import TableIngest
from tests.support.events import TOPIC, Topic
from tests.support.feeds import feed_of

SCHEMAS = SimpleNamespace(path="", fetch=lambda id_: [[KEY_SCHEMA, VALUE_SCHEMA][int(id_.value)]])


@pytest.mark.parametrize("has_before_images", [True, False])
def test_the_stream_leads_to_the_sources_rows_and_any_other_rows_are_refused(
    site, has_before_images
):
    orders = Orders(50, (0, 1), has_before_images=has_before_images)
    sent = [*orders.snapshot(), orders.changes(200, 1_800_000_000_000)]
    pairs = (pair for messages in sent for pair in zip(messages.keys, messages.values, strict=True))
    records = [Record(TOPIC, 0, n, *pair) for n, pair in enumerate(pairs)]
    checkpoint = TableIngest(site.ctx, site.spec(), feed_of(records), SCHEMAS).step().checkpoint
    [rows] = site.store().scan(checkpoint)

    def judge(rows):
        contender = SimpleNamespace(name="It", rows=lambda: [rows])
        Source.require_same_rows(SimpleNamespace(orders=orders, topic=TOPIC), contender)

    judge(rows)
    swapped = rows["reference"].take([1, 0, *range(2, len(rows))])
    for wrong in (
        rows[1:],
        pa.concat_tables([rows[1:], rows[1:2]]),
        rows.drop_columns("reference").append_column("reference", swapped),
    ):
        with pytest.raises(SystemExit, match="does not hold the rows"):
            judge(wrong)


def test_a_change_is_as_old_as_the_first_commit_that_is_past_it():
    source = SimpleNamespace(live=[(0, 0, 1.0), (0, 1, 10.0), (1, 0, 10.0), (0, 2, 11.0)])
    commits = [(2.0, {0: 1}), (12.0, {0: 2}), (15.0, {0: 3, 1: 1})]
    assert Source.ages(source, commits, since=5) == [2, 4, 5]


def judged(**trials):
    return {target["name"]: (target["value"], target["met"]) for target in targets(trials)}


def test_a_target_is_missed_on_either_side_and_left_out_if_it_was_not_run():
    seconds = {"backlog_seconds": {"coexist": 10, "0.1.0": 29}}
    seconds |= {"load_seconds": {"coexist": 10, "0.1.0": 31}}
    peaks = {"backlog": {"peak_bytes": 2e9}, "tenfold": {"peak_bytes": 3e9}}
    assert list(judged(memory=peaks).values()) == [(1.5, False)]
    found = judged(release=dict.fromkeys(["avro", "avro_without_images", "json"], seconds))
    assert list(found.values())[:2] == [(3.1, True), (2.9, False)]


def test_a_figure_that_a_trial_lacks_is_an_error():
    with pytest.raises(KeyError, match="tenfold"):
        judged(memory={"backlog": {"peak_bytes": 2e9}})


def test_about_so_many_seconds_may_be_a_tenth_over():
    assert [about(seconds, 15) for seconds in (16.4, 16.6)] == [True, False]


def test_the_smaller_benchmarks_see_one_wrong_value():
    rows = pa.table({"id": [2, 0, 1], "amount": [2, 0, -1]})
    rows = rows.append_column("name", [[f"customer {n}" for n in (2, 0, 1)]])
    require_rows(rows, range(3), [1])
    for ids, changed in ((range(3), [0]), (range(3), []), (range(2), [1])):
        with pytest.raises(SystemExit):
            require_rows(rows, ids, changed)


def test_an_erased_row_and_a_mention_are_seen_in_a_journal_file(site):
    topic = Topic({"id": "int64", "note": "string", "reference": "string"})
    site.ingest([topic.insert(id=1, reference="a"), topic.insert(id=2, note="Ring")])
    [path] = (file.path for file in site.store().journal.all_files())
    asked = ([1], []), ([2], []), ([2], ["Ring"])
    assert [has_any(path, *one) for one in asked] == [True, False, True]
