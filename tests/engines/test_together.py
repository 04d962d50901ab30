"""Several tables as of one source commit, with real Kafka to say what is on its way."""

import time

import pytest
from confluent_kafka import Producer

from coexist_platform import HistoryUnavailable
from tests.support.orders import Shop, whole
from tests.support.site import Site

START_MS = int(time.time() - 3600) * 1000


@pytest.fixture
def shop(tmp_path, servers, name):
    servers.attach(site := Site(tmp_path / "project"))
    return Shop(site, name)


@pytest.fixture
def send(servers, name):
    producer = Producer(servers.kafka)

    def send(records, second):
        for r in records or [None]:
            fields = (r.topic, r.value, r.key) if r else (f"__debezium-heartbeat.{name}", b"{}")
            producer.produce(*fields, partition=0, timestamp=START_MS + 1000 * second)
        assert producer.flush(60) == 0

    return send


def test_a_commit_counts_once_every_table_has_read_it_and_the_connector_has_moved_on(shop, send):
    for number in (1, 2, 3):
        shop.order(number)
    orders, lines, heartbeat = shop.orders.records, shop.lines.records, None
    send(orders[:1] + lines[:2], second=0)
    # The connector dies with an order sent and its lines not.
    send(orders[1:2], second=10)
    shop.site.catch_up()
    assert shop.together() == whole(1)

    send(lines[2:] + orders[2:], second=20)
    send(heartbeat, second=30)
    shop.site.catch_up("orders")
    assert shop.together() == whole(1)
    shop.site.catch_up("lines")
    assert shop.together() == whole(3)

    send(shop.lines.snapshot({"id": 1, "no": 1}), second=40)
    with pytest.raises(HistoryUnavailable, match="lines: Its snapshot"):
        shop.together()
