"""Has the source send the rows that no change has told of: a new table's, or a new column's."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.ingest.catch_up import catch_up
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.repair.resnapshot import (
    ask,
    listen,
    mark_asked,
    only_request,
    resend_and_sweep,
    snapshot_request,
)
from coexist_platform.sources.capture import SourceCapture
from coexist_platform.sources.databases.capture import wake_connector
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.sources.debezium.snapshots import SnapshotRequest
from coexist_platform.table.stored import Write

_WAIT = 2
_SLACK_MS = 5000
"""An approval takes a moment to reach the connector."""


def due_backfills(ctx: Context, specs: Iterable[TableSpec]) -> Iterator[TableSpec]:
    """Each table through each source that owes it rows."""
    first_snapshot_ms = cache(partial(_first_snapshot_ms, ctx))
    for spec in (spec for spec in ctx.active_streams(specs) if spec.source.topic):
        stream = _stream(ctx, spec, spec.source_name)
        if stream is None:
            continue
        if stream.backfill in ("due", "asked") or stream.readmitted(spec.source.exclude):
            yield spec
        elif stream.backfill is None and stream.snapshot is None:
            approved_ms = _in_ms(ctx.project.approvals[spec.name].at) + _SLACK_MS
            if approved_ms > first_snapshot_ms(spec.source_name):
                yield spec
        elif _has_gap(ctx, spec, stream):
            yield spec


def can_backfill(ctx: Context, spec: TableSpec, capture: SourceCapture) -> bool:
    """A change that the source does not yet publish would be missed."""
    stream = ctx.store(spec).checkpoint().stream(spec.source_name)
    condition = ctx.ledger.conditions.of(spec.stream_name)
    can_signal = "kafka" in capture.settings.get("signal.enabled.channels", "")
    is_held_up = condition.paused or condition.problem or any(capture.gaps(spec, stream))
    would_fail_again = stream.backfill == "asked" and ctx.ledger.dead_letters.open_from(spec)
    return can_signal and not (is_held_up or would_fail_again or capture.is_down)


def backfill(ctx: Context, spec: TableSpec, timeout: float, reporter: Reporter) -> None:
    """In chunks between the other tables' changes, where the connector can do that."""
    with only_request(ctx, spec, timeout):
        _catch_up(ctx, spec)
        if any(due_backfills(ctx, [spec])):  # Its topic may have had a snapshot after all.
            _backfill(ctx, spec, timeout, reporter)


def _backfill(ctx: Context, spec: TableSpec, timeout: float, reporter: Reporter) -> None:
    store, source = ctx.store(spec), spec.source_name
    before = store.checkpoint().stream(source)
    request = snapshot_request(ctx.sources, spec, before)
    request.is_incremental = request.allows_incremental and not spec.append_only
    if request.is_incremental and not _has_gap(ctx, spec, before):
        mark_asked(store)
        _await(ctx, spec, request, timeout, reporter)
        # An update can take its row out of a chunk, and lack a large value that only that had.
        if not (request.failure or ctx.ledger.dead_letters.open_from(spec)):
            with store.locked() as writer:
                checkpoint = store.checkpoint()
                if (stream := checkpoint.stream(source)).backfill == "asked":
                    done = checkpoint.with_stream(source, stream.but(backfill="done"))
                    store.commit(writer, Write.progress_only(done))
            return
    resend_and_sweep(ctx, spec, timeout, reporter)


def _await(
    ctx: Context, spec: TableSpec, request: SnapshotRequest, timeout: float, reporter: Reporter
) -> None:
    offsets, deadline = ask(ctx.sources, spec, request, reporter), time.monotonic() + timeout
    while request.rows_sent is None and not request.failure:
        if time.monotonic() > deadline:
            cause = f"The source had not sent its rows after {timeout:.0f} s."
            raise CoexistError(f"Table {spec.name}", cause, "See Kafka Connect's log.")
        if database := ctx.sources.database(spec.source_name):
            wake_connector(SourceDatabase(database))
        time.sleep(_WAIT)
        listen(ctx.sources, spec, request, offsets)
    _catch_up(ctx, spec)


def _catch_up(ctx: Context, spec: TableSpec) -> None:
    [(_, outcome)] = catch_up(ctx, [spec])
    if outcome.error:
        raise outcome.error


def _has_gap(ctx: Context, spec: TableSpec, stream: Stream) -> bool:
    """Whether it was dropped and added again. Its topic then lacks the changes in between."""
    drop = ctx.project.drops.get(spec.name)
    is_older = drop and (stream.snapshot is None or stream.snapshot.time_ms < _in_ms(drop.at))
    return bool(is_older and stream.backfill != "done")


def _first_snapshot_ms(ctx: Context, source: str) -> float:
    """When the connector took its own, going by the first table that needed no other."""
    project, latest = ctx.project, math.inf
    for spec in sorted(project.tables.values(), key=lambda spec: project.approvals[spec.name].at):
        stream = _stream(ctx, spec, source) if source in spec.topic_sources else None
        if stream and stream.snapshot:
            latest = min(latest, stream.first_snapshot_ms or stream.snapshot.time_ms)
            if stream.backfill is None:
                break
    return latest


def _stream(ctx: Context, spec: TableSpec, source: str) -> Stream | None:
    with suppress(CoexistError, OSError):  # `files_intact` tells of it.
        return ctx.store(spec).checkpoint().stream(source)
    return None


def _in_ms(moment: datetime) -> float:
    return moment.timestamp() * 1000
