"""One batch's way from events to a write. Nothing here writes; any step may raise a Barrier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coexist_platform.debezium.events import Event, Op
from coexist_platform.ingest.assemble import assemble, equal_images
from coexist_platform.ingest.batch import Change, Entry, Permit
from coexist_platform.ingest.columns import ColumnPlan
from coexist_platform.ingest.fold import Fold
from coexist_platform.ingest.lookup import find_earlier
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.reshape import require_followable_moves, require_indexable
from coexist_platform.ingest.store import Store, Write
from coexist_platform.ingest.suppression import Suppressed, Suppression
from coexist_platform.ingest.tabulate import tabulate
from coexist_platform.ingest.unavailable import Filler
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.table_spec import TableSpec

Screen = Callable[[list[Change]], list[Change]]
"""Leaves out the changes that the table has already been past."""


@dataclass(frozen=True)
class Prepared:
    write: Write
    entries: Sequence[Entry]
    faulty: Sequence[Change]
    suppressed: Suppressed


def prepare(
    spec: TableSpec,
    store: Store,
    checkpoint: Checkpoint,
    plan: ColumnPlan,
    events: Sequence[Event],
    screen: Screen,
    suppression: Suppression,
    letters: Sequence[DeadLetter],
    permit: Permit,
) -> Prepared:
    stream = checkpoint.stream(spec.source_name)
    stream = stream.but(is_whole=stream.is_whole and not plan.leaves_rows_behind)
    pool = RowPool(plan)
    changes = screen(tabulate(events, pool, keyed=not spec.append_only))
    grown = suppression.in_step(_grown(checkpoint, plan), permit)
    suppressed = suppression.mark(changes, pool, grown)
    earlier = find_earlier(changes, pool, store, checkpoint, stream)
    filler = Filler(spec, pool, earlier, letters)
    fold = Fold(spec, checkpoint, pool, earlier, filler, permit)
    fold.apply(changes)
    rows, entries = suppressed.blank(pool.table(filler.fills)), fold.entries

    resent = [
        n
        for n, entry in enumerate(entries)
        if entry.op == "update" and entry.change.event.op in (Op.SNAPSHOT, Op.INSERT)
    ]
    unchanged = equal_images(entries, resent, rows, plan.columns)
    for n in sorted(fold.suspects - unchanged):
        fold.refuse_second_row(entries[n].change)
    for n in unchanged:
        entries[n] = entries[n]._replace(op="unchanged")

    grown = grown.with_stream(spec.source_name, stream.but(snapshot=fold.snapshot))
    require_indexable(spec, grown)
    write = assemble(entries, rows, earlier.rows, grown, spec.source_name)
    require_followable_moves(spec, write)
    return Prepared(write, entries, [change for change in changes if change.fault], suppressed)


def _grown(checkpoint: Checkpoint, plan: ColumnPlan) -> Checkpoint:
    source_key = tuple(column.name for column in plan.identity if plan.identity != plan.key)
    return checkpoint.but(columns=plan.columns, source_key=source_key or checkpoint.source_key)
