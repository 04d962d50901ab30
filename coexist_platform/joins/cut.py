"""How far a join may read its inputs' journals without showing half of a source transaction."""

import time
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.errors import HistoryUnavailable
from coexist_platform.core.masks import Mask
from coexist_platform.joins.pending import Pending
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.in_transit import first_unread, is_fed_by, last_transactions
from coexist_platform.sources.debezium.origin import Origin
from coexist_platform.sources.debezium.transactions import Transaction
from coexist_platform.table.stored import StoredTable

BATCH = 100_000
"""Changes of one input in a commit, unless a transaction has more."""
SETTLE_MS = 1_000
"""Where no metadata says that a transaction is complete, its other changes get this long."""
OVERDUE_MS = 10_000
"""What the metadata counts, and has not come after this long, was filtered or dead-lettered."""


class NotYet(Exception):
    def __init__(self, what_for: str | None) -> None:
        self.what_for = what_for
        """None for a wait that passes in a moment."""


class _Unread(NamedTuple):
    """The first change of one partition that a join cannot see yet."""

    table: str
    source: str
    origin: Origin


def next_cut(
    ctx: Context, stores: Sequence[StoredTable], starts: Sequence[int], ends: Sequence[int]
) -> list[int]:
    """The inputs' sequences at the end of the next batch."""
    is_held, what_for = _held(ctx, pending := Pending(stores, starts, ends))
    if (furthest := pending.before(is_held)) == pending.starts:
        raise NotYet(what_for)
    # An input that is joined itself has no transactions to cut it by.
    most = len(pending) if any(store.spec.inputs for store in stores) else BATCH
    while most < len(pending):
        if (nearer := pending.before(is_held | (pending.places >= most))) != pending.starts:
            return nearer
        most *= 4
    return furthest


def latest_cut(ctx: Context, stores: Sequence[StoredTable], ends: Sequence[int]) -> list[int]:
    """The latest sequences to join all rows at."""
    starts = [
        max(store.journal.horizon().sequence, end - BATCH)
        for store, end in zip(stores, ends, strict=True)
    ]
    is_held, what_for = _held(ctx, pending := Pending(stores, starts, ends))
    cut = pending.before(is_held)
    if any(0 < start == at < end for start, at, end in zip(starts, cut, ends, strict=True)):
        raise NotYet(what_for)  # That transaction may have begun even earlier.
    return cut


def _held(ctx: Context, pending: Pending) -> tuple[Mask, str | None]:
    """The entries whose transactions may have more to come, and what they wait for."""
    is_held, what_for = np.zeros(len(pending), np.bool_), None
    streams = ctx.active_streams(store.spec for store in pending.stores)
    live = _live_sources(ctx, streams)
    for source, spec in live.items():
        ended, begun = last_transactions(ctx.sources, spec, ctx.store(spec).checkpoint())
        is_held |= _in_flight(pending, source, ended)
        is_open = pending.of(source) & (pending.places_among([begun]) == 0)
        # If later transactions have come, the metadata has been turned off.
        newest_ms = pending.times_ms[pending.of(source) & ~is_open].max(initial=0)
        if is_open.any() and newest_ms < pending.times_ms[is_open].max() + OVERDUE_MS:
            is_held, what_for = is_held | is_open, f"the end of a transaction in {source}"
    # Asked second, so that it finds all that Kafka had when those transactions had ended.
    ends = {store.name: end for store, end in zip(pending.stores, pending.ends, strict=True)}
    unread = [one for spec in streams for one in _unread(ctx, spec, live, ends[spec.name])]
    for spec in (spec for spec in streams if spec.source.root):
        _require_level(ctx, spec, unread)
    for one in unread:
        if (is_later := pending.not_before(one.source, one.origin)).any():
            is_held, what_for = is_held | is_later, f"{one.table} to catch up"
    return is_held, what_for


def _live_sources(ctx: Context, streams: Sequence[TableSpec]) -> dict[str, TableSpec]:
    """Those that come through Kafka, each with one of its streams. A file ends a transaction."""
    return {
        spec.source_name: spec
        for level in ctx.with_inputs(streams)
        for spec in level
        if spec.source.topic and ctx.store(spec).checkpoint().stream(spec.source_name).topic_id
    }


def _in_flight(pending: Pending, source: str, ended: Sequence[Transaction]) -> Mask:
    """The entries of transactions whose other changes may be on their way to Kafka."""
    places, is_its = pending.places_among([one.id for one in ended]), pending.of(source)
    is_lacking = np.zeros(len(ended) + 1, np.bool_)
    for number, store in enumerate(pending.stores):
        if source in store.spec.topic_sources:
            stream = store.checkpoint().stream(source)
            is_fed = cache(partial(is_fed_by, store.spec.through(source), stream))
            sent = [sum(n for name, n in one.counts.items() if is_fed(name)) for one in ended]
            come = np.bincount(places[is_its & pending.records_of(number)], None, len(is_lacking))
            is_lacking |= come < [*sent, 0]
    is_unlisted = (places == len(ended)) & (pending.times_ms >= (ended[0].time_ms if ended else 0))
    is_due: Mask = is_lacking[places] & pending.written_within(OVERDUE_MS)
    is_due |= is_unlisted & pending.written_within(SETTLE_MS)
    return is_its & is_due


def _unread(ctx: Context, spec: TableSpec, live: Collection[str], seen: int) -> Iterator[_Unread]:
    """What comes after sequence `seen` in one stream of an input, be it in Kafka or its journal."""
    store, source = ctx.store(spec), spec.source_name
    stream = (checkpoint := store.checkpoint()).stream(source)
    if spec.source.root:
        inputs = ctx.inputs(spec)
        if not stream.topic_id and inputs[0].checkpoint().sequence:
            raise NotYet(f"the rows of {spec.name}")
        if checkpoint.sequence != seen:
            raise NotYet(None)
        for number, its in enumerate(inputs):
            for one in ctx.active_streams([its.spec]):
                yield from _unread(ctx, one, live, stream.offsets.get(number, 0))
        return
    if source in live and (stream.topic_id or not stream.records_read):
        yield from (_Unread(spec.name, source, one) for one in _in_kafka(ctx, store))
    elif ctx.ledger.conditions.of(spec.stream_name).problem:
        raise NotYet(f"{spec.name} to read the rest of its file")
    is_streamed = (pc.field("source") == source) & ~pc.field("snapshot")
    facts = ("position", "step", "source_time_ms", "transaction")
    later = store.journal.entries(checkpoint, is_streamed, seen)
    firsts = later.group_by("partition", use_threads=False).aggregate([(f, "first") for f in facts])
    for first in firsts.to_pylist():
        yield _Unread(spec.name, source, Origin(*(first[f"{fact}_first"] for fact in facts)))


def _in_kafka(ctx: Context, store: StoredTable) -> list[Origin]:
    spec = store.spec
    stream = (checkpoint := store.checkpoint()).stream(spec.source_name)
    if not (stream.topic_id or ctx.sources.cluster(spec.source_name).extent(spec.source.topic)):
        return []
    try:
        events = first_unread(ctx.sources, spec, stream.but(topic=spec.source.topic))
    except HistoryUnavailable:
        raise NotYet(f"the snapshot of {spec.name}") from None
    # An older Debezium does not mark the last row of each table's snapshot.
    written_ms = store.journal.written_ms(checkpoint.sequence) if stream.is_mid_snapshot else 0
    if abs(time.time() * 1000 - (written_ms or 0)) < OVERDUE_MS:
        raise NotYet(None)
    return [event.origin for event in events.values() if event]


def _require_level(ctx: Context, joined: TableSpec, unread: Sequence[_Unread]) -> None:
    """An input that is joined itself cannot be cut, so the others have to have come as far."""
    offsets = ctx.store(joined).checkpoint().stream(joined.source_name).offsets
    for number, store in enumerate(ctx.inputs(joined)):
        if (last := offsets.get(number, 0)) > store.journal.horizon().sequence:
            newest = Pending([store], [last - 1], [last])
            for one in unread:
                if one.table != store.name and newest.not_before(one.source, one.origin).any():
                    raise NotYet(f"{one.table} to catch up")
        for inner in (one for one in store.spec.streams if one.source.root):
            _require_level(ctx, inner, unread)
