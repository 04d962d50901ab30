"""Searches Kafka's topics for erased people, and deletes the records that everybody has read."""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.receipt import Copy, Receipt
from coexist_platform.core.records import TopicExtent
from coexist_platform.erasure.copies import topic_copy
from coexist_platform.erasure.events import read_events
from coexist_platform.erasure.subjects import concerns, matcher_for
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ledger.suppressions import SuppressionList
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch

_BYTES_AT_ONCE = 4 * 10**6
GLANCE = 5
"""In seconds. A topic is read to its end only on request, since that can take hours."""
_DELETED = (
    "The records that every consumer had read were deleted, and none of the rest has anything that "
    "should be gone. The broker keeps their bytes until it removes their segment."
)


def clearable_topics(ctx: Context, specs: Iterable[TableSpec]) -> set[str]:
    """The copies that an erasure may delete records from, if their broker is switched on."""
    return {
        topic_copy(one) for spec in specs for one in spec.topic_streams if _is_clearable(ctx, one)
    }


def _is_clearable(ctx: Context, stream: TableSpec) -> bool:
    kafka = ctx.project.source(stream.source_name).kafka
    return kafka.delete_records if kafka else ctx.sources.has_kafka(stream.source_name)


def with_topics(
    ctx: Context,
    specs: Sequence[TableSpec],
    listed: SuppressionList,
    receipts: Sequence[Receipt],
    *,
    may_delete: bool,
) -> Iterator[Receipt]:
    """Either a glance, after which records may be deleted, or else a search to the end."""
    found: dict[tuple[int, str], Copy] = {}
    until = time.monotonic() + GLANCE if may_delete else math.inf
    for stream in (stream for spec in specs for stream in spec.topic_streams):
        matcher = matcher_for(ctx.store(stream.through(stream.first_source)), listed)
        numbers = [receipt.erasure for receipt in receipts if concerns(receipt, stream)]
        copies = _searched(ctx, stream, matcher, numbers, until) if numbers else {}
        is_open = any(copy.status == "outstanding" for copy in copies.values())
        if is_open and may_delete and _is_clearable(ctx, stream):
            copies = _cleared(ctx, stream, matcher, copies)
        for number, copy in copies.items():
            # Two tables may read one topic.
            if copy.status == "outstanding" or (number, topic_copy(stream)) not in found:
                found[number, topic_copy(stream)] = copy
    for receipt in receipts:
        copies_now = dict(receipt.copies)
        for name, was in receipt.copies.items():
            copy = found.get((receipt.erasure, name), was)
            # An attestation stands unless the person is found.
            is_vouched = was.attested and copy.status == "outstanding" and not copy.at
            is_as_before = was.status == copy.status == "verified"
            copies_now[name] = was if is_vouched or is_as_before else copy
        yield receipt.but(copies=copies_now, event="copies searched")


def read_topic(
    ctx: Context, stream: TableSpec, extent: TopicExtent, starts: Mapping[int, int], until: float
) -> Iterator[ChangeBatch | None]:
    """Ends with None if the time runs out."""
    offsets, decoder = dict(starts), None
    while extent.lag(offsets):
        if time.monotonic() > until:
            yield None
            return
        records, ends = ctx.sources.cluster(stream.source_name).read(
            extent, offsets, _BYTES_AT_ONCE
        )
        offsets |= {record.partition: record.offset + 1 for record in records} | ends
        yield (decoder := decoder or ctx.sources.decoder(stream)).decode(records)


def _cleared(
    ctx: Context, stream: TableSpec, matcher: SubjectMatcher | None, copies: dict[int, Copy]
) -> dict[int, Copy]:
    try:
        behind = _delete_read_records(ctx, stream)
    except CoexistError as error:
        why = f"Its records could not be deleted. {error.cause}"
    else:
        why = f"These have yet to read it: {', '.join(behind)}." if behind else ""
        copies = _searched(ctx, stream, matcher, copies, time.monotonic() + GLANCE)
    return {
        n: copy.but(
            detail=_DELETED if copy.status == "verified" else f"{copy.detail} {why}".strip()
        )
        for n, copy in copies.items()
    }


def _delete_read_records(ctx: Context, stream: TableSpec) -> list[str]:
    """Returns the tables and consumer groups that have not read the topic to its end."""
    cluster = ctx.sources.cluster(stream.source_name)
    if (extent := cluster.extent(stream.source.topic)) is None:
        return []
    readers = {f"group {name}": its for name, its in cluster.groups_reading(extent.topic).items()}
    readers |= _table_offsets(ctx, extent)
    reached = (
        {p: min(its.get(p, 0) for its in readers.values()) for p in extent.ends} if readers else {}
    )
    cluster.delete_records(extent, reached)
    return sorted(
        name
        for name, its in readers.items()
        if any(its.get(p, 0) < end for p, end in extent.ends.items() if end > extent.starts[p])
    )


def _table_offsets(ctx: Context, extent: TopicExtent) -> Iterator[tuple[str, dict[int, int]]]:
    """A table that waits for approval counts, and so does a broken file, whose topic is unknown."""
    project = ctx.project
    yield from ((f"table {name}", {}) for name in project.broken)
    for spec in ctx.active_streams([*project.tables.values(), *project.written.values()]):
        if spec.source.topic == extent.topic:
            stream = ctx.store(spec).checkpoint().stream(spec.source_name)
            is_this = (stream.topic, stream.topic_id) == (extent.topic, extent.topic_id)
            yield f"table {spec.stream_name}", stream.offsets if is_this else {}


def _searched(
    ctx: Context,
    spec: TableSpec,
    matcher: SubjectMatcher | None,
    erasures: Collection[int],
    until: float,
) -> dict[int, Copy]:
    """Reads the topic from its start, until everyone is found or the timeout passes."""
    found: dict[int, Copy] = {}
    try:
        problem = _search(ctx, spec, matcher, erasures, until, found)
    except CoexistError as error:
        problem = f"It could not be read. {error.cause}"
    if problem:
        rest = Copy(status="outstanding", detail=problem)
    else:
        detail = "Every record was decoded, and none has anything that should be gone."
        rest = Copy(status="verified", detail=detail, at=datetime.now(UTC))
    return {erasure: found.get(erasure, rest) for erasure in erasures}


def _search(
    ctx: Context,
    spec: TableSpec,
    matcher: SubjectMatcher | None,
    erasures: Collection[int],
    until: float,
    found: dict[int, Copy],
) -> str | None:
    problem, extent = None, ctx.sources.cluster(spec.source_name).extent(spec.source.topic)
    for changes in read_topic(ctx, spec, extent, extent.starts, until) if extent else ():
        if matcher is None:
            return f"It has records, and {spec.name} has no columns yet to read them by."
        if changes is None:
            return "It has not been searched to its end. Run `coexist erasures verify`."
        for reading in read_events(SourceStream.of(ctx, spec), matcher, changes):
            address = reading.record.address
            for erasure in reading.exposes:
                detail = f"The person is in {address}. Let it expire, or delete the records."
                copy = Copy(status="outstanding", detail=detail, at=datetime.now(UTC))
                found.setdefault(erasure, copy)
            if not reading.is_certain:
                problem = problem or f"The record in {address} cannot be decoded."
        if found.keys() >= set(erasures):
            break
    return problem
