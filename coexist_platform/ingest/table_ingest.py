"""Moves one table forward, one commit at a time."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Moment, Stream
from coexist_platform.core.errors import (
    CoexistError,
    Reapproved,
    StopReason,
    TableStopped,
    accept_command,
)
from coexist_platform.core.records import FILE_PARTITION
from coexist_platform.ingest.batch import Barrier, Override, TruncateBarrier, Waiting
from coexist_platform.ingest.columnar.lane import Batch, Lane
from coexist_platform.ingest.feeds import Feed, Fetched, KafkaFeed
from coexist_platform.ingest.history import is_of
from coexist_platform.ingest.limits import count_bad_records, count_deletes
from coexist_platform.ingest.multisource.owners import before_barrier, with_handovers
from coexist_platform.ingest.pipeline import Prepared, prepare
from coexist_platform.ingest.progress import Progress, progress_of
from coexist_platform.ingest.redelivery import RedeliveryFilter
from coexist_platform.ingest.removal import apply_truncate
from coexist_platform.ingest.schema.evolution import (
    layout_stop,
    require_layout,
    require_types,
    require_usable_buckets,
)
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_files import remember_settings
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.events import Event, Op, in_source_order
from coexist_platform.sources.debezium.schema_file import SchemaFile
from coexist_platform.table.exclusions import apply_exclusions
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.stored import Write
from coexist_platform.table.views.publishing import lacks_a_view, publish_views


class TableIngest:
    def __init__(
        self,
        ctx: Context,
        spec: TableSpec,
        feed: Feed | None = None,
        schemas: SchemaFile | None = None,
    ) -> None:
        """From the table's topic, unless another feed is given."""
        remember_settings(ctx.project, spec)
        self.project, self.spec = ctx.project, spec
        self._source_stream = SourceStream.of(ctx, spec)
        self.store = self._source_stream.store
        self._ledger, self._sources = ctx.ledger, ctx.sources
        self._feed = feed or KafkaFeed(spec, ctx.sources)
        self._decoder = ctx.sources.decoder(spec, schemas)
        batch_size = ctx.project.settings.ingest.batch_size
        self._lane = Lane(self._source_stream, self._feed, self._decoder, batch_size)
        self._schemas = str(schemas.path) if schemas else None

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
        seen = (stored := self._fit_to_go_on()).stream(source)
        if (batch := self._lane.read(self._with_topic(stored), override)) is None:
            self.store.table.require_intact()
            return None
        events = None if batch.envelopes else self._decoded(batch)
        with self.store.locked() as writer:
            checkpoint = require_layout(self.spec, writer, self.store.checkpoint())
            require_usable_buckets(self.spec, self.store)
            self._source_stream.require_current()
            # Reading took no lock, so another writer or a person may have got there first.
            if (
                checkpoint.stream(source) != seen
                or self._ledger.conditions.of(self.spec.stream_name).paused
            ):
                return Progress(self.spec.name, checkpoint)
            if (progress := self._lane.commit(writer, batch)) is None:
                if batch.is_enlarged:
                    return Progress(self.spec.name, checkpoint)
                events = self._decoded(batch) if events is None else events
                progress = self._apply(writer, batch.fetched, events, override)
                left = max(0, batch.fetched.backlog - progress.counts["records"])
                progress = replace(progress, backlog=left)
            if commit := self.store.table.last_commit():
                writer.match_indexes(self.spec, commit.checkpoint)
            if lacks_a_view(self.store.table, self.spec):
                with suppress(CoexistError):  # The `views` check tells of it. Ingest goes on.
                    publish_views(self.store.table, self.spec)
        if commit and progress.counts["commits"]:
            progress.counts["bytes_written"] = commit.bytes_written
            self._feed.committed(commit.checkpoint.stream(source))
        return progress

    def _fit_to_go_on(self) -> Checkpoint:
        """Does what is due whether or not there is anything to read."""
        self._source_stream.require_current()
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

    def _with_topic(self, checkpoint: Checkpoint) -> Stream:
        """Format 1 did not note whose offsets a file of records had. The journal tells."""
        stream = checkpoint.stream(self.spec.source_name)
        if stream.topic or not stream.offsets:
            return stream
        where = (pc.field("partition") != FILE_PARTITION) & is_of(self.spec)
        topics = self.store.journal.entries(checkpoint, where)["topic"]
        return stream.but(topic=topics[-1].as_py()) if len(topics) else stream

    def _decoded(self, batch: Batch) -> list[Event]:
        return in_source_order(map(self._decoder.decode, batch.fetched.records))

    def _apply(
        self, writer: HudiWriter, fetched: Fetched, events: Sequence[Event], override: Override
    ) -> Progress:
        was_used, source = override.used, self.spec.source_name
        while True:
            override.used = was_used
            checkpoint, handover = with_handovers(self.spec, self.store.checkpoint(), self._ledger)
            # A jump to another topic, or past lost records, has no events to hold back.
            if handover and (events or fetched.ends):
                place, stream = handover.barrier[self.spec.name].get(source), fetched.start
                if place is None or place.is_reached_by(stream):
                    what_for = f"the other sources to reach the handover of {handover.process}"
                    return Progress(self.spec.name, checkpoint, waits_for=what_for)
                events, fetched = before_barrier(events, fetched, place)
            checkpoint = checkpoint.with_stream(source, fetched.start)
            try:
                return self._commit(writer, checkpoint, fetched, events, override)
            except Barrier as barrier:
                if barrier.index:
                    events, fetched = events[: barrier.index], replace(fetched, ends={})
                elif isinstance(barrier, TruncateBarrier):
                    return self._truncate(writer, events[0], fetched, override)
                elif barrier.stop:
                    raise barrier.stop from None
                else:
                    awaited = barrier.what_for if isinstance(barrier, Waiting) else None
                    return Progress(self.spec.name, self.store.checkpoint(), waits_for=awaited)

    def _commit(
        self,
        writer: HudiWriter,
        checkpoint: Checkpoint,
        fetched: Fetched,
        events: Sequence[Event],
        override: Override,
    ) -> Progress:
        spec, store, start = self.spec, self.store, fetched.start
        plan = self._source_stream.plan(checkpoint, events)
        checkpoint = require_types(spec, store, writer, checkpoint, plan.columns)
        screen = RedeliveryFilter(spec, checkpoint, store.journal, override)
        letters, leftovers = self._open_letters(events)
        prepared = prepare(self._source_stream, checkpoint, plan, events, screen, letters, override)

        stream = prepared.write.checkpoint.stream(spec.source_name)
        has_missed = prepared.faulty or override.used or any(e.op is Op.TRUNCATE for e in events)
        stream = stream.but(
            marks=screen.marks,
            truncate=screen.truncate,
            is_whole=stream.is_whole and not has_missed,
            deletes=count_deletes(spec, start.deletes, prepared.entries, override),
            bad_records=count_bad_records(spec, start, prepared.faulty, override),
        )
        advanced = prepared.write.checkpoint.with_stream(spec.source_name, stream)
        advanced = fetched.passed(advanced, spec.source_name, [event.record for event in events])
        write = replace(prepared.write, checkpoint=advanced)
        self._dead_letter(prepared, checkpoint, leftovers)
        notices = self._ledger.notices.add(spec.name, plan.notices)
        with self._source_stream.suppression.recording(prepared.suppressed):
            failpoint("ingest.ledger_written")
            store.commit(writer, write)
        counts = Counter(records=len(events), set_aside=len(prepared.faulty))
        counts.update(prepared.disputes)
        return progress_of(spec.name, write, counts, notices)

    def _open_letters(self, events: Sequence[Event]) -> tuple[list[DeadLetter], list[DeadLetter]]:
        """Earlier dead letters, and those that a failed try at these same records left."""
        letters = self._ledger.dead_letters.open_from(self.spec, values=False)
        here = {event.record.identity for event in events} if letters else set()
        leftovers = [letter for letter in letters if letter.record.identity in here]
        return [letter for letter in letters if letter.record.identity not in here], leftovers

    def _dead_letter(
        self, prepared: Prepared, checkpoint: Checkpoint, leftovers: Sequence[DeadLetter]
    ) -> None:
        name, facts = self.spec.name, (checkpoint.sequence, self._schemas, self.spec.source_name)
        letters = [
            DeadLetter(
                name, self._decoder.without_excluded(c.event), c.fault or "", c.identity, *facts
            )
            for c in prepared.faulty
        ]
        self._ledger.dead_letters.add(letters)
        still_bad = {letter.record.identity for letter in letters}
        if cured := [old.id for old in leftovers if old.record.identity not in still_bad]:
            self._ledger.dead_letters.close(cured, "replayed")

    def _truncate(
        self, writer: HudiWriter, event: Event, fetched: Fetched, override: Override
    ) -> Progress:
        spec, before = self.spec, self.store.checkpoint()
        later_ms = (event.origin.time_ms or math.inf) + 1
        if self.store.journal.horizon().newest_ms(spec.source_name) >= later_ms:
            if not override.passes(StopReason.EXPIRED_JOURNAL):
                raise TableStopped(
                    StopReason.EXPIRED_JOURNAL,
                    event.record.address,
                    "The source table was truncated, and the journal no longer shows which rows "
                    "came after that.",
                    f"Run `coexist resnapshot {spec.name}`.",
                )
        elif spec.on_truncate == "stop" and not override.passes(StopReason.TRUNCATE):
            raise TableStopped(
                StopReason.TRUNCATE,
                event.record.address,
                "The source table was truncated.",
                f"To empty the register's table too, run {accept_command(spec.name)}. To decide "
                f"for good, put `on_truncate: apply` or `on_truncate: ignore` in {spec.file}.",
            )
        emptied = apply_truncate(self.store, writer, before, event, spec.source_name)
        moment = Moment(event.origin.position, event.origin.time_ms or 0)
        stream = fetched.start.after([event.record]).but(truncate=moment)
        checkpoint = emptied.with_stream(spec.source_name, stream)
        self.store.commit(writer, Write.progress_only(checkpoint))
        counts = Counter(records=1, commits=1, deleted=before.rows - checkpoint.rows)
        return Progress(spec.name, checkpoint, counts)
