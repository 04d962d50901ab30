"""Reads, locks and commits for one source of one table, a batch at a time."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Generic, TypeVar

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import CoexistError, Reapproved
from coexist_platform.ingest.batch import (
    Override,
)
from coexist_platform.ingest.pipeline import Pipeline
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.repeated_snapshots import count_rows_left_out
from coexist_platform.ingest.schema.evolution import (
    require_layout,
    require_usable_buckets,
)
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.project.table_files import remember_settings
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.schema_file import SchemaFile
from coexist_platform.table.exclusions import apply_exclusions
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.stored import layout_stop
from coexist_platform.table.views.publishing import lacks_a_view, publish_views
from coexist_platform.table.views.registration import register_if_possible

Read = TypeVar("Read")


class StreamIngest(ABC, Generic[Read]):
    def __init__(self, ctx: Context, spec: TableSpec, schemas: SchemaFile | None = None) -> None:
        remember_settings(ctx.project, spec)
        self.project, self.spec = ctx.project, spec
        self._stream = SourceStream.of(ctx, spec)
        self.store = self._stream.store
        self._ledger, self._sources = ctx.ledger, ctx.sources
        decoder = ctx.sources.decoder(spec, schemas)
        self._pipeline = Pipeline(self._stream, decoder, str(schemas.path) if schemas else None)

    @abstractmethod
    def _read(self, stored: Checkpoint, override: Override) -> Read | Progress | None:
        """Takes no lock. Progress says that it has to wait."""

    @abstractmethod
    def _apply(self, writer: HudiWriter, batch: Read, override: Override) -> Progress: ...

    def _committed(self, stream: Stream) -> None:
        """Called after the table's lock is released."""

    def step(self) -> Progress | None:
        """Commit one batch; None when there is nothing to read. A failure is also recorded.

        Progress with no commit in it means the batch must be read again shortly.
        """
        try:
            override = Override(self._ledger.conditions.of(self.spec.stream_name).accepted)
            progress = self._step(override)
        except Reapproved:
            raise
        except Exception as error:
            self._ledger.conditions.record_failure(self.spec, error)
            raise
        if progress is None or progress.counts["commits"]:
            # An acceptance that turned out not to be needed must not wait for the next stop.
            is_spent = override.used or progress is None
            self._ledger.conditions.record_success(self.spec.stream_name, acceptance_used=is_spent)
        return progress

    def _step(self, override: Override) -> Progress | None:
        source = self.spec.source_name
        seen = (stored := self._run_due_repairs()).stream(source)
        if (batch := self._read(stored, override)) is None:
            self.store.table.require_intact()
            if seen.has_rows_to_count:
                count_rows_left_out(self.store)
            return None
        if isinstance(batch, Progress):
            return batch
        with self.store.locked() as writer:
            checkpoint = require_layout(self.spec, writer, self.store.checkpoint())
            require_usable_buckets(self.spec, self.store)
            self._stream.require_current()
            # Reading took no lock, so another writer or a person may have got there first.
            if (
                checkpoint.stream(source) != seen
                or self._ledger.conditions.of(self.spec.stream_name).paused
            ):
                return Progress(self.spec.name, checkpoint)
            progress = self._apply(writer, batch, override)
            if last := self.store.table.last_commit():
                writer.match_indexes(self.spec, last.checkpoint)
            if is_first_view := lacks_a_view(self.store.table, self.spec):
                with suppress(CoexistError):  # The `views` check tells of it. Ingest goes on.
                    publish_views(self.store.table, self.spec)
        if is_first_view:
            register_if_possible(self.store)
        if last and progress.counts["commits"]:
            progress.counts["bytes_written"] = last.bytes_written
            self._committed(stream := last.checkpoint.stream(source))
            if stream.has_rows_to_count and last.checkpoint.caught_up.get(source):
                count_rows_left_out(self.store)
        return progress

    def _run_due_repairs(self) -> Checkpoint:
        """Runs before every read, so that a quiet table is repaired too."""
        self._stream.require_current()
        if (fallback := self.project.fallbacks.get(self.spec.name)) and not fallback.has_settings:
            raise fallback.error
        self.store.require_ownership()
        if self.store.needs_repair(stored := self.store.checkpoint()):
            with self.store.locked():
                stored = self.store.checkpoint()
        if stored.stream(self.spec.source_name).lacks_exclusions(self.spec.source.exclude):
            apply_exclusions(self.store, self._sources)
            stored = self.store.checkpoint()
        if stored.sequence and stored.layout != self.spec.layout:
            raise layout_stop(self.spec, stored.layout)
        self._ledger.dead_letters.reopen_undone(
            self.spec.name, lambda: self.store.checkpoint().sequence
        )
        return stored
