"""Takes one decoded batch through deduplicate and resolve, to a write that is ready to commit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import StopReason, TableStopped
from coexist_platform.core.units import count
from coexist_platform.ingest.batch import Change, EndBatch, Override
from coexist_platform.ingest.commit import Ready
from coexist_platform.ingest.decode import with_rows
from coexist_platform.ingest.deduplicate import Deduplicator
from coexist_platform.ingest.limits import count_bad_records, count_deletes
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.reader import Batch
from coexist_platform.ingest.repeated_snapshots import last_full_snapshot
from coexist_platform.ingest.resolve import resolve
from coexist_platform.ingest.routing import with_physical_tables, with_servers
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.schema.dropped import with_dropped_columns
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.debezium.decoder import Decoder


@dataclass(frozen=True)
class Pipeline:
    stream: SourceStream
    decoder: Decoder
    schemas: str | None
    """The file that has the records' Avro schemas, if the registry does not."""

    def prepare(
        self, checkpoint: Checkpoint, plan: ColumnPlan, batch: Batch, override: Override
    ) -> Ready:
        """Writes nothing. Raises `EndBatch` if a rule needs the batch to be shorter."""
        spec, source, start = self.stream.spec, self.stream.spec.source_name, batch.fetched.start
        self.stream.known_keys.start_batch()
        letters, leftovers = self._open_letters(batch.changes)
        pool = RowPool(plan)
        changes, stream = with_servers(batch.changes, checkpoint.stream(source))
        changes = with_rows(changes, pool, keyed=not spec.append_only)
        is_read = ~changes.has("fault") & ~changes.are(Op.NOTHING)
        is_read &= ~changes.whose_group(lambda group: group.is_tombstone)
        journal, stored = self.stream.store.journal, checkpoint.with_stream(source, stream)
        changes, stream = Deduplicator(spec, stored, journal, override)(changes, pool)
        stream = with_physical_tables(
            spec, stored.with_stream(source, stream), changes, plan.bindings
        )
        full_snapshot = last_full_snapshot(spec, stream, changes, checkpoint.sequence)
        stream = stream.but(columns=plan.sent_columns)
        stream = with_dropped_columns(spec, stored, stream, changes, plan, override)
        moved = checkpoint.with_stream(source, stream)
        resolved = resolve(self.stream, moved, changes, pool, letters, override)

        faulty, stream = resolved.faulty, resolved.write.checkpoint.stream(source)
        if faulty and spec.source.root:
            raise EndBatch(0, _unfit_row(spec, faulty))
        has_missed = faulty or override.used or batch.changes.are(Op.TRUNCATE).any()
        is_mid_snapshot = changes["is_mid_snapshot"][-1].as_py() if len(changes) else None
        stream = stream.but(
            is_mid_snapshot=stream.is_mid_snapshot if is_mid_snapshot is None else is_mid_snapshot,
            full_snapshot=full_snapshot,
            is_whole=stream.is_whole and not has_missed,
            deletes=count_deletes(spec, start.deletes, resolved.deletes(), override),
            bad_records=count_bad_records(spec, start, faulty, override),
        )
        advanced = batch.passed(resolved.write.checkpoint.with_stream(source, stream), source)
        self.stream.known_keys.expect_commit(advanced)
        still_bad = {change.record.identity for change in faulty}
        # Only two write-backs can answer one another.
        echoes = map(
            resolved.changes.record, resolved.echoes if len(spec.write_back_streams) > 1 else ()
        )
        return Ready(
            write=replace(resolved.write, checkpoint=advanced),
            letters=[self._dead_letter(change, checkpoint) for change in faulty],
            cured=[letter.id for letter in leftovers if letter.record.identity not in still_bad],
            notices=plan.notices,
            echoes=[(record.partition, record.offset) for record in echoes],
            suppressed=resolved.suppressed,
            counts=Counter(
                records=len(batch.changes), readable=int(is_read.sum()), set_aside=len(faulty)
            )
            + resolved.disputes,
            backlog=max(0, batch.fetched.backlog - len(batch.changes)),
        )

    def _open_letters(self, changes: ChangeBatch) -> tuple[list[DeadLetter], list[DeadLetter]]:
        """Earlier dead letters, and those that a failed try at these same records left."""
        letters = self.stream.ledger.dead_letters.open_from(self.stream.spec, values=False)
        is_alike = np.isin(changes.numbers("offset"), [one.record.offset for one in letters])
        here = {changes.record(n).identity for n in np.flatnonzero(is_alike).tolist()}
        leftovers = [letter for letter in letters if letter.record.identity in here]
        return [letter for letter in letters if letter.record.identity not in here], leftovers

    def _dead_letter(self, change: Change, checkpoint: Checkpoint) -> DeadLetter:
        spec, record = self.stream.spec, self.decoder.without_excluded(change.record)
        facts = (change.identity, checkpoint.sequence, self.schemas, spec.source_name)
        return DeadLetter(spec.name, record, change.fault or "", *facts)


def _unfit_row(spec: TableSpec, faulty: Sequence[Change]) -> TableStopped:
    """A joined row has no record to dead-letter."""
    cause = f"{count(len(faulty), 'joined row')} cannot be stored. {faulty[0].fault}"
    remedy = f"Mend the source's rows or {spec.file}, and run `coexist resume {spec.name}`."
    return TableStopped(StopReason.SCHEMA, f"Table {spec.name}", cause, remedy)
