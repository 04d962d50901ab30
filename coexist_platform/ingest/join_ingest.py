"""Ingests a joined source, whose changes come from its inputs' journals."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.records import TopicExtent
from coexist_platform.ingest.batch import EndBatch, EndBeforeReturn, Override, Waiting
from coexist_platform.ingest.commit import Ready, commit, commit_first_load
from coexist_platform.ingest.decode import numbered
from coexist_platform.ingest.feeds import Fetched
from coexist_platform.ingest.multisource.owners import with_handovers
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.reader import Batch
from coexist_platform.ingest.schema.dropped import clear_returned_columns
from coexist_platform.ingest.schema.evolution import require_types
from coexist_platform.ingest.stream_ingest import StreamIngest
from coexist_platform.ingest.sweep import sweep
from coexist_platform.joins.changes import difference, every_row
from coexist_platform.joins.cut import NotYet, latest_cut, next_cut
from coexist_platform.joins.erasability import (
    blanked_by,
    excluded_in_inputs,
    may_change_picks,
    out_of_reach,
)
from coexist_platform.joins.inputs import Indexes, Stretch
from coexist_platform.joins.plan import JoinPlan
from coexist_platform.joins.sent import Sender
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch
from coexist_platform.table.exclusions import clear_columns
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.join_extent import join_extent
from coexist_platform.table.stored import StoredTable, Write

MOST_PENDING = 5_000_000
"""With more changes than this waiting, it is quicker to join every row anew."""


@dataclass(frozen=True)
class _Joined:
    plan: JoinPlan
    extent: TopicExtent
    cut: Sequence[int]
    changes: ChangeBatch | None
    """None if every row is to be joined anew."""


class JoinIngest(StreamIngest[_Joined]):
    """A batch is committed whole or not at all, since only its end is a place in the inputs."""

    def __init__(self, ctx: Context, spec: TableSpec) -> None:
        super().__init__(ctx, spec)
        self._ctx, self._inputs = ctx, {store.name: store for store in ctx.inputs(spec)}
        self._indexes: dict[str, Indexes] = defaultdict(Indexes)

    def _read(self, stored: Checkpoint, override: Override) -> _Joined | Progress | None:
        stream, stores = stored.stream(self.spec.source_name), list(self._inputs.values())
        checkpoints = {name: store.checkpoint() for name, store in self._inputs.items()}
        if (extent := join_extent(self.spec, list(checkpoints.values()))) is None:
            return None
        starts, ends = [stream.offsets.get(n, 0) for n in extent.ends], list(extent.ends.values())
        is_anew = not self._can_go_on(stream, extent)
        if starts == ends and not is_anew:
            return None
        for store in stores:
            store.require_erasures_applied()
        plan = JoinPlan(self.spec, checkpoints)
        try:
            cut = ends if is_anew else next_cut(self._ctx, stores, starts, ends)
            if is_anew or any(map(self._has_changed_picks, stores, starts, cut)):
                self._indexes.clear()
                return _Joined(plan, extent, latest_cut(self._ctx, stores, ends), None)
        except NotYet as wait:
            return Progress(self.spec.name, stored, waits_for=wait.what_for)
        stretches = {
            store.name: Stretch(
                store, plan.columns_of(store.name), start, end, self._indexes[store.name]
            )
            for store, start, end in zip(stores, starts, cut, strict=True)
        }
        changed = difference(plan, stretches)
        if (
            not self.spec.has_several_sources
        ):  # With several, a row keeps others' values as it moves.
            changed = changed.with_moves_split(
                [c for c in plan.columns if self.spec.source.stored_as(c.name) in self.spec.key]
            )
        changes = Sender(plan, extent.topic).changes(changed)
        return _Joined(plan, extent, cut, changes)

    def _can_go_on(self, stream: Stream, extent: TopicExtent) -> bool:
        """Not after a change to the definition, or if a journal lacks what was last read of it."""
        if stream.topic_id != extent.topic_id or not stream.follows(extent):
            return False
        return extent.lag(stream.offsets) <= MOST_PENDING and all(
            (at := stream.offsets[number]) >= store.journal.horizon().sequence
            and (not at or store.journal.written_ms(at) == stream.inputs_written_ms.get(number))
            for number, store in enumerate(self._inputs.values())
        )

    def _has_changed_picks(self, store: StoredTable, after: int, through: int) -> bool:
        erased = store.journal.between(after, through, ["sequence", "erased"], pc.field("erased"))
        return may_change_picks(self.spec, store.spec) and any(erased)

    def _apply(self, writer: HudiWriter, batch: _Joined, override: Override) -> Progress:
        spec = self.spec
        checkpoint, handover = with_handovers(spec, self.store.checkpoint(), self._ledger)
        if handover:
            what_for = f"the other sources to reach the handover of {handover.process}"
            return Progress(spec.name, checkpoint, waits_for=what_for)
        try:
            if batch.changes is None:
                return self._join_anew(writer, self._cleared(writer, checkpoint), batch, override)
            ready = self._prepared(writer, checkpoint, batch.changes, override)
        except Waiting as wait:
            return Progress(spec.name, self.store.checkpoint(), waits_for=wait.what_for)
        except EndBatch as end:
            cause, remedy = "Its batch could not be committed whole.", "Try again."
            raise end.stop or CoexistError(self.store.place, cause, remedy) from None
        write = replace(ready.write, checkpoint=self._reached(ready.write.checkpoint, batch))
        backlog = batch.extent.lag(dict(enumerate(batch.cut)))
        return commit(self._stream, writer, replace(ready, write=write, backlog=backlog))

    def _cleared(self, writer: HudiWriter, checkpoint: Checkpoint) -> Checkpoint:
        """Without the old values that an input has excluded, or that no erasure could now find."""
        spec, source = self.spec, self.spec.source_name
        inputs = {name: store.checkpoint() for name, store in self._inputs.items()}
        stream, excluded = checkpoint.stream(source), excluded_in_inputs(spec, inputs)
        names = {*out_of_reach(spec, checkpoint), *excluded} - {
            *stream.excluded_in_inputs,
            *spec.key,
        }
        names -= {
            n for name, one in checkpoint.streams.items() if name != source for n in one.columns
        }
        stream = stream.at_end_of(None).but(
            blanked_by=blanked_by(spec), excluded_in_inputs=excluded
        )
        cleared = checkpoint.with_stream(source, stream.but(excluded=spec.source.exclude))
        if any(map(checkpoint.column, names)):
            clear_columns(self.store, writer, names, cleared)
            return self.store.checkpoint()
        return cleared

    def _join_anew(
        self, writer: HudiWriter, start: Checkpoint, batch: _Joined, override: Override
    ) -> Progress:
        """The stream has no place in its inputs until the last commit, so a kill repeats this."""
        spec, store = self.spec, self.store
        sender = Sender(batch.plan, batch.extent.topic)
        times = (one.checkpoint().source_time_ms or 0 for one in self._inputs.values())
        time_ms, total = max(times) or None, Progress(spec.name, start)

        def batches() -> Iterator[Ready]:
            checkpoint = start
            for rows in every_row(
                batch.plan, self._inputs, dict(zip(self._inputs, batch.cut, strict=True))
            ):
                ready = self._prepared(writer, checkpoint, sender.snapshot(rows, time_ms), override)
                yield ready
                checkpoint = (
                    store.checkpoint() if store.table.last_commit() else ready.write.checkpoint
                )

        # Under another key than the root's, each batch has to be looked for among the stored rows.
        own_key = [spec.source.stored_as(column.name) for column in batch.plan.key]
        can_load = store.table.last_commit() is None and own_key == list(spec.key)
        for ready in (rest := batches()):
            self._stream.require_current()
            if can_load and len(ready.write.rows):
                total += commit_first_load(self._stream, writer, chain([ready], rest))
            else:
                total, can_load = total + commit(self._stream, writer, ready), False
        before = store.checkpoint()
        swept = sweep(store, writer, start.sequence) if start.rows else before
        done = store.commit(writer, Write.progress_only(self._reached(swept, batch)))
        return total + Progress(
            spec.name, done, Counter(commits=1, deleted=before.rows - done.rows)
        )

    def _prepared(
        self, writer: HudiWriter, checkpoint: Checkpoint, changes: ChangeBatch, override: Override
    ) -> Ready:
        spec, changes = self.spec, numbered(changes)
        try:
            plan = self._stream.plan(checkpoint, changes)
        except EndBeforeReturn as returned:
            self.store.commit(writer, Write.progress_only(checkpoint))
            cleared = clear_returned_columns(
                self.store, writer, changes, returned.columns, override
            )
            return self._prepared(writer, cleared.checkpoint, changes, override)
        checkpoint = require_types(spec, self.store, writer, checkpoint, plan.columns)
        batch = Batch(Fetched(checkpoint.stream(spec.source_name), changes.records), changes)
        return self._pipeline.prepare(checkpoint, plan, batch, override)

    def _reached(self, checkpoint: Checkpoint, batch: _Joined) -> Checkpoint:
        source, offsets = self.spec.source_name, dict(enumerate(batch.cut))
        journals = (store.journal for store in self._inputs.values())
        written = {
            n: ms for n, journal in enumerate(journals) if (ms := journal.written_ms(offsets[n]))
        }
        stream = checkpoint.stream(source).moved_to(batch.extent, offsets)
        return checkpoint.with_stream(
            source, stream.but(inputs_written_ms=written, blanked_by=blanked_by(self.spec))
        )
