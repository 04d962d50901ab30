"""Tracks copies outside the register where a person may remain: topics, sources, backups."""

import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.receipt import Copy, Receipt
from coexist_platform.erasure.events import read_events
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.project.table_spec import TableSpec

_BYTES_AT_ONCE = 4 * 10**6


def listed_copies(ctx: Context, specs: Sequence[TableSpec], receipt: Receipt) -> dict[str, Copy]:
    """All current copies. Those already on the receipt keep their status."""
    specs = [source_stream for spec in specs for source_stream in spec.streams]
    details = {f"kafka:{spec.source.topic}": "It has not been searched yet." for spec in specs}
    details |= {f"source:{spec.source_name}": "Erase the person there." for spec in specs}
    details["backups"] = "Let those of the register, its ledger and its event files expire."
    if ctx.project.settings.spark.remote:
        details["spark"] = "Its shuffle files can hold rows until it removes them or restarts."
    if ctx.project.settings.ledger.database:
        details["ledger"] = "Its write-ahead log can hold dead letters until it is recycled."
    if receipt.is_pending:
        readers = (name for t in receipt.tables for name in ctx.ledger.consumers.names(t))
        told = "It may have kept what it read. The feed tells it with a change marked `erased`."
        details |= {f"consumer:{name}": told for name in sorted(readers)}
    copies = {name: Copy(status="outstanding", detail=text) for name, text in details.items()}
    return copies | receipt.copies


def search_topic(
    ctx: Context, spec: TableSpec, matcher: SubjectMatcher, erasures: Collection[int], until: float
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
    matcher: SubjectMatcher,
    erasures: Collection[int],
    until: float,
    found: dict[int, Copy],
) -> str | None:
    problem = None
    cluster, decoder = ctx.sources.cluster(spec.source_name), ctx.sources.decoder(spec)
    extent = cluster.extent(spec.source.topic)
    offsets = dict(extent.starts) if extent else {}
    while extent and extent.lag(offsets) and not found.keys() >= set(erasures):
        if time.monotonic() > until:
            return "It has not been searched to its end. Run `coexist erasures verify`."
        records, ends = cluster.read(extent, offsets, _BYTES_AT_ONCE)
        offsets |= {record.partition: record.offset + 1 for record in records} | ends
        for reading in read_events(SourceStream.of(ctx, spec), matcher, decoder.decode(records)):
            address = reading.record.address
            for erasure in reading.exposes:
                detail = f"The person is in {address}. Let it expire, or delete the records."
                copy = Copy(status="outstanding", detail=detail, at=datetime.now(UTC))
                found.setdefault(erasure, copy)
            if not reading.is_certain:
                problem = problem or f"The record in {address} cannot be decoded."
    return problem
