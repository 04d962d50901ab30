"""Resolves a batch for a table with several sources."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.keys import record_keys
from coexist_platform.core.masks import NO_ROW, Mask, among, differ, nullable, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.ingest.batch import Applied, each, with_edits
from coexist_platform.ingest.chains import Chains
from coexist_platform.ingest.displaced import Displaced, deletes_of_moves
from coexist_platform.ingest.lookup import Earlier, find_moved
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.conflicts import ConflictTracker, held_lately
from coexist_platform.ingest.multisource.merge import Merge, has_exact_positions
from coexist_platform.ingest.multisource.owners import Owners
from coexist_platform.ingest.multisource.undisputed import Undisputed
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ingest.suppression import Suppressed
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.translations import is_new_key
from coexist_platform.table.journal.conflicts import conflict_rows, conflicts_in
from coexist_platform.table.stored import StoredTable

_RESERVED = "Its key is of the kind that the register gives to a module's new rows."


def with_old_rows(changes: ChangeBatch, pool: RowPool) -> ChangeBatch:
    """Adds the column `before`, which tells what each change has altered within its source."""
    is_sound = ~changes.has("fault")
    is_wanted = is_sound & ~to_mask(changes["is_suppressed"])
    befores = pool.add_images(changes, "before", is_wanted)
    # Without full row logging, the old row of a delete or a key change is a key at most.
    may_be_key = changes.are(Op.DELETE) | differ(pool.identities_of(befores), changes["identity"])
    for its, _, rows in changes.sent("before", is_wanted & may_be_key):
        befores[its[rows.count_given(rows.schema.fields) <= len(pool.plan.identity)]] = NO_ROW
    # A key change is a delete and an insert, and the insert names the key that it had.
    old_keys = pool.add_images(changes, "old_key", is_sound & changes.are(Op.INSERT))
    return changes.but(before=nullable(np.maximum(befores, old_keys)))


def merge(
    stream: SourceStream,
    changes: ChangeBatch,
    pool: RowPool,
    earlier: Earlier,
    suppressed: Suppressed,
    displaced: Displaced,
    stored: Checkpoint,
    grown: Checkpoint,
) -> Applied:
    spec, store = stream.spec, stream.store
    (owners := Owners(spec, grown)).require_columns()
    afters, befores = (changes.numbers(name, NO_ROW) for name in ("after", "before"))
    old_keys = pool.keys_of(befores)
    names = pa.concat_arrays([earlier.keys, changes["key"], old_keys])
    conflicts = store.conflicts.read(stored, grown.columns)
    is_concerned = _concerned(conflicts, names, changes, pool.plan)
    first, disputed = len(pool), pool.add_stored(concerned := conflicts.filter(is_concerned))
    is_move, is_split = _key_changes(changes, store.checkpoint().stream(spec.source_name))
    deleted = [
        *find_moved(each(changes, is_split), pool, store.journal, stored),
        *displaced.deleted,
    ]
    [empty] = pool.add_stored(pa.Table.from_pylist([{}], stored_schema(grown.columns))).tolist()
    rows = suppressed.blank(pool.table())

    in_conflict = concerned[KEY].combine_chunks(), pool.identities_of(disputed)
    chains = Chains(changes, earlier, pool, (old_keys, changes["identity"]), in_conflict)
    undisputed = Undisputed(changes, chains, pool, rows, owners)
    is_unusual = undisputed.is_disputed | changes.has("fault") | to_mask(changes["is_suppressed"])
    is_unusual |= pool.are_partial(afters) | np.isin(befores, list(pool.nulled))
    is_unusual |= is_move
    named = pa.concat_arrays([in_conflict[1], displaced.identities])
    is_affected, stored_rows = chains.affected(is_unusual, named)

    affected = each(changes, is_affected)
    used = {n for c in affected for n in (c.after, c.before, c.key_row) if n is not None}
    used |= {*displaced.rows, *(one.row for one in deleted)}
    cells = Cells(rows, grown.columns, {*used, *stored_rows.values(), *disputed.tolist(), empty})
    keys = {*stored_rows, *(c.key for c in affected), *old_keys.filter(is_affected).to_pylist()}
    lately = partial(held_lately, store.journal, grown, {key for key in keys if key})
    disputes = ConflictTracker(
        cells, conflicts_in(concerned, first), stored.conflicts.numbered, lately
    )
    one_by_one = Merge(spec, pool, cells, stored_rows, owners, disputes, empty, displaced, deleted)
    one_by_one.apply(affected)
    entries, rows = undisputed.entries(one_by_one.entries, ~is_affected, cells.table())

    counts = disputes.counts + Counter(echoes=int((undisputed.is_echo & ~is_affected).sum()))
    still_open = None
    if disputes.has_changed:
        others, ours = conflicts.filter(pc.invert(is_concerned)), conflict_rows(disputes.open, rows)
        still_open = pa.concat_tables([others.select(ours.column_names).cast(ours.schema), ours])
        grown = grown.but(conflicts=grown.conflicts.but(numbered=disputes.numbered))
    is_echo = undisputed.is_echo & undisputed.alters & ~is_affected
    echoes = [*np.flatnonzero(is_echo).tolist(), *one_by_one.echoes]
    changes = with_edits(changes, affected, "fault")
    return Applied(changes, entries, rows, grown, counts, still_open, echoes)


def _key_changes(changes: ChangeBatch, stream: Stream) -> tuple[Mask, Mask]:
    """The changes that may be part of one, and the inserts whose delete may be in the journal."""
    deletes, is_insert = deletes_of_moves(changes), changes.are(Op.INSERT)
    is_named, is_exact = (
        is_insert & changes.carry("old_key"),
        changes.whose_group(has_exact_positions),
    )
    marks = pa.array(
        [mark.position for mark in stream.marks.values() if mark.position], pa.string()
    )
    is_at_mark = is_insert & is_exact & to_mask(pc.is_in(changes["position"], marks))
    is_split = (is_named | is_at_mark) & (deletes == NO_ROW)
    is_paired = (is_named | is_exact) & (deletes != NO_ROW)
    return is_split | is_paired | among(len(changes), deletes[is_paired]), is_split


def refusing_reserved_keys(
    changes: ChangeBatch, pool: RowPool, store: StoredTable, checkpoint: Checkpoint
) -> ChangeBatch:
    """The ERP may keep a copy of a module's row under its key, but no row of its own there."""
    spec = store.spec
    modules = [name for name, source in spec.sources.items() if source.own_key]
    if spec.source.own_key or not modules or len(pool.plan.key) != 1:
        return changes
    if Owners(spec, checkpoint).of_rows() & set(modules):
        return changes  # What the ERP inserts is then an echo, or else a conflict.
    [column] = pool.plan.key
    keys = pool.table()[column.name].take(changes["after"])
    is_reserved = to_mask(is_new_key(keys, column, modules)) & ~to_mask(changes["is_suppressed"])
    for rows in store.find(changes["key"].filter(is_reserved), checkpoint.but(columns=())):
        is_reserved &= changes.are(Op.INSERT) | ~to_mask(pc.is_in(changes["key"], rows[KEY]))
    return changes.but(
        fault=pc.coalesce(changes["fault"], pc.if_else(is_reserved, _RESERVED, None))
    )


def _concerned(
    conflicts: pa.Table, keys: pa.Array, changes: ChangeBatch, plan: ColumnPlan
) -> pa.ChunkedArray:
    """Conflicts over these rows. One over a row that is not stored is found by the source's key."""
    if len(conflicts) and plan.identity:
        is_named = pc.is_in(record_keys(conflicts, plan.identity), changes["identity"].drop_null())
        keys = pa.concat_arrays([keys, conflicts[KEY].filter(is_named).combine_chunks()])
    return pc.is_in(conflicts[KEY], keys.drop_null())
