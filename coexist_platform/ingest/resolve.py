"""Step 3. Works out what a batch does to its table. Nothing here writes.

Any rule may raise `EndBatch`, and the batch is then resolved again without the later changes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.masks import NO_ROW, among
from coexist_platform.ingest.assemble import assemble
from coexist_platform.ingest.batch import Change, Override, each
from coexist_platform.ingest.displaced import Displaced
from coexist_platform.ingest.fold import Fold
from coexist_platform.ingest.lookup import find_earlier, find_moved, living_rows
from coexist_platform.ingest.multisource.batch import merge, refusing_reserved_keys, with_old_rows
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.schema.evolution import require_followable_moves, require_indexable
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ingest.suppression import Suppressed
from coexist_platform.ingest.unavailable import Filler
from coexist_platform.ingest.unlogged import mark_unlogged
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.stored import Write


@dataclass(frozen=True)
class Resolved:
    write: Write
    changes: ChangeBatch
    entries: pa.Table
    """With the columns of `Entry`."""
    suppressed: Suppressed
    disputes: Counter[str]
    echoes: Sequence[int]

    @cached_property
    def faulty(self) -> list[Change]:
        return each(self.changes, self.changes.has("fault"))

    def deletes(self) -> Iterator[Change]:
        numbers = self.entries["change"].filter(pc.equal(self.entries["op"], "delete"))
        yield from each(self.changes, among(len(self.changes), numbers.to_numpy()))


def resolve(
    stream: SourceStream,
    checkpoint: Checkpoint,
    changes: ChangeBatch,
    pool: RowPool,
    letters: Sequence[DeadLetter],
    override: Override,
) -> Resolved:
    """`letters` are the open dead letters that came before these changes."""
    spec, store = stream.spec, stream.store
    stream.references.wait_for_first_source(changes, checkpoint)
    stream.references.wait_for_unmatched(each(changes, changes.has("fault")))
    grown = stream.suppression.require_ledger_current(_grown(spec, checkpoint, pool.plan), override)
    require_indexable(spec, grown)
    living = partial(living_rows, store, checkpoint)
    changes, suppressed = stream.suppression.mark(changes, pool, grown, living)
    if spec.has_several_sources:
        changes = with_old_rows(refusing_reserved_keys(changes, pool, store, checkpoint), pool)
    earlier = find_earlier(
        changes, pool, store, checkpoint, grown.stream(spec.source_name), stream.known_keys
    )

    displaced = Displaced(pool, store.journal, grown, spec.source_name, changes)
    if spec.has_several_sources:
        applied = merge(stream, changes, pool, earlier, suppressed, displaced, checkpoint, grown)
    else:
        grown = mark_unlogged(spec, grown, changes, pool, earlier, override)
        moves = changes.are(Op.INSERT) & pool.are_partial(changes.numbers("after", NO_ROW))
        deleted = find_moved(each(changes, moves), pool, store.journal, checkpoint)
        filler = Filler(spec, pool, [*deleted, *displaced.deleted], letters)
        applied = Fold(spec, grown, pool, filler, displaced, override).apply(
            changes, earlier, suppressed
        )
    applied = applied._replace(checkpoint=displaced.remembered(applied))

    write = assemble(applied, earlier, spec.source_name)
    require_followable_moves(spec, write)
    return Resolved(
        write, applied.changes, applied.entries, suppressed, applied.disputes, applied.echoes
    )


def _grown(spec: TableSpec, checkpoint: Checkpoint, plan: ColumnPlan) -> Checkpoint:
    stream = checkpoint.stream(spec.source_name)
    source_key = tuple(column.name for column in plan.identity if plan.identity != plan.key)
    is_readmitted = checkpoint.rows and stream.readmitted(spec.source.exclude)
    stream = stream.but(
        columns=stream.columns or plan.sent_columns,
        nullable_defaults=plan.nullable_defaults,
        excluded=tuple(n for n in spec.source.exclude if not stream.lacks_exclusions([n])),
        source_key=source_key or stream.source_key,
        is_whole=stream.is_whole and not (plan.leaves_rows_behind or spec.has_several_sources),
        backfill="due" if plan.leaves_rows_behind or is_readmitted else stream.backfill,
    )
    return checkpoint.but(columns=plan.columns).with_stream(spec.source_name, stream)
