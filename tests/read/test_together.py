"""Several tables as of one source commit, with no Kafka to ask. tests/engines asks one."""

import pytest

from coexist_platform import CoexistError, HistoryUnavailable
from tests.support.orders import Shop, whole
from tests.support.replica import moment


@pytest.fixture
def shop(empty_site):
    shop = Shop(empty_site)
    for number in range(1, 5):
        shop.order(number)
    return shop


def ingest(shop, orders, lines):
    shop.site.ingest(shop.orders.records[:orders], "orders")
    shop.site.ingest(shop.lines.records[:lines], "lines")


@pytest.mark.parametrize(
    ("orders", "lines", "complete"),
    [(4, 1, 0), (4, 4, 1), (4, 5, 2), (2, 8, 1), (3, 5, 2), (4, 8, 3)],
)
def test_no_order_comes_without_its_lines(shop, orders, lines, complete):
    ingest(shop, orders, lines)
    assert shop.together() == whole(complete)


def test_a_past_time_gives_the_last_commit_that_all_had_then(shop):
    ingest(shop, 4, 4)
    then = moment()
    ingest(shop, 4, 8)
    assert shop.together(as_of=then) == whole(2)


def test_it_is_refused_when_the_common_commit_is_past_retention(shop):
    ingest(shop, 3, 3)
    gone_by = moment()
    ingest(shop, 4, 3)
    shop.site.clean_journal(gone_by, "orders")
    with pytest.raises(HistoryUnavailable, match=r"orders: .*past its retention"):
        shop.together()


def test_it_is_refused_while_a_change_is_dead_lettered(shop):
    shop.lines.damage(shop.lines.records[2])
    ingest(shop, 4, 8)
    with pytest.raises(HistoryUnavailable, match=r"lines: It has dead letters"):
        shop.together()


def test_it_is_refused_when_a_snapshot_is_newer_than_the_common_commit(shop):
    shop.orders.snapshot({"id": 9})
    ingest(shop, 5, 4)
    with pytest.raises(HistoryUnavailable, match=r"orders: Its snapshot"):
        shop.together()


def test_it_is_refused_where_events_name_no_transaction(shop):
    shop.lines.send("c", after={"id": 9, "no": 1}, source=shop.orders.source() | {"txId": None})
    ingest(shop, 4, 9)
    with pytest.raises(HistoryUnavailable, match="turn on GTIDs"):
        shop.together()


def test_two_sources_have_no_commit_in_common(shop):
    shop.site.table("lines", sources={"crm": {"topic": "crm.lines"}})
    with pytest.raises(CoexistError, match="one source"):
        shop.together()


def test_it_is_refused_where_positions_do_not_follow_commits(shop):
    shop.lines.send("c", after={"id": 9, "no": 1}, source={"scn": "7", "txId": "0a", "ts_ms": 9000})
    ingest(shop, 4, 9)
    with pytest.raises(HistoryUnavailable, match=r"provide\.transaction\.metadata"):
        shop.together()
