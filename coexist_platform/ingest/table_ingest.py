"""Ingests Debezium's records, from a topic or a file."""

import time
from collections.abc import Generator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import StopReason, TableStopped
from coexist_platform.core.records import FILE_PARTITION
from coexist_platform.ingest.batch import (
    EndBatch,
    EndBeforeReturn,
    EndBeforeTruncate,
    Override,
    Waiting,
    is_in_flight,
)
from coexist_platform.ingest.commit import Ready, commit, commit_first_load
from coexist_platform.ingest.feeds import Feed, KafkaFeed
from coexist_platform.ingest.history import is_of
from coexist_platform.ingest.multisource.owners import before_barrier, with_handovers
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.reader import Batch, BatchReader
from coexist_platform.ingest.schema.dropped import clear_returned_columns
from coexist_platform.ingest.schema.evolution import (
    require_types,
)
from coexist_platform.ingest.stream_ingest import StreamIngest
from coexist_platform.ingest.truncate import apply_truncate
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.schema_file import SchemaFile
from coexist_platform.table.hudi.writer import HudiWriter

_LONGEST_LOAD = 180
"""Seconds of reading. The table is locked, and shows nothing, until its first load is committed."""


class TableIngest(StreamIngest[Batch]):
    def __init__(
        self,
        ctx: Context,
        spec: TableSpec,
        feed: Feed | None = None,
        schemas: SchemaFile | None = None,
    ) -> None:
        """From the table's topic, unless another feed is given."""
        super().__init__(ctx, spec, schemas)
        self._feed, size = (
            feed or KafkaFeed(spec, ctx.sources),
            ctx.project.settings.ingest.batch_size,
        )
        self._reader = BatchReader(self._feed, self._pipeline.decoder, size)

    def _read(self, stored: Checkpoint, override: Override) -> Batch | None:
        return self._reader.read(self._with_topic(stored), override)

    def _committed(self, stream: Stream) -> None:
        self._feed.committed(stream)

    def _with_topic(self, checkpoint: Checkpoint) -> Stream:
        """Format 1 did not note whose offsets a file of records had. The journal tells."""
        stream = checkpoint.stream(self.spec.source_name)
        if stream.topic or not stream.offsets:
            return stream
        where = (pc.field("partition") != FILE_PARTITION) & is_of(self.spec)
        topics = self.store.journal.entries(checkpoint, where)["topic"]
        return stream.but(topic=topics[-1].as_py()) if len(topics) else stream

    def _apply(self, writer: HudiWriter, batch: Batch, override: Override) -> Progress:
        """Commits as much of the batch as the rules allow."""
        spec, store, source = self.spec, self.store, self.spec.source_name
        was_used, whole = override.used, batch
        while True:
            override.used = was_used
            checkpoint, handover = with_handovers(spec, store.checkpoint(), self._ledger)
            # A jump to another topic, or past lost records, has no changes to hold back.
            if handover and (len(batch.changes) or batch.fetched.ends):
                place = handover.barrier[spec.name].get(source)
                if place is None or place.is_reached_by(batch.fetched.start):
                    what_for = f"the other sources to reach the handover of {handover.process}"
                    return Progress(spec.name, checkpoint, waits_for=what_for)
                batch = before_barrier(batch, place)
            checkpoint = checkpoint.with_stream(source, batch.fetched.start)
            try:
                plan = self._stream.plan(checkpoint, batch.changes)
                checkpoint = require_types(spec, store, writer, checkpoint, plan.columns)
                ready = self._pipeline.prepare(checkpoint, plan, batch, override)
                break
            except EndBatch as end:
                if len((earlier := batch.before(end.index)).changes):
                    batch = earlier
                elif isinstance(end, EndBeforeTruncate):
                    return apply_truncate(
                        store, writer, batch.changes, batch.fetched.start, override
                    )
                elif isinstance(end, EndBeforeReturn):
                    return clear_returned_columns(
                        store, writer, batch.changes, end.columns, override
                    )
                elif end.stop and not _may_be_explained(end.stop, batch):
                    raise end.stop from None
                else:
                    awaited = end.what_for if isinstance(end, Waiting) else None
                    return Progress(spec.name, store.checkpoint(), waits_for=awaited)
        if batch is not whole:
            return commit(self._stream, writer, ready)
        if batch.is_mid_snapshot and _only_inserts(ready) and store.table.last_commit() is None:
            with closing(self._first_load(ready)) as batches:
                return commit_first_load(self._stream, writer, batches)
        ahead = self._reader.reading_ahead(ready.write.checkpoint.stream(source))
        with ahead if ready.backlog else nullcontext():
            return commit(self._stream, writer, ready)

    def _first_load(self, ready: Ready) -> Generator[Ready, None, None]:
        """This batch, and the rest of its snapshot as far as that needs no stored row."""
        source, deadline = self.spec.source_name, time.monotonic() + _LONGEST_LOAD
        rest = self._reader.rest_of_snapshot(ready.write.checkpoint, source)
        yield ready
        with closing(rest), suppress(EndBatch):
            for fetched, changes in rest:
                checkpoint = ready.write.checkpoint
                # It was read before the batch ahead of it was resolved.
                batch = Batch(replace(fetched, start=checkpoint.stream(source)), changes)
                plan = self._stream.plan(checkpoint, changes)
                if plan.columns != checkpoint.columns or time.monotonic() > deadline:
                    return
                ready = self._pipeline.prepare(checkpoint, plan, batch, Override())
                if not _only_inserts(ready):
                    return
                yield ready


def _may_be_explained(stop: TableStopped, batch: Batch) -> bool:
    """Whether an earlier change, which shows a column's drop, may yet reach another partition."""
    is_of_columns = stop.reason in (StopReason.SCHEMA, StopReason.UNKNOWN_ROWS)
    has_others = len(batch.fetched.start.offsets) > 1
    return is_of_columns and has_others and is_in_flight(batch.changes.record(0))


def _only_inserts(ready: Ready) -> bool:
    write = ready.write
    return bool(len(write.rows) and not len(write.deleted) and write.conflicts is None)
