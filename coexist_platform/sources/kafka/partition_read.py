"""Gathers one partition's messages, up to its end or a size."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby, repeat
from operator import add, itemgetter
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from coexist_platform.core.records import Records, TopicExtent

_RECORD_OVERHEAD = 200


class PartitionRead:
    def __init__(self, extent: TopicExtent, partition: int, offset: int, room: int) -> None:
        self.records = Records()
        self.offset = offset
        """The next to read."""
        self.is_over = False
        self._extent = extent
        self._partition = partition
        self._room = room
        self._end = extent.ends[partition]

    @property
    def ahead(self) -> int:
        return self._end - self.offset

    def take(self, messages: Sequence[Message]) -> None:
        """What comes after the end, or does not fit, is left for the next read."""
        for is_record, alike in groupby(messages, lambda message: message.error() is None):
            run = list(alike)
            if not is_record:
                require_no_failure(run)
            if self.is_over:
                continue
            if is_record:
                self._add(run)
            else:
                self.offset = self._end = run[0].offset() or 0
            self.is_over = self.ahead <= 0 or self._room <= 0

    def _add(self, messages: list[Any]) -> None:
        offsets: list[Any] = list(map(Message.offset, messages))
        keys = list(map(Message.key, messages))
        key_sizes = [len(key or b"") + _RECORD_OVERHEAD for key in keys]
        sizes = list(accumulate(map(add, key_sizes, map(len, messages))))
        last = min(bisect_left(sizes, self._room), bisect_left(offsets, self._end - 1))
        count = min(last + 1, len(messages))
        del messages[count:]
        columns: dict[str, Iterable[Any]] = {
            "topic": repeat(self._extent.topic, count),
            "topic_id": repeat(self._extent.topic_id, count),
            "partition": repeat(self._partition, count),
            "offset": offsets[:count],
            "key": keys[:count],
            "value": map(Message.value, messages),
            "headers": [headers or () for headers in map(Message.headers, messages)],
            "timestamp_ms": map(itemgetter(1), map(Message.timestamp, messages)),
        }
        self.records.extend(Records(columns))
        self.offset, self._room = offsets[count - 1] + 1, self._room - sizes[count - 1]


def require_no_failure(messages: Iterable[Message]) -> None:
    """A partition's end comes as an error too."""
    for error in map(Message.error, messages):
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
