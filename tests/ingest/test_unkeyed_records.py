"""A restarted connector may resend a record that has no Kafka key to another partition."""

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.repair import pausing
from tests.support.events import Topic

LOGS = {
    "postgresql": lambda n: {"connector": "postgresql", "sequence": f'["{n}0","{n}1"]', "ts_ms": n},
    "mysql": lambda n: {"connector": "mysql", "file": "bin.000001", "pos": n, "ts_ms": 1000},
    "mysql with GTIDs": lambda n: LOGS["mysql"](n) | {"gtid": f"a:{n}"},
}

pytestmark = [pytest.mark.parametrize("log", LOGS), pytest.mark.parametrize("size", [1, 100])]


def sent(log, *sendings, key=("id",)):
    """Each is a place in the log, which is also the row's id, and a partition. 3 is a truncate."""
    topic = Topic(key=key)
    for place, partition in sendings:
        row = None if place == 3 else {"id": place}
        topic.send("c" if row else "t", None, row, LOGS[log](place), partition)
    return topic.records


def ids(site):
    return sorted(row["id"] for row in site.rows())


def test_a_truncate_that_was_lost_in_a_crash_is_applied_behind_later_changes(site, log, size):
    records = sent(log, (1, 0), (2, 1), (4, 1), (3, 1), (4, 1), (5, 0))
    site.table(on_truncate="apply").ingest_in_batches_of(size, records)
    assert ids(site) == [4, 5]
    assert [op for op, _, _ in site.changes()].count("insert") == 4


@pytest.mark.parametrize("partition", [0, 1, 2])
def test_a_truncate_that_came_twice_stops_the_table_once(site, log, size, partition):
    records = sent(log, (1, 0), (2, 1), (3, 0), (4, 1), (5, 0), (3, partition), (4, 1), (5, 0))
    with pytest.raises(TableStopped, match="was truncated"):
        site.ingest_in_batches_of(size, records)
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.ingest(records[:5]), site.ingest_in_batches_of(size, records)
    assert ids(site) == [4, 5]


def test_a_row_that_was_lost_in_a_crash_is_appended_behind_later_ones(site, log, size):
    records = sent(log, (1, 0), (4, 1), (5, 1), (2, 1), (4, 1), (5, 1), (6, 0), key=())
    site.table(key=(), append_only=True).ingest_in_batches_of(size, records)
    assert ids(site) == [1, 2, 4, 5, 6]
    assert site.store().checkpoint().stream("erp").backfill is None


def test_an_equal_row_in_another_partition_is_kept_and_put_in_doubt(site, log, size):
    records = sent(log, (1, 0), (2, 1), (2, 0), key=())
    site.table(key=(), append_only=True).ingest_in_batches_of(size, records)
    assert ids(site) == [1, 2, 2]
    assert site.store().checkpoint().stream("erp").backfill == "due"
