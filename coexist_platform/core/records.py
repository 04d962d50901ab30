"""Kafka records, and the offsets a topic spans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import takewhile
from operator import attrgetter
from typing import Any, overload

FILE_PARTITION = -1
"""Marks an event from a plain file. Its topic is the file's name and its offset the line."""


@dataclass(frozen=True, slots=True)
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


class Records(Sequence[Record]):
    """A list for each of a record's fields. A `Record` is made only when one is asked for."""

    def __init__(self, columns: Mapping[str, Iterable[Any]] | None = None) -> None:
        self.columns = {name: list(columns[name]) if columns else [] for name in _FIELDS}

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Records":
        if isinstance(records, Records):
            return records
        listed = list(records)
        return cls({name: map(attrgetter(name), listed) for name in _FIELDS})

    def take(self, numbers: Sequence[int]) -> "Records":
        return Records({n: map(c.__getitem__, numbers) for n, c in self.columns.items()})

    def extend(self, more: "Records") -> None:
        for name, column in self.columns.items():
            column += more.columns[name]

    def __len__(self) -> int:
        return len(self.columns["offset"])

    def __iter__(self) -> Iterator[Record]:
        return map(Record, *self.columns.values())

    @overload
    def __getitem__(self, at: int) -> Record: ...
    @overload
    def __getitem__(self, at: slice) -> "Records": ...
    def __getitem__(self, at: int | slice) -> "Record | Records":
        parts: dict[str, Any] = {name: column[at] for name, column in self.columns.items()}
        return Records(parts) if isinstance(at, slice) else Record(**parts)


_FIELDS = [field.name for field in fields(Record)]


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


def cut_evenly(read: Mapping[int, Records], unfinished: Iterable[int]) -> Records:
    """Cut all partitions at one time, so that none runs ahead of those with more to read.

    A key that moves between partitions then keeps its order from one batch to the next.
    """
    reached = (max(read[p].columns["timestamp_ms"]) for p in unfinished if read[p])
    last_ms, kept = min(reached, default=None), Records()
    for records in read.values():
        times = records.columns["timestamp_ms"]
        count = len(times if last_ms is None else list(takewhile(last_ms.__ge__, times)))
        kept.extend(records if count == len(times) else records[:count])
    return kept
