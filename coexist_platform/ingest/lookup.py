"""Finds the rows that a batch is about to change, by key where it can."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.keys import have_null_parts, record_keys
from coexist_platform.core.masks import (
    NO_ROW,
    Mask,
    Numbers,
    among,
    codes,
    differ,
    is_last,
    to_mask,
)
from coexist_platform.core.names import KEY, ROUTER_FIELD, SEQUENCE
from coexist_platform.ingest.batch import Change, EndBatch
from coexist_platform.ingest.known_keys import KnownKeys
from coexist_platform.ingest.pool import RowPool
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.journal.files import Journal, is_erased_delete
from coexist_platform.table.stored import StoredTable

SMALL_TABLE = 50_000
"""Below this many rows, looking costs too little to be worth trusting the events instead."""


@dataclass(frozen=True)
class Earlier:
    """The stored rows that a batch changes: each one's key, row in the pool, and sequence."""

    keys: pa.Array
    rows: Numbers
    sequences: Numbers

    @classmethod
    def none(cls) -> "Earlier":
        return cls(pa.array([], pa.string()), np.empty(0, np.int64), np.empty(0, np.int64))


class Deleted(NamedTuple):
    """A row that a key change may have deleted, and still needs the values of."""

    position: str | None
    step: str | None
    row: int


def find_earlier(
    changes: ChangeBatch,
    pool: RowPool,
    store: StoredTable,
    checkpoint: Checkpoint,
    stream: Stream,
    known: KnownKeys,
) -> Earlier:
    """Takes the cheapest way that is sure: keys known to be new, before images, or the table."""
    changes = changes.where(~changes.has("fault"))
    if not len(changes) or not checkpoint.layout.key:
        return Earlier.none()
    is_snapshot = changes.are(Op.SNAPSHOT) & ~to_mask(changes["incremental"])
    is_own_key = pool.plan.identity == pool.plan.key
    if (
        is_own_key
        and is_snapshot.all()
        and known.admit(changes["key"], partial(_scan, store), checkpoint)
    ):
        return Earlier.none()
    if not checkpoint.rows:
        return Earlier.none()
    may_trust = checkpoint.rows >= SMALL_TABLE and is_own_key and stream.is_whole
    if may_trust and stream.snapshot:
        is_told = _have_whole_before_images(changes, pool, bool(checkpoint.layout.partition_by))
        is_later = changes.numbers("time_ms") > stream.snapshot.time_ms
        is_sure = (is_told & is_later).all() and not _may_displace(
            changes, store, checkpoint, stream
        )
        if is_sure and (earlier := _from_before_images(changes, pool)):
            return earlier
    return _from_table(changes, pool, store, checkpoint)


def _have_whole_before_images(changes: ChangeBatch, pool: RowPool, is_partitioned: bool) -> Mask:
    """Full row logging says what each row was, as long as the table has missed nothing."""
    # A delete always has an image, if only of fillers. A wrong partition would strand a row.
    needs_proof = changes.are(Op.DELETE, *[Op.UPDATE] * is_partitioned) & changes.carry("key")
    is_told = changes.are(Op.INSERT) | (changes.are(Op.UPDATE) & changes.carry("before"))
    for its, group, rows in changes.sent("before", needs_proof):
        in_key = {field.wire_name for field in group.rows["key"].schema.fields}
        witnesses = [f for f in rows.schema.fields if f.is_witness and f.wire_name not in in_key]
        is_told[its] = rows.count_given(witnesses) > 0
    is_binlog = changes.whose_group(lambda group: group.info.is_binlog and "key" in group.rows)
    for its, group, rows in changes.sent("before", is_binlog & changes.are(Op.UPDATE)):
        is_told[its] &= rows.count_given(rows.schema.fields) > len(group.rows["key"].schema.fields)
    is_told &= ~changes.whose_group(lambda group: group.info.may_omit_values)
    is_placed = changes.carry("key") & changes.has("position") & ~have_null_parts(changes["key"])
    is_partial = pool.are_partial(changes.numbers("after", NO_ROW))
    return is_told & is_placed & ~is_partial & ~to_mask(changes["is_listed"])


def _may_displace(
    changes: ChangeBatch, store: StoredTable, checkpoint: Checkpoint, stream: Stream
) -> bool:
    """Under a deferrable key an insert can land on a row, which its transaction deletes later."""
    transactions, is_open = changes["transaction"], is_last(codes(changes["partition"]))
    if any(
        name in stream.displaced for name in transactions.unique().to_pylist() if stream.displaced
    ):
        return True
    may_delete = pc.is_in(transactions, transactions.filter(is_open | changes.are(Op.DELETE)))
    chosen = changes.whose_group(lambda g: g.op is Op.INSERT and not g.info.is_binlog)
    keys = changes["key"].filter(chosen & to_mask(may_delete))
    return any(map(len, _find(store, keys, checkpoint.but(columns=()))))


def _from_before_images(changes: ChangeBatch, pool: RowPool) -> Earlier | None:
    is_first = among(len(changes), np.unique(codes(changes["key"]), return_index=True)[1])
    is_first &= changes.carry("before")
    # The table may hold values in a column that the source has dropped.
    schemas = {group.rows["before"].schema for group in changes.groups if "before" in group.rows}
    if any(
        len(pool.plan.bindings[one]) < len(pool.plan.columns)
        for one in schemas & pool.plan.bindings.keys()
    ):
        return None
    rows = pool.add_images(changes, "before", is_first)[is_first]
    if pool.faults_of(rows).null_count < len(rows) or pool.are_partial(rows).any():
        return None
    return Earlier(changes["key"].filter(is_first), rows, np.zeros_like(rows))


def _from_table(
    changes: ChangeBatch, pool: RowPool, store: StoredTable, checkpoint: Checkpoint
) -> Earlier:
    """The rows with any of the batch's keys, be it the table's key or the source's."""
    plan, named = pool.plan, [changes[name] for name in ("key", "identity", "old_identity")]
    if "before" in changes.table.column_names:
        named.append(pool.keys_of(changes.numbers("before", NO_ROW)))
    names = pc.unique(pa.concat_arrays(named)).drop_null()
    is_rekeyed = changes.has("old_identity") & differ(changes["old_identity"], changes["identity"])
    has_key = not plan.has_own_key and set(plan.key) <= set(plan.identity) and not is_rekeyed.any()
    if plan.identity != plan.key and not has_key:
        # No bucket goes with the source's own key, so those columns alone are scanned.
        own = [c for c in checkpoint.columns if c.name in {column.name for column in plan.identity}]
        keys = [names]
        for piece in _scan(store, checkpoint.but(columns=tuple(own))):
            identities = record_keys(conform(piece, own, plan.identity), plan.identity)
            keys += piece[KEY].filter(pc.is_in(identities, names)).chunks
        names = pa.concat_arrays(keys)
    if not (found := _find(store, names, checkpoint)):
        return Earlier.none()
    rows = conform(pa.concat_tables(found), checkpoint.columns, plan.columns)
    earlier = Earlier(rows[KEY].combine_chunks(), pool.add_stored(rows), rows[SEQUENCE].to_numpy())
    if ROUTER_FIELD in rows.column_names and plan.identity != plan.key:
        # A row from before the router's field was stored belongs to the table that names it next.
        namers = pc.index_in(earlier.keys, changes["key"])
        is_old = to_mask(rows[ROUTER_FIELD].is_null()) & to_mask(namers.is_valid())
        pool.identify(earlier.rows[is_old], changes["identity"].take(namers.filter(is_old)))
    return earlier


def _scan(store: StoredTable, checkpoint: Checkpoint) -> Iterable[pa.Table]:
    _require_commit(store, checkpoint)
    return store.scan(checkpoint)


def _find(store: StoredTable, keys: pa.Array, checkpoint: Checkpoint) -> list[pa.Table]:
    _require_commit(store, checkpoint)
    return store.find(keys, checkpoint)


def _require_commit(store: StoredTable, checkpoint: Checkpoint) -> None:
    if checkpoint.sequence and store.table.last_commit() is None:
        raise EndBatch(0)  # A first load is under way, and has to be committed first.


def living_rows(
    store: StoredTable, checkpoint: Checkpoint, matcher: SubjectMatcher, keys: Collection[str]
) -> dict[str, bool]:
    """Maps each key whose row is not erased to whether that row has a module's own key."""
    own = [name for source in matcher.spec.sources.values() for name in source.own_key]
    found = {}
    for piece in _find(store, pa.array(list(keys), pa.string()), checkpoint):
        rows = conform(piece, checkpoint.columns, matcher.checkpoint.columns)
        theirs = {match.row for match in matcher.on(rows) if not match.is_mention}
        links = rows.select([KEY, *(name for name in own if name in rows.column_names)])
        for number, (key, *linked) in enumerate(row.values() for row in links.to_pylist()):
            if number not in theirs:
                found[key] = any(value is not None for value in linked)
    return found


def find_moved(
    moves: Sequence[Change], pool: RowPool, journal: Journal, checkpoint: Checkpoint
) -> list[Deleted]:
    """The rows that earlier commits have deleted at the positions of these key changes."""
    deleted: list[Deleted] = []
    if not moves:
        return deleted
    positions = pa.array([move.position for move in moves], pa.string())
    old_keys = pa.array([move.old_identity for move in moves], pa.string())
    unplaced = pc.field("position").is_null() & pc.field("key").isin(old_keys)
    placed = pc.field("position").isin(positions.drop_null())
    deletes = (pc.field("op") == "delete") & ~is_erased_delete() & (placed | unplaced)
    for entries in journal.changes(checkpoint.but(columns=pool.plan.columns), deletes):
        numbers = pool.add_stored(pa.Table.from_struct_array(entries["before"])).tolist()
        deleted += map(
            Deleted, entries["position"].to_pylist(), entries["step"].to_pylist(), numbers
        )
    return deleted
