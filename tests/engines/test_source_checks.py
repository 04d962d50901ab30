"""The checks of Kafka, of connectors and of replication slots, each with its fault planted."""

import json
import signal
import subprocess

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from tests.support.events import Topic
from tests.support.site import COEXIST, eventually


@pytest.fixture
def topic(site, servers, name):
    topic = Topic(name=f"{name}.public.items")
    servers.attach(site.table(topic=topic.name), connect=None)
    return topic


def create(servers, topic, **settings):
    config = {name.replace("_", "."): value for name, value in settings.items()}
    servers.admin.create_topics([NewTopic(topic.name, 1, config=config)])[topic.name].result()


def test_lag_is_how_long_a_change_has_waited_and_a_quiet_table_is_healthy(
    site, servers, topic, pass_time
):
    servers.produce([topic.insert(id=1)])
    assert site.check("lag").passed
    pass_time(1000)
    assert "1 record unread, the oldest for 16" in site.check("lag").message
    assert not site.check("lag").passed
    assert site.table(topic=topic.name, commit_interval="1h").check("lag").passed
    site.table(topic=topic.name).catch_up()
    pass_time(10**7)
    assert site.check("lag").passed


def test_a_connector_whose_heartbeat_has_stopped_fails_the_lag_check(
    site, servers, topic, name, pass_time
):
    producer = Producer(servers.kafka)
    producer.produce(f"__debezium-heartbeat.{name}", json.dumps({"ts_ms": 1}))
    producer.flush()
    assert site.check("lag").message == "Caught up."
    pass_time(1000)
    result = site.check("lag")
    assert (result.passed, "last heartbeat" in result.message) == (False, True)
    expiry = servers.admin.delete_records([TopicPartition(f"__debezium-heartbeat.{name}", 0, 1)])
    next(iter(expiry.values())).result()
    assert not site.check("lag").passed


def test_an_unreachable_kafka_fails_the_lag_check(site):
    site.resources(
        "erp", sources={"erp": {"kafka": {"bootstrap_servers": site.spark.start().split("/")[2]}}}
    )
    assert not site.check("lag").passed


@pytest.mark.parametrize(
    "settings",
    [{"retention_ms": 3_600_000}, {"cleanup_policy": "compact", "delete_retention_ms": 3_600_000}],
)
def test_retention_in_time_is_warned_of_before_it_overtakes(
    site, servers, topic, pass_time, settings
):
    create(servers, topic, **settings)
    servers.produce([topic.insert(id=1)])
    assert site.check("kafka_retention").passed
    pass_time(1900)
    assert "53% of the topic's retention" in site.check("kafka_retention").message
    assert not site.check("kafka_retention").passed


def test_retention_in_bytes_is_warned_of_and_a_loss_is_told(site, servers, topic):
    def drop_before(offset):
        [answer] = servers.admin.delete_records([TopicPartition(topic.name, 0, offset)]).values()
        answer.result()

    create(servers, topic, retention_bytes=4000)
    servers.produce([topic.insert(id=n) for n in range(6)])
    site.catch_up()
    servers.produce([topic.insert(id=n) for n in range(6, 10)])
    drop_before(1)
    assert site.check("kafka_retention").passed
    drop_before(5)
    assert not site.check("kafka_retention").passed
    roomy = ConfigEntry("retention.bytes", "1000000", incremental_operation=AlterConfigOpType.SET)
    servers.admin.incremental_alter_configs(
        [ConfigResource("topic", topic.name, incremental_configs=[roomy])]
    )
    eventually(lambda: site.check("kafka_retention").passed)
    drop_before(7)
    assert "has dropped records" in site.check("kafka_retention").message


def test_a_stopped_connector_and_the_log_its_slot_keeps_both_fail(site, servers, topic, name):
    with servers.create_database(name) as erp:
        erp.execute(
            "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1)"
        )
        with servers.capturing(site, name, servers.postgresql_settings(name)):
            url = f"postgresql://postgres@127.0.0.1:{servers.postgresql.port}/{name}"
            database = {"url": url, "password": servers.postgresql.password}
            servers.attach(site, connector={"name": name}, database=database, max_slot_size="5 MB")
            eventually(
                lambda: site.check("lag").figures.get("records") and site.check("lag").passed
            )
            assert site.check("replication_slot").passed

            servers.ask_connect("PUT", f"/{name}/stop")
            eventually(lambda: f"The connector {name} is stopped" in site.check("lag").message)
            erp.execute("INSERT INTO items SELECT n, md5(n::text) FROM generate_series(2, 50000) n")
            eventually(lambda: "Nothing reads it" in site.check("replication_slot").message)
            assert not site.check("replication_slot").passed

    servers.attach(site, database=database | {"password": "private"})
    refused = site.check("replication_slot")
    assert (refused.passed, "private" in refused.message) == (False, False)


def test_a_running_ingest_keeps_the_log_files_within_their_bound(site, servers, topic):
    site.table(topic=topic.name, index={"buckets": 1}, compaction={"max_log_files": 4})
    site.resources("small", ingest={"batch_size": "1 B"})
    servers.produce([topic.insert(id=n) for n in range(16)])
    with subprocess.Popen([*COEXIST, "ingest", "--continuous"], cwd=site.root) as ingest:
        try:
            eventually(lambda: site.store().checkpoint().rows == 16)
        finally:
            ingest.send_signal(signal.SIGINT)
    [current] = site.store().files().current.values()
    assert (ingest.returncode, len(current.logs) < 15, len(site.values())) == (0, True, 16)
