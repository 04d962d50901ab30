"""Whose data a Kafka record holds, be it in a topic or among the dead letters."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coexist_platform.ingest.batch import Barrier
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.sources.debezium.events import Event, Op, Row


class Reading(NamedTuple):
    event: Event
    exposes: set[int]
    """The erasures whose people it should no longer hold."""
    is_certain: bool
    keys: set[SuppressedKey]


def read_events(
    source_stream: SourceStream, claims: SubjectMatcher, events: Sequence[Event]
) -> Iterator[Reading]:
    while events:
        try:
            yield from _read(source_stream, claims, events)
            return
        except Barrier as barrier:
            if barrier.index:
                yield from _read(source_stream, claims, events[: barrier.index])
            else:
                yield Reading(events[0], set(), False, set())
            events = events[max(1, barrier.index) :]


def _read(
    source_stream: SourceStream, claims: SubjectMatcher, events: Sequence[Event]
) -> list[Reading]:
    plan = source_stream.plan(claims.checkpoint, events)
    # The source's types may have widened since the table's last commit.
    grown = claims.checkpoint.but(columns=plan.columns)
    claims, pool = (
        SubjectMatcher(source_stream.suppression.project, claims.spec, grown, claims.listed),
        RowPool(plan),
    )
    sent = [(n, row) for n, event in enumerate(events) for row in _rows(event)]
    slots = pool.add_sent([row for _, row in sent], {c.name for c in claims.needed_columns})
    event_of = {slot.number: n for (n, _), slot in zip(sent, slots, strict=True)}
    unfit = {event_of[slot.number] for slot in slots if slot.fault}
    rows, last = pool.table({}), {n: slot.number for (n, _), slot in zip(sent, slots, strict=True)}
    theirs = defaultdict(list)
    for claim in claims.on(rows):
        theirs[event_of[claim.row]].append(claim)
    is_told_by_key = claims.is_told_by(plan.identity)

    def reading(n: int, event: Event) -> Reading:
        latest = [claim for claim in theirs[n] if claim.row == last[n]]
        keys = claims.keys_of(rows, latest) if latest else set()
        if not event.fault and n not in unfit:
            return Reading(event, {c.erasure for c in theirs[n] if c.is_exposed}, True, keys)
        if claims.spec.legal_hold:  # The date may be the very value that cannot be read.
            return Reading(event, set(), False, keys)
        # What cannot be read is not known to be blank.
        is_named = bool(event.key) and is_told_by_key and pool.identities[last[n]] is not None
        return Reading(event, {c.erasure for c in theirs[n]}, bool(theirs[n]) or is_named, keys)

    return [reading(n, event) for n, event in enumerate(events)]


def _rows(event: Event) -> list[Row]:
    """A key by itself comes last, and counts only where there is no new row to say more."""
    if event.fault:
        return [event.key] if event.key else []
    if event.op in (Op.NOTHING, Op.TRUNCATE):
        return []
    return [row for row in (event.before, event.after or event.key) if row]
