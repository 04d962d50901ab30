"""One batch's way from events to a write. Nothing here writes; any step may raise a Barrier."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.ingest.assemble import assemble, equal_images
from coexist_platform.ingest.batch import Change, Entry, Override
from coexist_platform.ingest.fold import Fold
from coexist_platform.ingest.lookup import find_earlier, living_rows
from coexist_platform.ingest.multisource.batch import merged
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.schema.evolution import require_followable_moves, require_indexable
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ingest.suppression import Suppressed
from coexist_platform.ingest.tabulate import tabulate
from coexist_platform.ingest.unavailable import Filler
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.events import Event, Op
from coexist_platform.table.stored import Write

Screen = Callable[[list[Change]], list[Change]]
"""Leaves out the changes that the table has already been past."""


@dataclass(frozen=True)
class Prepared:
    write: Write
    entries: Sequence[Entry]
    faulty: Sequence[Change]
    suppressed: Suppressed
    disputes: Counter[str]


def prepare(
    source_stream: SourceStream,
    checkpoint: Checkpoint,
    plan: ColumnPlan,
    events: Sequence[Event],
    screen: Screen,
    letters: Sequence[DeadLetter],
    override: Override,
) -> Prepared:
    spec, pool = source_stream.spec, RowPool(plan)
    changes = screen(tabulate(events, pool, keyed=not spec.append_only))
    source_stream.references.wait_for_first_source(changes, checkpoint)
    source_stream.references.wait_for_unmatched(changes)
    grown = source_stream.suppression.in_step(grown_checkpoint(spec, checkpoint, plan), override)
    require_indexable(spec, grown)
    suppressed = source_stream.suppression.mark(
        changes, pool, grown, partial(living_rows, source_stream.store, checkpoint)
    )
    if spec.has_several_sources:
        write, entries, disputes = merged(
            source_stream, changes, pool, suppressed, checkpoint, grown
        )
    else:
        stream, disputes = grown.stream(spec.source_name), Counter()
        earlier = find_earlier(changes, pool, source_stream.store, checkpoint, stream)
        filler = Filler(spec, pool, earlier, letters)
        fold = Fold(spec, checkpoint, pool, earlier, filler, override)
        fold.apply(changes)
        rows = suppressed.blank(pool.table(filler.fills))
        entries = _without_resent(fold, rows, plan)
        grown = grown.with_stream(spec.source_name, stream.but(snapshot=fold.snapshot))
        write = assemble(entries, rows, earlier.rows, grown, spec.source_name)
    require_followable_moves(spec, write)
    return Prepared(write, entries, [c for c in changes if c.fault], suppressed, disputes)


def _without_resent(fold: Fold, rows: pa.Table, plan: ColumnPlan) -> list[Entry]:
    """A row that is sent again as it is counts as no change."""
    entries = fold.entries
    resent = [
        n
        for n, entry in enumerate(entries)
        if entry.op == "update" and entry.change.event.op in (Op.SNAPSHOT, Op.INSERT)
    ]
    unchanged = equal_images(entries, resent, rows, plan.columns)
    for n in sorted(fold.suspects - unchanged):
        fold.refuse_second_row(entries[n].change)
    return [e._replace(op="unchanged") if n in unchanged else e for n, e in enumerate(entries)]


def grown_checkpoint(spec: TableSpec, checkpoint: Checkpoint, plan: ColumnPlan) -> Checkpoint:
    stream = checkpoint.stream(spec.source_name)
    source_key = tuple(column.name for column in plan.identity if plan.identity != plan.key)
    stream = stream.but(
        columns=plan.sent_columns,
        excluded=tuple(n for n in spec.source.exclude if not stream.lacks_exclusions([n])),
        source_key=source_key or stream.source_key,
        is_whole=stream.is_whole and not (plan.leaves_rows_behind or spec.has_several_sources),
    )
    return checkpoint.but(columns=plan.columns).with_stream(spec.source_name, stream)
