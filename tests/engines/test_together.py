"""Several tables as of one source commit, with real Kafka to say what is on its way."""

import pytest

from coexist_platform import HistoryUnavailable
from tests.support.orders import Shop, whole
from tests.support.replica import moment
from tests.support.site import Site


@pytest.fixture
def shop(tmp_path, servers, name):
    servers.attach(site := Site(tmp_path / "project", on_disk=True))
    shop = Shop(site, name)
    for number in (1, 2, 3):
        shop.order(number)
    return shop


def test_a_commit_counts_once_the_tables_have_all_that_its_metadata_counts(shop, servers):
    orders, lines, markers = shop.orders.records, shop.lines.records, shop.transactions.records
    # One topic is held up, for however long, while the others go on.
    servers.produce(orders + lines[:3] + markers[:-1])
    shop.site.catch_up()
    assert shop.together() == whole(1)
    then = moment()

    servers.produce(lines[3:])
    assert shop.together() == whole(1)
    shop.site.catch_up()
    assert shop.together() == whole(2)
    servers.produce(markers[-1:])
    assert (shop.together(), shop.together(as_of=then)) == (whole(3), whole(1))

    servers.produce(orders[1:] + markers[2:])
    shop.site.catch_up()
    assert shop.together() == whole(3)

    servers.produce(shop.lines.snapshot({"id": 1, "no": 1}))
    with pytest.raises(HistoryUnavailable, match="lines: Its snapshot"):
        shop.together()


def test_a_count_that_a_restart_may_have_cut_short_is_not_trusted(shop, servers):
    markers = shop.transactions.records
    servers.produce(shop.orders.records + shop.lines.records + markers[:-1] + markers[-2:])
    shop.site.catch_up()
    assert shop.together() == whole(2)


def test_without_metadata_only_a_later_change_in_each_table_proves_a_commit_whole(shop, servers):
    servers.produce(shop.orders.records + shop.lines.records[:3])
    shop.site.catch_up()
    assert shop.together() == whole(1)
    servers.produce(shop.lines.records[3:4])
    shop.site.catch_up()
    assert shop.together() == whole(1)
    servers.produce(shop.lines.records[4:])
    assert shop.together() == whole(2)


def test_a_query_sees_no_half_of_a_transaction(shop, servers):
    orders, lines, markers = shop.orders.records, shop.lines.records, shop.transactions.records
    servers.produce(orders[:2] + lines[:3] + markers[:3])
    shop.site.catch_up()
    assert shop.queried() == whole(1)
    then = moment()
    servers.produce(lines[3:4] + markers[3:4])
    assert shop.queried() == whole(1)
    shop.site.catch_up()
    assert (shop.queried(), shop.queried(as_of=then)) == (whole(2), whole(1))
    # The transaction has ended, but its lines are held up on their way to Kafka.
    servers.produce(orders[2:] + markers[4:])
    shop.site.catch_up()
    assert shop.queried() == whole(2)
    servers.produce(lines[4:])
    shop.site.catch_up()
    assert shop.queried() == whole(3)


def test_without_metadata_a_query_leaves_out_what_still_waits_in_kafka(shop, servers):
    servers.produce(shop.orders.records + shop.lines.records[:5])
    shop.site.catch_up()
    servers.produce(shop.lines.records[5:])
    assert shop.queried() == whole(2)
    shop.site.catch_up()
    assert shop.queried() == whole(3)
