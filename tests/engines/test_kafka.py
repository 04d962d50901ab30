"""What a real broker does: gaps, new partitions, retention and outages."""

import json
import signal
import subprocess
from concurrent.futures import Future

import pytest
from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewPartitions

from coexist_platform.core.errors import Outage, TableStopped
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.ports import free_port
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.streaming import start_kafka
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.project.loader import load_project
from coexist_platform.repair import pausing
from tests.support.events import Topic
from tests.support.site import COEXIST, Site, eventually


@pytest.fixture
def topic(name):
    return Topic(name=name)


@pytest.fixture
def site(tmp_path, servers, name):
    """Real Kafka, with the table in memory."""
    servers.create_topic(name)
    servers.attach(site := Site(tmp_path / "project").table(topic=name))
    return site


def ids(site):
    return [row["id"] for row in site.rows()]


def test_aborted_transactions_and_their_markers_are_passed_over(site, servers, topic, name):
    producer = Producer(servers.kafka | {"transactional.id": name})
    producer.init_transactions()
    for number in range(4):
        producer.begin_transaction()
        servers.produce([topic.insert(id=number)], producer)
        producer.abort_transaction() if number % 2 else producer.commit_transaction()

    def offsets():
        site.catch_up()
        return site.store().checkpoint().stream("erp").offsets

    eventually(lambda: offsets() == {0: 8})
    assert ids(site) == [0, 2]


def test_batches_are_bounded_in_bytes_and_added_partitions_keep_a_keys_order(
    site, servers, topic, name
):
    servers.produce([topic.update(id=1, name=f"v{n:02d}" * 300) for n in range(20)])
    servers.admin.create_partitions([NewPartitions(name, 3)])[name].result()
    eventually(lambda: len(servers.admin.list_topics(name).topics[name].partitions) == 3)
    servers.produce([topic.send("u", after={"id": 1, "name": "last"}, partition=2)])
    site.resources("small", ingest={"batch_size": "10 kB"})
    ingest, sizes = TableIngest(site.ctx, site.spec()), []
    while progress := ingest.step():
        sizes.append(progress.counts["records"])
    assert sum(sizes) == 21
    assert sizes[0] <= 1 + 10_000 // topic.records[0].size
    assert max(sizes) <= 1 + 4 * 10_000 // topic.records[0].size  # The rest is a backlog.
    assert [after[1][:3] for _, _, after in site.changes()] == [
        *(f"v{n:02d}" for n in range(20)),
        "las",
    ]


def test_offsets_lost_to_retention_stop_the_table(site, servers, topic, name):
    servers.produce([topic.insert(id=0)])
    site.catch_up()
    servers.produce([topic.insert(id=number) for number in (1, 2, 3)])
    [deletion] = servers.admin.delete_records([TopicPartition(name, 0, 3)]).values()
    deletion.result()
    with pytest.raises(TableStopped, match=r"dropped up to 2 records.*coexist resnapshot items"):
        site.catch_up()
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.catch_up()
    assert ids(site) == [0, 3]


def test_a_recreated_topic_stops_the_table_even_when_it_is_longer(site, servers, topic, name):
    servers.produce([topic.insert(id=0)])
    site.catch_up()
    servers.delete_topic(name)
    with pytest.raises(Outage, match="does not exist, though"):
        TableIngest(site.ctx, site.spec()).step()
    servers.create_topic(name)
    servers.produce([topic.insert(id=number) for number in (1, 2)])
    with pytest.raises(TableStopped, match="not the topic the table has read"):
        site.catch_up()
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.catch_up()
    assert ids(site) == [0, 1, 2]


def test_another_topic_is_never_read_from_the_old_ones_offsets(site, servers, topic, name):
    servers.produce([topic.insert(id=0)])
    site.catch_up()
    topic.name = f"{name}.other"
    servers.produce([topic.insert(id=number) for number in (1, 2)])
    with pytest.raises(TableStopped, match="not the topic the table has read"):
        site.table(topic=topic.name).catch_up()
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.catch_up()
    assert ids(site) == [0, 1, 2]


def test_offsets_are_copied_to_the_consumer_group(site, servers, topic, name):
    servers.produce([topic.insert(id=0), topic.insert(id=1)])
    site.catch_up()
    question = ConsumerGroupTopicPartitions("coexist", [TopicPartition(name, 0)])

    def copied():
        answer = servers.admin.list_consumer_group_offsets([question])["coexist"].result()
        return answer.topic_partitions[0].offset

    eventually(lambda: copied() > 0, 20)
    assert copied() == 2


def test_continuous_ingest_isolates_trouble_and_admits_new_tables(empty_site, servers, name):
    site, good, bad = empty_site, Topic(name=f"{name}.good"), Topic(name=f"{name}.bad")
    source = servers.source.model_dump(include={"kafka"})
    silent = {"kafka": {"bootstrap_servers": f"127.0.0.1:{free_port()}"}}
    site.resources("all", sources={"erp": source, "silent": silent})
    site.table("bad", topic=bad.name).table("far", sources={"silent": {"topic": "t"}})
    (site.root / "assets" / "broken.yaml").write_text("kye: [id]")
    servers.produce([bad.insert(id=1), bad.truncate(), good.insert(id=1)])

    def states():
        statuses = json.loads(site.run("status", "--json", "bad", "good").stdout)
        return [status["state"] for status in statuses]

    command, log = [*COEXIST, "ingest", "--continuous"], site.root / "errors.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(command, cwd=site.root, stderr=errors) as follower,
    ):
        try:
            eventually(lambda: site.ctx.ledger.conditions.of("bad").stop_reason)
            site.table("good", topic=good.name)
            eventually(lambda: site.values("good") == [(1, None)])
            assert states() == ["stopped", "caught_up"]

            site.run("pause", "good")
            servers.produce([good.insert(id=2)])
            site.table("bad", topic=bad.name, on_truncate="apply")
            eventually(lambda: site.values("bad") == [])
            assert len(site.values("good")) == 1
            site.run("resume", "good")
            eventually(lambda: len(site.values("good")) == 2)
            # The others may be done before the silent broker has timed out.
            eventually(lambda: "far: Kafka at 127.0.0.1" in log.read_text())
        finally:
            follower.send_signal(signal.SIGTERM)
    assert follower.returncode == 0
    assert "broken.yaml:1" in log.read_text()


def test_a_partition_that_has_no_leader_for_a_moment_is_waited_for(
    site, servers, topic, monkeypatch
):
    ask, refusals = AdminClient.list_offsets, [KafkaError.NOT_LEADER_FOR_PARTITION]

    def refuse_once(admin, partitions, **options):
        if not refusals:
            return ask(admin, partitions, **options)
        (refusal := Future()).set_exception(KafkaException(KafkaError(refusals.pop())))
        return dict.fromkeys(partitions, refusal)

    servers.produce([topic.insert(id=1)])
    monkeypatch.setattr(AdminClient, "list_offsets", refuse_once)
    site.catch_up()
    assert (ids(site), refusals) == ([1], [])


@pytest.mark.parametrize("locale", ["C", "xx_XX.UTF-8"])
def test_kafka_starts_in_a_folder_that_the_locale_cannot_name(tmp_path, monkeypatch, locale):
    monkeypatch.setenv("LC_ALL", locale)
    kafka = Server.of(project := load_project(Site(tmp_path / "blå").root), "kafka")
    start_kafka(project, Reporter())
    kafka.stop(signal.SIGKILL)
    assert (kafka.folder / "data" / "meta.properties").exists()
