"""A topic in the real Kafka, and the orders that are sent to it."""

import io
import json
import time
from functools import partial
from itertools import cycle

import fastavro
import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.three_numbers.avro import number
from benchmarks.three_numbers.orders import KEY_SCHEMA, VALUE_SCHEMA, Messages, Orders, digest
from coexist_platform.embedded.streaming import resolve_source
from coexist_platform.io.http import request
from coexist_platform.running.access import access_to
from tests.support.connect_json import json_encoder

PARTITIONS = 2
RATE = 200
"""Changes a second, over all busy tables together."""
_TICK = 0.05
# Live messages are encoded beforehand, and get their real time as they are sent.
_STAND_IN_MS = 1_999_999_999_999


class Broker:
    def __init__(self, project):
        self.settings = settings = resolve_source(project, "erp")
        self.access = {
            "kafka": settings.kafka.model_dump(exclude_defaults=True),
            "registry": access_to(project)["registry"],
        }
        """As a project's resources/ would give it."""
        properties = {"bootstrap.servers": settings.kafka.bootstrap_servers, "log_level": 0}
        properties |= settings.kafka.options
        self.admin = AdminClient(properties)
        self.producer = Producer(properties | {"enable.idempotence": True})
        self.schema_ids = [
            self._register(*named) for named in enumerate((KEY_SCHEMA, VALUE_SCHEMA))
        ]

    def _register(self, subject, schema):
        path = f"/subjects/orders-{subject}/versions"
        answer = request(self.settings.registry, "The registry", path, "POST", {"schema": schema})
        return answer.raise_for_status().json()["id"]


class Source:
    def __init__(self, broker, topic, rows, pattern="uniform", *, has_before_images=True):
        self.broker, self.topic, self.pattern = broker, topic, pattern
        self.orders = Orders(rows, broker.schema_ids, has_before_images=has_before_images)
        self.ends = [0] * PARTITIONS
        self.live = []
        """Each live change's partition, offset and time."""
        broker.admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
        for messages in self.orders.snapshot():
            self.send(messages)
        broker.producer.flush()

    def change(self, count):
        for first in range(0, count, 100_000):
            now_ms = int(time.time() * 1000)
            self.send(self.orders.changes(min(100_000, count - first), now_ms, self.pattern))
        self.broker.producer.flush()

    def send(self, messages):
        producer, partitions = self.broker.producer, (messages.ids % PARTITIONS).tolist()
        for partition, key, value in zip(partitions, messages.keys, messages.values, strict=True):
            while True:
                try:
                    producer.produce(self.topic, value, key, partition)
                    break
                except BufferError:
                    producer.poll(0.05)
            self.ends[partition] += 1

    def one_at_a_time(self, count):
        """Each step sends a change that the source has committed just now."""
        messages = self.orders.changes(count, _STAND_IN_MS, self.pattern)
        starts = [n for n, value in enumerate(messages.values) if value]

        def steps(stand_in):
            for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
                one, now = messages[start:end], time.time()
                one.values[0] = one.values[0].replace(stand_in, number(int(now * 1000)))
                partition = int(one.ids[0]) % PARTITIONS
                self.live.append((partition, self.ends[partition], now))
                yield self.send(one)

        return steps(number(_STAND_IN_MS))

    def ages(self, commits, since):
        """`commits` has the time at which each became readable, and its offsets, in order."""
        times, ages = np.array([at for at, _ in commits]), []
        for partition in range(PARTITIONS):
            reached = [offsets.get(partition, 0) for _, offsets in commits]
            for its, offset, at in self.live:
                if its == partition and at >= since:
                    ages.append(times[np.searchsorted(reached, offset, "right")] - at)
        return ages

    def is_reached_by(self, offsets):
        return all(offsets.get(partition, 0) >= end for partition, end in enumerate(self.ends))

    def require_same_rows(self, *contenders):
        wanted = sum(map(digest, self.orders.rows()))
        for contender in contenders:
            if (sum(map(digest, contender.rows())) != wanted).any():
                raise SystemExit(f"{contender.name} does not hold the rows of {self.topic}.")

    def remove(self):
        self.broker.admin.delete_topics([self.topic])[self.topic].result()


class JsonSource(Source):
    def send(self, messages):
        parts = zip((KEY_SCHEMA, VALUE_SCHEMA), (messages.keys, messages.values), strict=True)
        super().send(
            Messages(messages.ids, *(self._as_json(json.loads(s), sent) for s, sent in parts))
        )

    @staticmethod
    def _as_json(schema, messages):
        bare = json.loads(json.dumps(schema).replace("logicalType", "unused"))
        read = partial(fastavro.schemaless_reader, writer_schema=fastavro.parse_schema(bare))
        encode = json_encoder(schema)
        return [message and encode(read(io.BytesIO(message[5:]))) for message in messages]


def play_traffic(sources, seconds, meanwhile=lambda elapsed: None):
    each = int(RATE * seconds / len(sources))
    turns = cycle([source.one_at_a_time(each) for source in sources])
    started, sent, total = time.monotonic(), 0, each * len(sources)
    while sent < total:
        time.sleep(_TICK)
        meanwhile(elapsed := time.monotonic() - started)
        while sent < min(total, elapsed * RATE):
            next(next(turns))
            sent += 1
    sources[0].broker.producer.flush()
