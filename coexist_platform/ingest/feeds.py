"""Where a table's records come from: its Kafka topic, or a file."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import Outage, StopReason, TableStopped, accept_command
from coexist_platform.core.records import FILE_PARTITION, Record, TopicExtent, cut_evenly
from coexist_platform.ingest.batch import Override
from coexist_platform.ingest.spool import Spool
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.kafka.cluster import Cluster


@dataclass(frozen=True)
class Fetched:
    start: Stream
    records: Sequence[Record]
    ends: Mapping[int, int] = field(default_factory=dict)
    """Offsets to move on to once every record is applied."""
    backlog: int = 0
    """How many records lay ahead, these included."""

    def passed(self, checkpoint: Checkpoint, source: str, records: Sequence[Record]) -> Checkpoint:
        """The checkpoint, moved past those of the records that were applied."""
        stream = checkpoint.stream(source).after(records)
        stream = stream.but(offsets=stream.offsets | dict(self.ends))
        # Offsets that hold no record, such as a transaction's marker, are part of the backlog.
        moved = sum(stream.offsets.values()) - sum(self.start.offsets.values())
        is_caught_up = max(len(records), moved) >= self.backlog
        at = {source: int(time.time() * 1000) if is_caught_up else None}
        return checkpoint.with_stream(source, stream).but(caught_up=checkpoint.caught_up | at)


class Feed(Protocol):
    can_grow: bool

    def read(self, stream: Stream, max_bytes: int, override: Override) -> Fetched | None:
        """The records after the stream's position, or None at the end."""

    def committed(self, stream: Stream) -> None: ...


class KafkaFeed:
    can_grow = True

    def __init__(self, spec: TableSpec, sources: Sources) -> None:
        self._spec = spec
        self._sources = sources

    @property
    def _cluster(self) -> Cluster:
        return self._sources.cluster(self._spec.source_name)

    def read(self, stream: Stream, max_bytes: int, override: Override) -> Fetched | None:
        extent = self._cluster.extent(self._spec.source.topic)
        if extent is None:
            if stream.topic_id:
                cause = "The topic does not exist, though this table has been reading one."
                remedy = f"Check `topic` in {self._spec.file}, and the source's connector."
                raise Outage(self._spec.source.topic, cause, remedy)
            return None
        if not stream.follows(extent):
            cause = "This is not the topic the table has read: it was replaced, or cut short."
            self._pass(StopReason.NEW_TOPIC, cause, override)
            return Fetched(stream.moved_to(extent, extent.starts), [])
        offsets = {partition: stream.offsets.get(partition, 0) for partition in extent.ends}
        if lost := sum(max(0, extent.starts[p] - offset) for p, offset in offsets.items()):
            cause = f"Kafka has dropped up to {lost:,} records that the table never read."
            self._pass(StopReason.LOST_OFFSETS, cause, override)
            kept = {p: max(offset, extent.starts[p]) for p, offset in offsets.items()}
            return Fetched(stream.moved_to(extent, kept).but(marks=stream.marks), [])
        return self._fetch(stream, extent, offsets, max_bytes)

    def committed(self, stream: Stream) -> None:
        self._cluster.publish_offsets(stream.topic, stream.offsets)

    def _fetch(
        self, stream: Stream, extent: TopicExtent, offsets: dict[int, int], max_bytes: int
    ) -> Fetched | None:
        records, ends = self._cluster.read(extent, offsets, max_bytes)
        if not records and not ends:
            return None
        start = stream.but(topic=extent.topic, topic_id=extent.topic_id)
        return Fetched(start, records, ends, extent.lag(offsets))

    def _pass(self, reason: StopReason, cause: str, override: Override) -> None:
        if not override.passes(reason):
            table = self._spec.name
            remedy = (
                f"Run `coexist resnapshot {table}` to have the source send the table again, "
                f"or {accept_command(table)} to go on with what Kafka holds."
            )
            raise TableStopped(reason, self._spec.source.topic, cause, remedy)


class FileFeed:
    """The records that an event file has for some topics. None stands for those that name none."""

    can_grow = False

    def __init__(self, spool: Spool, topics: Collection[str | None]) -> None:
        self._partitions = spool.partitions(topics)
        self._topic = next(
            (p.topic for n, p in self._partitions.items() if n != FILE_PARTITION), None
        )

    def read(self, stream: Stream, max_bytes: int, override: Override) -> Fetched | None:
        stream = stream.in_topic(self._topic) if self._topic else stream
        read, left = {}, {}
        for number, partition in self._partitions.items():
            offset = stream.offsets.get(number, 0)
            if number == FILE_PARTITION:
                offset = stream.files.get(partition.topic_id, 0)
            read[number] = partition.read(offset, max_bytes // len(self._partitions))
            left[number] = partition.count_from(offset)
        unfinished, backlog = [n for n in read if len(read[n]) < left[n]], sum(left.values())
        return Fetched(stream, cut_evenly(read, unfinished), backlog=backlog) if backlog else None

    def committed(self, stream: Stream) -> None:
        """A file has nobody to tell."""
