"""Kafka records, and the offsets a topic spans."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile

FILE_PARTITION = -1
"""Marks an event from a plain file. Its topic is the file's name and its offset the line."""


# Frozen, it would take three times as long to make.
@dataclass(slots=True)
class Record:
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp_ms: int = 0
    topic_id: str = ""

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"")

    @property
    def identity(self) -> tuple[str, str, int, int]:
        return self.topic, self.topic_id, self.partition, self.offset

    @property
    def address(self) -> str:
        if self.partition == FILE_PARTITION:
            return f"{self.topic}, line {self.offset}"
        return f"{self.topic}, partition {self.partition}, offset {self.offset}"

    def __repr__(self) -> str:
        return f"<Record {self.address}>"


@dataclass(frozen=True)
class TopicExtent:
    topic: str
    topic_id: str
    starts: Mapping[int, int]
    ends: Mapping[int, int]

    def lag(self, offsets: Mapping[int, int]) -> int:
        return sum(
            max(0, end - offsets.get(partition, self.starts[partition]))
            for partition, end in self.ends.items()
        )


def cut_evenly(read: Mapping[int, list[Record]], unfinished: Iterable[int]) -> list[Record]:
    """Cut all partitions at one time, so that none runs ahead of those with more to read.

    A key that moves between partitions then keeps its order from one batch to the next.
    """
    reached = [max(r.timestamp_ms for r in read[p]) for p in unfinished if read[p]]
    last_ms = min(reached, default=math.inf)
    kept = (takewhile(lambda r: r.timestamp_ms <= last_ms, records) for records in read.values())
    return list(chain.from_iterable(kept))
