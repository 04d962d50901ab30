"""Finds the rows that a batch is about to change, with at most one pass over the table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.ingest.batch import Change
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.sources.debezium.events import Op
from coexist_platform.table.journal.files import is_erased_delete
from coexist_platform.table.stored import StoredTable

SMALL_TABLE = 50_000
"""Below this many rows, looking costs too little to be worth trusting the events instead."""


@dataclass
class Earlier:
    """What stood before the batch. Numbers are rows of the pool."""

    rows: dict[str, int] = field(default_factory=dict)
    sequences: dict[int, int] = field(default_factory=dict)
    deleted: dict[str | None, list[int]] = field(default_factory=dict)
    """Source position: rows deleted there, whose values a key change may still need."""


def find_earlier(
    changes: Sequence[Change],
    pool: RowPool,
    store: StoredTable,
    checkpoint: Checkpoint,
    stream: Stream,
) -> Earlier:
    earlier = Earlier()
    changes = [change for change in changes if not change.fault]
    if not changes or not checkpoint.layout.key:
        return earlier
    _find_moved(changes, pool, store, checkpoint, earlier)
    if checkpoint.rows and not _take_from_events(changes, pool, checkpoint, stream, earlier):
        find_stored(changes, pool, store, checkpoint, earlier)
    return earlier


def may_trust_events(plan: ColumnPlan, checkpoint: Checkpoint, stream: Stream) -> bool:
    """Full row logging says what each row was, as long as the table has missed nothing."""
    return checkpoint.rows >= SMALL_TABLE and plan.identity == plan.key and stream.is_whole


def _take_from_events(
    changes: Sequence[Change], pool: RowPool, checkpoint: Checkpoint, stream: Stream, into: Earlier
) -> bool:
    if not (stream.snapshot and may_trust_events(pool.plan, checkpoint, stream)):
        return False
    is_partitioned = bool(checkpoint.layout.partition_by)
    if not all(_tells_its_past(c, stream.snapshot.time_ms, is_partitioned) for c in changes):
        return False
    first = {change.key: change for change in reversed(changes)}
    images = {key: c.event.before for key, c in first.items() if key and c.event.before}
    # The table may hold values in a column that the source has dropped.
    if any(len(pool.plan.bindings[row.schema]) < len(pool.plan.columns) for row in images.values()):
        return False
    slots = pool.add_sent(list(images.values()))
    if any(slot.fault or slot.unavailable for slot in slots):
        return False
    into.rows = {key: slot.number for key, slot in zip(images, slots, strict=True)}
    return True


def _tells_its_past(change: Change, snapshot_time_ms: int, is_partitioned: bool) -> bool:
    event = change.event
    is_told = event.op is Op.INSERT
    if event.before and event.op in (Op.UPDATE, Op.DELETE):
        # A delete always has an image, if only of fillers. A wrong partition would strand a row.
        needs_proof = event.op is Op.DELETE or is_partitioned
        is_told = not needs_proof or any(
            event.before.values[n] is not None for n in event.witnesses
        )
    is_placed = bool(event.key and event.origin.position)
    is_after_snapshot = (event.origin.time_ms or 0) > snapshot_time_ms
    return (
        is_told and is_placed and is_after_snapshot and not (change.unavailable or change.is_listed)
    )


def find_stored(
    changes: Sequence[Change],
    pool: RowPool,
    store: StoredTable,
    checkpoint: Checkpoint,
    into: Earlier,
) -> None:
    names = {name for c in changes for name in (c.key, c.identity, c.old_identity) if name}
    names |= {key for c in changes if c.before is not None and (key := pool.keys[c.before])}
    for found in stored_rows(store, checkpoint, pool.plan, pa.array(list(names), pa.string())):
        numbers = pool.add_stored(found)
        into.rows.update(zip(found[KEY].to_pylist(), numbers, strict=True))
        into.sequences.update(zip(numbers, found[SEQUENCE].to_pylist(), strict=True))


def stored_rows(
    store: StoredTable, checkpoint: Checkpoint, plan: ColumnPlan, names: pa.Array
) -> Iterator[pa.Table]:
    """Those with one of these keys, be it the table's or the source's."""
    for piece in store.scan(checkpoint):
        rows = conform(piece, checkpoint.columns, plan.columns)
        matches = pc.is_in(rows[KEY], names)
        if plan.identity != plan.key:
            matches = pc.or_(matches, pc.is_in(record_keys(rows, plan.identity), names))
        if len(found := rows.filter(matches)):
            yield found


def living_rows(
    store: StoredTable, checkpoint: Checkpoint, claims: SubjectMatcher, keys: Collection[str]
) -> dict[str, bool]:
    """Those of the keys whose rows are not erased, each with whether it has a module's key."""
    own = [name for source in claims.spec.sources.values() for name in source.own_key]
    found = {}
    for piece in store.scan(checkpoint):
        rows = piece.filter(pc.is_in(piece[KEY], pa.array(list(keys), pa.string())))
        rows = conform(rows, checkpoint.columns, claims.checkpoint.columns)
        theirs = {claim.row for claim in claims.on(rows)}
        links = rows.select([KEY, *(name for name in own if name in rows.column_names)])
        for number, (key, *linked) in enumerate(row.values() for row in links.to_pylist()):
            if number not in theirs:
                found[key] = any(value is not None for value in linked)
    return found


def _find_moved(
    changes: Sequence[Change],
    pool: RowPool,
    store: StoredTable,
    checkpoint: Checkpoint,
    into: Earlier,
) -> None:
    moves = [c for c in changes if c.unavailable and c.event.op is Op.INSERT]
    if not moves:
        return
    positions = pa.array([c.event.origin.position for c in moves], pa.string())
    old_keys = pa.array([c.old_identity for c in moves], pa.string())
    unplaced = pc.field("position").is_null() & pc.field("key").isin(old_keys)
    placed = pc.field("position").isin(positions.drop_null())
    deletes = (pc.field("op") == "delete") & ~is_erased_delete() & (placed | unplaced)
    for entries in store.journal.changes(checkpoint.but(columns=pool.plan.columns), deletes):
        numbers = pool.add_stored(pa.Table.from_struct_array(entries["before"]))
        for position, number in zip(entries["position"].to_pylist(), numbers, strict=True):
            into.deleted.setdefault(position, []).append(number)
