"""One Kafka cluster: how far its topics reach, and their records."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from tenacity import retry_if_result

from coexist_platform.core.errors import Outage, UsageError
from coexist_platform.core.records import Records, TopicExtent, cut_evenly
from coexist_platform.io.retries import retrying
from coexist_platform.project.settings import KafkaSettings
from coexist_platform.sources.kafka.aws_iam import iam_properties
from coexist_platform.sources.kafka.groups import group_offsets, sees_all_groups
from coexist_platform.sources.kafka.partition_read import PartitionRead, require_no_failure

_TIMEOUT = 6
_STALL_TIMEOUT = 20
_WAITS_FOR_LEADER = (0.1, 0.4, 1.5)
_NO_LEADER = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
_MESSAGES_AT_ONCE, _POLL_TIMEOUT = 2000, 0.02
_PRODUCING = {
    "message.timeout.ms": _STALL_TIMEOUT * 1000,
    "enable.idempotence": True,
    "enable.gapless.guarantee": True,
    "partitioner": "murmur2_random",
}
_NO_TOPIC_ID = "AAAAAAAAAAAAAAAAAAAAAA"

# librdkafka logs each reconnection; its last complaint goes into our own error instead.
_CLIENT_LOG = logging.getLogger(f"{__name__}.librdkafka")
_CLIENT_LOG.propagate = False
_CLIENT_LOG.addHandler(logging.NullHandler())


class Retention(NamedTuple):
    seconds: float | None
    size: int | None


class Cluster:
    """Safe to share between threads."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._group = settings.options.get("group.id", "coexist")
        self._place = f"Kafka at {settings.bootstrap_servers}"
        self._complaint = ""
        self._login = iam_properties(settings.aws_iam, self._place) if settings.aws_iam else {}
        self._idle_consumers: SimpleQueue[Consumer] = SimpleQueue()
        try:
            self._client = AdminClient(self._properties())
        except KafkaException as error:
            cause = f"Its options are not valid ({error.args[0].str()})."
            raise UsageError(self._place, cause, "Correct them in resources/.") from None

    @property
    def _admin(self) -> AdminClient:
        """Polling runs its callbacks, one of which renews an IAM token."""
        self._client.poll(0)
        return self._client

    def extents(self, topics: Iterable[str]) -> dict[str, TopicExtent | Outage]:
        """Each topic that exists. A topic that refuses access does not affect the others."""
        wanted = TopicCollection(sorted(set(topics)))
        if not wanted.topic_names:
            return {}
        found: dict[str, TopicExtent | Outage] = {}
        described = {}
        for topic, answer in self._admin.describe_topics(wanted, request_timeout=_TIMEOUT).items():
            try:
                described[topic] = answer.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    found[topic] = self._outage(error.args[0])
        partitions = [(t, p.id) for t, topic in described.items() for p in topic.partitions]
        starts = self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        ends = self._offsets(partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        for topic, description in described.items():
            try:
                found[topic] = TopicExtent(
                    topic,
                    str(description.topic_id).replace(_NO_TOPIC_ID, ""),
                    {p.id: starts[topic, p.id].result().offset for p in description.partitions},
                    {p.id: ends[topic, p.id].result().offset for p in description.partitions},
                )
            except KafkaException as error:
                found[topic] = self._outage(error.args[0])
        return found

    def extent(self, topic: str) -> TopicExtent | None:
        extent = self.extents([topic]).get(topic)
        if isinstance(extent, Outage):
            raise extent
        return extent

    def end_offsets(self, topics: Iterable[str]) -> list[tuple[str, int, int]]:
        """Topic, partition and offset. For many topics, it costs a fraction of `extents`."""
        with self._consumer() as consumer:
            known = self._admin.list_topics(timeout=_TIMEOUT).topics
            asked = [
                TopicPartition(topic, partition, OFFSET_END)
                for topic in sorted(known.keys() & topics)
                for partition in known[topic].partitions
            ]
            found = consumer.offsets_for_times(asked, _TIMEOUT) if asked else []
        for error in filter(None, (end.error for end in found)):
            raise self._outage(error)
        return [(end.topic, end.partition, end.offset) for end in found]

    def topics(self) -> list[str]:
        with self._as_outage():
            return sorted(self._admin.list_topics(timeout=_TIMEOUT).topics)

    def retention(self, topic: str) -> Retention:
        [answer] = self._admin.describe_configs(
            [ConfigResource(ResourceType.TOPIC, topic)], request_timeout=_TIMEOUT
        ).values()
        try:
            settings = {name: entry.value for name, entry in answer.result().items()}
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise self._outage(error.args[0]) from None
            remedy = "Grant DescribeConfigs on the topic."
            raise Outage(self._place, f"It hides the retention of {topic}.", remedy) from None
        # A compacted topic loses a delete when its tombstone goes.
        limits = {"delete": "retention.ms", "compact": "delete.retention.ms"}
        policies = [policy for policy in limits if policy in settings["cleanup.policy"]]
        times = [ms / 1000 for policy in policies if (ms := int(settings[limits[policy]])) > 0]
        size = int(settings["retention.bytes"]) if "delete" in policies else -1
        return Retention(min(times, default=None), size if size > 0 else None)

    def read(
        self, extent: TopicExtent, offsets: Mapping[int, int], max_bytes: int
    ) -> tuple[Records, dict[int, int]]:
        """Records from these offsets on, and the next offset of each partition read to its end.

        That offset can lie past the last record, after a transaction's marker or an abort.
        """
        behind = {p: offsets[p] for p, end in extent.ends.items() if offsets[p] < end}
        if not behind:
            return Records(), {}
        with self._consumer() as consumer:
            starts = [TopicPartition(extent.topic, p, offset) for p, offset in behind.items()]
            if self._login:  # An idle consumer's token may have expired.
                consumer.poll(0)
            # Otherwise librdkafka looks a new topic's leaders up on a timer, a second later.
            consumer.list_topics(extent.topic, _TIMEOUT)
            consumer.incremental_assign(starts)
            reads = self._fill(consumer, extent, behind, max_bytes // len(behind))
        finished = {p: read for p, read in reads.items() if read.ahead <= 0}
        records = cut_evenly(
            {p: read.records for p, read in reads.items()}, reads.keys() - finished
        )
        kept = Counter(records.columns["partition"])
        return records, {p: r.offset for p, r in finished.items() if kept[p] == len(r.records)}

    def last_time_ms(self, extent: TopicExtent) -> int | None:
        """When the topic got its newest record."""
        # The very last offset may be a transaction's marker.
        recent = {p: max(extent.starts[p], end - 3) for p, end in extent.ends.items()}
        records, _ = self.read(extent, recent, max_bytes=10**8)
        return max((record.timestamp_ms for record in records), default=None)

    def offsets_at(self, extent: TopicExtent, time_ms: int) -> dict[int, int]:
        """Each partition's first offset from that time on, or else its end."""
        spec = OffsetSpec.for_timestamp(max(0, time_ms))
        answers = self._offsets([(extent.topic, p) for p in extent.ends], spec)
        with self._as_outage():
            found = {p: answers[extent.topic, p].result().offset for p in extent.ends}
        return {p: end if found[p] < 0 else min(found[p], end) for p, end in extent.ends.items()}

    def publish_offsets(self, topic: str, offsets: Mapping[int, int]) -> None:
        """Copy offsets to the consumer group, for monitoring tools. They are never read back."""
        positions = [TopicPartition(topic, p, offset) for p, offset in offsets.items()]
        with suppress(Outage), self._consumer() as consumer:
            if positions:
                consumer.commit(offsets=positions, asynchronous=True)

    def send(self, topic: str, key: bytes, value: bytes) -> None:
        self.send_all(topic, [(key, value, {})])

    def send_all(self, topic: str, messages: Iterable[tuple[bytes, bytes, dict[str, Any]]]) -> None:
        """Keys, values and headers. They arrive in order, and none after one that has failed."""
        failures: list[KafkaError | None] = []
        with self._as_outage():
            producer = Producer(self._properties(_PRODUCING))
            for key, value, headers in messages:
                producer.produce(
                    topic,
                    value,
                    key,
                    headers=headers,
                    on_delivery=lambda error, _: failures.append(error),
                )
            producer.flush()
        for failure in filter(None, failures):
            raise self._outage(failure)

    def groups_reading(self, topic: str) -> dict[str, dict[int, int]]:
        """The other consumer groups, with the next offset of each partition that they have read."""
        with self._as_outage():
            if not sees_all_groups(self._admin, _TIMEOUT):
                cause = "It does not show all its consumer groups."
                raise Outage(self._place, cause, "Grant Describe on the cluster.")
            groups = group_offsets(self._admin, topic, _TIMEOUT)
        return {name: offsets for name, offsets in groups.items() if name != self._group}

    def delete_records(self, extent: TopicExtent, before: Mapping[int, int]) -> None:
        ends = {p: min(offset, extent.ends[p]) for p, offset in before.items()}
        cuts = [TopicPartition(extent.topic, p, n) for p, n in ends.items() if n > extent.starts[p]]
        try:
            answers = (
                self._admin.delete_records(cuts, request_timeout=_STALL_TIMEOUT) if cuts else {}
            )
            for answer in answers.values():
                answer.result()
        except KafkaException as error:
            remedy = "Grant Delete on the topic. A compacted topic does not allow it."
            raise Outage(self._place, f"It refuses ({error.args[0].name()}).", remedy) from None

    def delete_topics(self, topics: list[str]) -> None:
        with self._as_outage():
            for deletion in self._admin.delete_topics(topics).values():
                deletion.result()

    def close(self) -> None:
        while not self._idle_consumers.empty():
            self._idle_consumers.get().close()

    def _fill(
        self, consumer: Consumer, extent: TopicExtent, behind: Mapping[int, int], share: int
    ) -> dict[int, PartitionRead]:
        reads = {p: PartitionRead(extent, p, offset, share) for p, offset in behind.items()}
        reading, deadline = dict(reads), time.monotonic() + _STALL_TIMEOUT
        while reading:
            # It waits for as many as it is asked for.
            wanted = min(_MESSAGES_AT_ONCE, sum(read.ahead for read in reading.values()))
            if messages := consumer.consume(wanted, _POLL_TIMEOUT):
                deadline = time.monotonic() + _STALL_TIMEOUT
            elif time.monotonic() > deadline:
                raise self._outage(KafkaError(KafkaError._TIMED_OUT))
            for partition, run in groupby(messages, Message.partition):
                if partition in reading:
                    reading[partition].take(list(run))
                    if reading[partition].is_over:
                        consumer.incremental_unassign([TopicPartition(extent.topic, partition)])
                        del reading[partition]
                else:
                    require_no_failure(run)
        return reads

    def _offsets(self, partitions: list[tuple[str, int]], spec: OffsetSpec) -> dict[Any, Any]:
        """A new topic, or one whose leader is moving, has no leader to answer for a moment."""
        is_leaderless = retry_if_result(lambda answers: any(map(_lacks_leader, answers.values())))
        return retrying(_WAITS_FOR_LEADER, is_leaderless)(self._ask_offsets, partitions, spec)

    def _ask_offsets(self, partitions: list[tuple[str, int]], spec: OffsetSpec) -> dict[Any, Any]:
        if not partitions:
            return {}
        answers = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=_TIMEOUT,
        )
        return {(asked.topic, asked.partition): answer for asked, answer in answers.items()}

    @contextmanager
    def _consumer(self) -> Iterator[Consumer]:
        with self._as_outage():
            try:
                consumer = self._idle_consumers.get_nowait()
            except Empty:
                consumer = Consumer(self._consumer_properties())
            try:
                yield consumer
            except BaseException:
                consumer.close()
                raise
        self._idle_consumers.put(consumer)

    def _consumer_properties(self) -> dict[str, Any]:
        tuning = {
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
            "queued.max.messages.kbytes": 16_000,
        }
        # These hold whatever the user's options say: each guards against silent loss.
        return self._properties(tuning) | {
            "group.id": self._group,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
        }

    def _properties(self, defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return {
            "client.id": "coexist",
            **(defaults or {}),
            **self._login,
            **self._settings.options,
            "bootstrap.servers": self._settings.bootstrap_servers,
            "logger": _CLIENT_LOG,
            "error_cb": self._remember,
        }

    def _remember(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._complaint = error.str()

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._outage(error.args[0]) from None

    def _outage(self, error: KafkaError) -> Outage:
        with suppress(Outage):
            self._client.poll(0)
        unanswered = error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
        detail = (unanswered and self._complaint) or error.str()
        remedy = "Check that it runs, and its address, certificates and credentials in resources/."
        return Outage(self._place, f"It cannot be read ({detail}).", remedy)


def _lacks_leader(answer: Future[Any]) -> bool:
    error = answer.exception()
    return isinstance(error, KafkaException) and error.args[0].code() in _NO_LEADER
