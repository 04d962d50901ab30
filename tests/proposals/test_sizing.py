from datetime import timedelta

import pytest

from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.compaction_cost import Load, daily_compaction
from coexist_platform.proposals.drift import drift
from coexist_platform.proposals.evidence import Traffic
from coexist_platform.proposals.sizing import cost_told, sized

DAY = 86_400


def table(**settings):
    given = {"name": "items", "key": "id", "sources": {"erp": {"topic": "t"}}}
    return TableSpec.model_validate(given | settings)


def load(rows, inserts=0, updates=0, seconds=DAY, busy=None, s3=False):
    return Load(rows, 100, 10, Traffic("a test", seconds, inserts, updates, 0, busy), s3)


@pytest.mark.parametrize(
    ("given", "type_", "index", "buckets", "interval"),
    [
        (load(1000), "copy_on_write", "bucket", 2, 0),
        (load(1000, seconds=10), "merge_on_read", "bucket", 2, 0),
        (load(1000, updates=10**6), "merge_on_read", "bucket", 2, 0),
        (load(10**7, updates=10**5), "merge_on_read", "bucket", 16, 0),
        (load(10**7, updates=10**5, s3=True), "merge_on_read", "bucket", 16, 300),
        (load(10**7, updates=10**5, busy=200, s3=True), "merge_on_read", "bucket", 16, 0),
        (load(1000, inserts=20_000), "merge_on_read", "bucket", 8, 0),
        (load(1000, inserts=20_000, seconds=10), "merge_on_read", "bucket", 2, 0),
        (load(1000, inserts=10**7), "merge_on_read", "bloom", 2, 0),
    ],
)
def test_the_layout_follows_from_size_and_traffic(given, type_, index, buckets, interval):
    chosen = sized(table(), given)
    assert (chosen.type, chosen.index.type, chosen.index.buckets) == (type_, index, buckets)
    assert chosen.commit_interval == (timedelta(seconds=interval) or None)
    assert daily_compaction(chosen, given) <= chosen.compaction.budget / 4
    assert list(drift(chosen, given, None)) == []


@pytest.mark.parametrize(
    ("given", "settings", "rewrites"),
    [
        (load(5000, updates=2000), {}, 24),
        (load(5000, updates=2000), {"compaction": {"schedule": "0 */6 * * *"}}, 4),
        (load(5000, updates=2000, s3=True), {"compaction": {"schedule": "0 */6 * * *"}}, 10),
        (load(10**6, updates=10**6), {}, 4),
        (load(10**6, updates=10), {}, 1 / 7),
        (load(10**6, updates=10**7), {"commit_interval": "1m"}, 24),
    ],
)
def test_the_cost_is_the_table_times_how_often_it_is_due(given, settings, rewrites):
    assert daily_compaction(table(**settings), given) == pytest.approx(rewrites * given.size, 0.1)


def test_the_cost_is_told_in_bytes_and_in_money():
    told = cost_told(table(), load(10**6, updates=10**7, s3=True), 0.5)
    assert "66.5 GB a day, which at 0.5 a GB is 33.23 a day" in told


@pytest.mark.parametrize(
    ("settings", "given", "differences"),
    [
        ({}, load(2 * 10**6, updates=100, seconds=60, busy=1), {}),
        ({}, load(10**7, updates=10, seconds=3600), {"index.buckets": 16}),
        ({"type": "copy_on_write"}, load(10, updates=1000), {"type": "merge_on_read"}),
        ({}, load(1000, updates=5), {"compaction.budget": "1 GB/day"}),
        (
            {"compaction": {"budget": "1 GB"}},
            load(10**6, updates=10**6, s3=True),
            {"commit_interval": "1m", "compaction.budget": "10 GB/day"},
        ),
    ],
)
def test_a_difference_is_proposed_only_where_the_drift_is_large(settings, given, differences):
    assert {d.setting: d.new for d in drift(table(**settings), given, None)} == differences
