"""The benchmark's own judges: of the rows, of ages, and of the targets."""

from types import SimpleNamespace

import pyarrow as pa
import pytest

from benchmarks.three_numbers.orders import KEY_SCHEMA, VALUE_SCHEMA, Orders
from benchmarks.three_numbers.source import Source
from benchmarks.three_numbers.targets import targets
from coexist_platform.ingest.feeds import FileFeed
from coexist_platform.model.records import Record
from tests.support.events import TOPIC

SCHEMAS = SimpleNamespace(path="", fetch=lambda id_: [[KEY_SCHEMA, VALUE_SCHEMA][int(id_.value)]])


@pytest.mark.parametrize("has_before_images", [True, False])
def test_the_stream_leads_to_the_sources_rows_and_any_other_rows_are_refused(
    site, has_before_images
):
    orders = Orders(50, (0, 1), has_before_images=has_before_images)
    sent = [*orders.snapshot(), orders.changes(200, 1_800_000_000_000)]
    pairs = (pair for messages in sent for pair in zip(messages.keys, messages.values, strict=True))
    records = [Record(TOPIC, 0, n, *pair) for n, pair in enumerate(pairs)]
    checkpoint = site.bench.ingest(site.spec(), FileFeed(records), SCHEMAS).step().checkpoint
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


def test_a_target_is_missed_on_either_side_and_left_out_if_it_was_not_run():
    seconds = {"backlog_seconds": {"coexist": 10, "stock Hudi": 29}}
    seconds |= {"load_seconds": {"coexist": 10, "stock Hudi": 26}}
    peaks = {"backlog": {"peak_bytes": 2e9}, "tenfold": {"peak_bytes": 3e9}}
    judged = targets({"small": seconds, "memory": peaks})
    assert [(t["value"], t["met"]) for t in judged] == [
        (2.9, False),
        (2.6, True),
        (1.5, False),
        (3, True),
    ]


@pytest.mark.parametrize(("seconds", "is_met"), [(16.4, True), (16.6, False)])
def test_about_so_many_seconds_may_be_a_tenth_over(seconds, is_met):
    [judged] = targets({"small": {"age": {"coexist": {"after_idle": seconds}}}})
    assert (judged["target"], judged["met"]) == (15, is_met)
