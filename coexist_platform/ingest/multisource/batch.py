"""The steps of a batch, from its changes to a write, for a table with several sources."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY
from coexist_platform.ingest.assemble import assemble
from coexist_platform.ingest.batch import Change, Entry
from coexist_platform.ingest.lookup import Earlier, find_stored
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.conflicts import ConflictTracker, held_lately
from coexist_platform.ingest.multisource.merge import Merge
from coexist_platform.ingest.multisource.owners import Owners
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ingest.suppression import Suppressed
from coexist_platform.sources.debezium.events import Op
from coexist_platform.table.journal.conflicts import conflict_rows, conflicts_in, having
from coexist_platform.table.stored import Write


def merged(
    source_stream: SourceStream,
    changes: Sequence[Change],
    pool: RowPool,
    suppressed: Suppressed,
    stored: Checkpoint,
    grown: Checkpoint,
) -> tuple[Write, list[Entry], Counter[str]]:
    spec, store = source_stream.spec, source_stream.store
    _add_before_images(changes, pool)
    _add_old_keys(changes, pool)
    earlier, usable = Earlier(), [change for change in changes if not change.fault]
    if stored.rows and usable:
        find_stored(usable, pool, store, stored, earlier)
    names = [*earlier.rows, *(c.key for c in usable), *_old_keys(usable, pool)]
    conflicts = store.conflicts.read(stored, grown.columns)
    is_concerned = _concerned(conflicts, names, usable, pool)
    first = pool.add_stored(concerned := conflicts.filter(is_concerned)).start
    [empty] = pool.add_stored(pa.Table.from_pylist([{}], stored_schema(grown.columns)))

    cells = Cells(suppressed.blank(pool.table({})), grown.columns)
    lately = partial(held_lately, store.journal, grown, {name for name in names if name})
    disputes = ConflictTracker(
        cells, conflicts_in(concerned, first), stored.conflicts.numbered, lately
    )
    (owners := Owners(spec, grown)).require_columns()
    merge = Merge(spec, pool, cells, earlier.rows, owners, disputes, empty)
    merge.apply(changes)

    rows = cells.table()
    write = assemble(merge.entries, rows, earlier.rows, grown, spec.source_name)
    if disputes.has_changed:
        others, ours = conflicts.filter(pc.invert(is_concerned)), conflict_rows(disputes.open, rows)
        numbered = write.checkpoint.conflicts.but(numbered=disputes.numbered)
        write = replace(
            write,
            checkpoint=write.checkpoint.but(conflicts=numbered),
            conflicts=pa.concat_tables([others.select(ours.column_names).cast(ours.schema), ours]),
        )
    return write, merge.entries, disputes.counts


def _add_before_images(changes: Sequence[Change], pool: RowPool) -> None:
    having_one = [c for c in changes if c.event.before and not (c.fault or c.is_suppressed)]
    slots = pool.add_sent([change.event.before for change in having_one if change.event.before])
    for change, slot in zip(having_one, slots, strict=True):
        # Without full row logging, an update's old row is a key at most.
        sent = change.event.before.values.values() if change.event.before else ()
        is_key_only = sum(value is not None for value in sent) <= len(pool.plan.identity)
        is_rekeyed = pool.identities[slot.number] != change.identity
        if not (is_key_only and (is_rekeyed or change.event.op is Op.DELETE)):
            change.before = slot.number


def _add_old_keys(changes: Sequence[Change], pool: RowPool) -> None:
    """A key change is a delete and an insert, and the insert names the key that it had."""
    moved = [c for c in changes if c.event.old_key and c.event.op is Op.INSERT and not c.fault]
    slots = pool.add_sent([change.event.old_key for change in moved if change.event.old_key])
    for change, slot in zip(moved, slots, strict=True):
        change.before = slot.number


def _old_keys(changes: Sequence[Change], pool: RowPool) -> list[str | None]:
    return [pool.keys[change.before] for change in changes if change.before is not None]


def _concerned(
    conflicts: pa.Table, keys: Sequence[str | None], changes: Sequence[Change], pool: RowPool
) -> pa.ChunkedArray:
    """Conflicts over these rows. One over a row that is not stored is found by the source's key."""
    if len(conflicts) and pool.plan.identity:
        identities = pa.array([change.identity for change in changes], pa.string()).drop_null()
        is_named = pc.is_in(record_keys(conflicts, pool.plan.identity), identities)
        keys = [*keys, *conflicts[KEY].filter(is_named).to_pylist()]
    return having(conflicts, KEY, keys)
