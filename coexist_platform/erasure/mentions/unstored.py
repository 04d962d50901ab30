"""The rows that are on their way into a table: its dead letters, and what Kafka has waiting."""

import time
from collections.abc import Iterator

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.records import TopicExtent
from coexist_platform.erasure.events import event_rows
from coexist_platform.erasure.topics import GLANCE, read_topic
from coexist_platform.ingest.decode import decoded_letters
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.project.table_spec import TableSpec


class Unstored:
    """Each method yields None for what it cannot read, or not in time."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._seconds_left = ctx, float(GLANCE)
        streams = ctx.active_streams(ctx.project.tables.values())
        self._topics = ctx.sources.look(
            [s for s in streams if s.source.topic and ctx.sources.has_kafka(s.source_name)]
        )

    def dead_letters(self, spec: TableSpec, checkpoint: Checkpoint) -> Iterator[pa.Table | None]:
        ctx = self._ctx
        for stream in spec.streams:
            letters = ctx.ledger.dead_letters.open_from(stream)
            for _, changes in decoded_letters(ctx.sources, stream, letters):
                yield from event_rows(SourceStream.of(ctx, stream), checkpoint, changes)

    def has_records(self, spec: TableSpec) -> bool:
        topics = (self._topics.get(stream.stream_name) for stream in spec.streams)
        return any(isinstance(one, TopicExtent) and one.lag(one.starts) for one in topics)

    def waiting(self, spec: TableSpec, checkpoint: Checkpoint) -> Iterator[pa.Table | None]:
        for stream in spec.streams:
            until = time.monotonic() + self._seconds_left
            try:
                yield from self._waiting(stream, checkpoint, until)
            except CoexistError:  # An erasure does not wait for Kafka or the registry.
                yield None
            self._seconds_left = until - time.monotonic()

    def _waiting(
        self, stream: TableSpec, checkpoint: Checkpoint, until: float
    ) -> Iterator[pa.Table | None]:
        if isinstance(extent := self._topics.get(stream.stream_name), CoexistError):
            raise extent
        if extent:
            reached = checkpoint.stream(stream.source_name)
            read = reached.offsets if reached.topic == extent.topic else {}
            offsets = {p: max(start, read.get(p, 0)) for p, start in extent.starts.items()}
            for changes in read_topic(self._ctx, stream, extent, offsets, until):
                source = SourceStream.of(self._ctx, stream)
                yield from [None] if changes is None else event_rows(source, checkpoint, changes)
