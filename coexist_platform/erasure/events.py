"""Matches Kafka records, from a topic or the dead letters, to erased people."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.masks import NO_ROW, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.core.records import Record
from coexist_platform.ingest.batch import EndBatch
from coexist_platform.ingest.decode import numbered
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import Match, SubjectMatcher
from coexist_platform.sources.debezium.bulk import IMAGE_FIELDS
from coexist_platform.sources.debezium.changes import ChangeBatch, Op, RecordGroup

Item = TypeVar("Item")


class Reading(NamedTuple):
    record: Record
    exposes: set[int]
    """The erasures whose people's data the record still contains."""
    is_certain: bool
    keys: set[SuppressedKey]
    mentions: Sequence[Match] = ()


def read_events(
    stream: SourceStream, matcher: SubjectMatcher, changes: ChangeBatch
) -> Iterator[Reading]:
    """Yields one Reading for each change, in order."""
    return _in_parts(partial(_read, stream, matcher), changes)


def event_rows(
    stream: SourceStream, checkpoint: Checkpoint, changes: ChangeBatch
) -> Iterator[pa.Table | None]:
    """All images, in the table's columns and with their keys. None for what cannot be decoded."""

    def rows(changes: ChangeBatch) -> Iterator[pa.Table | None]:
        pool, is_faulty = RowPool(plan := stream.plan(checkpoint, changes)), changes.has("fault")
        for name in IMAGE_FIELDS:
            pool.add_images(changes, name, ~is_faulty & ~changes.are(Op.NOTHING, Op.TRUNCATE))
        fits = all(a.type == b.type for a, b in zip(plan.columns, checkpoint.columns, strict=False))
        yield pool.table().append_column(KEY, pool.keys.fill_null("")) if fits else None
        yield from [None] * bool(is_faulty.any())

    return _in_parts(rows, changes)


def _in_parts(
    read: Callable[[ChangeBatch], Iterator[Item]], changes: ChangeBatch
) -> Iterator[Item]:
    """Ingest would end a batch where the schema changes."""
    while len(changes := numbered(changes)):
        try:
            yield from read(changes)
            return
        except EndBatch as end:
            if end.index:
                is_earlier = changes.numbers("index") < end.index
                yield from read(changes.where(is_earlier))
                changes = changes.where(~is_earlier)
            else:
                changes = _with_first_group_unreadable(changes)


def _with_first_group_unreadable(changes: ChangeBatch) -> ChangeBatch:
    """What stops one record stops the others of its group too."""
    groups, labels = list(changes.groups), changes.numbers("group")
    groups[labels[0]] = RecordGroup(Op.NOTHING, {})
    faults = pc.if_else(labels == labels[0], "It stops its table.", changes["fault"])
    return replace(changes, groups=groups).but(fault=faults)


def _read(stream: SourceStream, matcher: SubjectMatcher, changes: ChangeBatch) -> Iterator[Reading]:
    pool = RowPool(plan := stream.plan(matcher.checkpoint, changes))
    # The source's types may have widened since the table's last commit.
    grown = matcher.checkpoint.but(columns=plan.columns)
    matcher = SubjectMatcher(stream.project, matcher.spec, grown, matcher.listed)
    is_faulty, only = changes.has("fault"), {column.name for column in matcher.needed_columns}
    has_rows = ~is_faulty & ~changes.are(Op.NOTHING, Op.TRUNCATE)
    befores, afters = (pool.add_images(changes, name, has_rows, only) for name in IMAGE_FIELDS)
    # The record's key is matched only when there is no after image.
    keys = pool.add_images(changes, "key", is_faulty | (has_rows & (afters == NO_ROW)), only)
    lasts = np.maximum.reduce([befores, afters, keys])
    is_unread = is_faulty | np.isin(befores, list(pool.faults)) | np.isin(lasts, list(pool.faults))
    is_named = changes.carry("key") & to_mask(pool.identities_of(lasts).is_valid())
    is_named &= matcher.is_told_by(plan.identity)
    rows, by_row = pool.table(), defaultdict(list)
    for match in matcher.on(rows):
        by_row[match.row].append(match)

    for n, (before, last) in enumerate(zip(befores.tolist(), lasts.tolist(), strict=True)):
        record, theirs = changes.record(n), [*by_row.get(before, ()), *by_row.get(last, ())]
        listed = matcher.keys_of(rows, by_row[last]) if last in by_row else set()
        mentions = [match for match in theirs if match.is_mention]
        if not is_unread[n]:
            yield Reading(
                record, {c.erasure for c in theirs if c.is_exposed}, True, listed, mentions
            )
        elif matcher.spec.legal_hold:  # The legal hold's date may be the unreadable value.
            yield Reading(record, set(), False, listed)
        else:  # An unreadable record cannot be assumed to be blanked.
            going = {
                c.erasure for c in theirs if c.is_exposed or not (c.held_until or c.is_mention)
            }
            yield Reading(record, going, bool(theirs or is_named[n]), listed, mentions)
