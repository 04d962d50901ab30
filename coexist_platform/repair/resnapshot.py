"""Resnapshot: has the source resend a table, then deletes the rows that were not resent."""

import math
import time
from collections import Counter
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.errors import (
    BadRecord,
    CoexistError,
    StopReason,
    TableStopped,
    UsageError,
)
from coexist_platform.core.reporter import Reporter
from coexist_platform.ingest.catch_up import catch_up
from coexist_platform.ingest.history import is_of
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.ingest.routing import UNRECORDED, is_routed
from coexist_platform.ingest.schema.evolution import require_layout
from coexist_platform.ingest.sweep import sweep
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.snapshots import SnapshotRequest
from coexist_platform.sources.debezium.topics import topic_name
from coexist_platform.table.outside_commits import audit_commits
from coexist_platform.table.stored import StoredTable, Write

DEFAULT_TIMEOUT = 3600

_USUAL_WAIT = 30
# A resnapshot fixes these stops. The others need an operator's decision.
_BROKEN_STREAM = (
    StopReason.LOST_OFFSETS,
    StopReason.NEW_TOPIC,
    StopReason.RESTORED_DATABASE,
    StopReason.EXPIRED_JOURNAL,
    StopReason.UNKNOWN_ROWS,
)


@dataclass(frozen=True)
class Resnapshot:
    table: str
    rows_sent: int
    rows_removed: int


def from_source(store: StoredTable, source: str | None) -> TableSpec:
    """The table's spec for one source, by default the owner of the table's own process."""
    if source:
        store.spec.require_source(source)
    checkpoint, _ = with_handovers(store.spec, store.checkpoint(), store.ledger)
    return store.spec.through(
        source or Owners(store.spec, checkpoint).of_process(store.spec.processes[0])
    )


def resnapshot(ctx: Context, spec: TableSpec, timeout: float, reporter: Reporter) -> Resnapshot:
    """Nothing is removed until every row sent has arrived. After a kill, run it again."""
    with only_request(ctx, spec, timeout):
        return resend_and_sweep(ctx, spec, timeout, reporter)


def only_request(ctx: Context, spec: TableSpec, timeout: float) -> AbstractContextManager[object]:
    path = ctx.project.state_folder / "run" / "snapshots" / f"{spec.name}.lock"
    cause = "Another resnapshot or backfill of it is under way."
    refusal = CoexistError(f"Table {spec.name}", cause, "Wait for that to end.")
    return ctx.ledger.database.lock(path).holding(timeout, refusal)


def resend_and_sweep(
    ctx: Context, spec: TableSpec, timeout: float, reporter: Reporter
) -> Resnapshot:
    if not ctx.active_streams([spec]).count(spec):
        raise UsageError(
            f"Source {spec.source_name}", "It is retired.", "Name another with --source."
        )
    if ctx.ledger.conditions.of(spec.name).paused:
        raise UsageError(f"Table {spec.name}", "It is paused.", "Resume it first.")
    if spec.source.root:
        return _join_anew(ctx, spec)
    request = snapshot_request(
        ctx.sources, spec, ctx.store(spec).checkpoint().stream(spec.source_name)
    )
    _reach_the_present(ctx, spec)
    mark_asked(ctx.store(spec))
    since = ctx.store(spec).checkpoint().sequence
    older_letters = [letter.id for letter in ctx.ledger.dead_letters.open_from(spec)]

    outside = audit_commits(ctx.store(spec).table, ctx.ledger).outside_commits

    offsets = ask(ctx.sources, spec, request, reporter)
    deadline, hint_at = time.monotonic() + timeout, time.monotonic() + _USUAL_WAIT
    while not _has_arrived(ctx, spec, request, since, offsets, older_letters):
        if time.monotonic() > hint_at and ctx.store(spec).checkpoint().sequence == since:
            reporter.say("No rows yet. After a restart, Debezium first waits for any change.")
            hint_at = math.inf
        if time.monotonic() > deadline:
            raise _unfinished(spec, f"it had not arrived after {timeout:.0f} s", "Raise --timeout.")
        time.sleep(0.5)
    with (store := ctx.store(spec)).locked() as writer:
        rows, swept = store.checkpoint().rows, sweep(store, writer, since)
        store.commit(writer, Write.progress_only(store.recounted(swept)))
    ctx.ledger.dead_letters.close(older_letters, "superseded")
    ctx.ledger.audits.acknowledge(spec.name, outside)
    return Resnapshot(spec.name, request.rows_sent or 0, rows - swept.rows)


def _join_anew(ctx: Context, spec: TableSpec) -> Resnapshot:
    store = ctx.store(spec)
    outside = audit_commits(store.table, ctx.ledger).outside_commits
    with store.locked() as writer:
        checkpoint = require_layout(spec, writer, store.checkpoint())
        if (stream := checkpoint.stream(spec.source_name)).topic_id:
            forgotten = checkpoint.with_stream(spec.source_name, stream.at_end_of(None))
            store.commit(writer, Write.progress_only(store.recounted(forgotten)))
    [(_, outcome)] = catch_up(ctx, [spec])
    if outcome.error:
        raise outcome.error
    if not store.checkpoint().stream(spec.source_name).topic_id:
        raise _unfinished(spec, outcome.remark or "it was paused", "See `coexist status`.")
    ctx.ledger.audits.acknowledge(spec.name, outside)
    counts = outcome.progress.counts if outcome.progress else Counter[str]()
    return Resnapshot(spec.name, counts["records"], counts["deleted"])


def mark_asked(store: StoredTable) -> None:
    """Or a snapshot that was cut short would pass for a whole one."""
    spec = store.spec
    with store.locked() as writer:
        checkpoint = require_layout(spec, writer, store.checkpoint())
        stream = checkpoint.stream(spec.source_name)
        excluded = tuple(name for name in stream.excluded if name in spec.source.exclude)
        asked = stream.but(backfill="asked", excluded=excluded)
        store.commit(writer, Write.progress_only(checkpoint.with_stream(spec.source_name, asked)))


def snapshot_request(sources: Sources, spec: TableSpec, stream: Stream) -> SnapshotRequest:
    connector = Connector.of(spec.source_name, sources.settings(spec.source_name))
    if connector is None:
        raise UsageError(
            f"Source {spec.source_name}",
            "Its connector is not known, so it cannot be asked.",
            "Add `connect: {url: ...}` and `connector: {name: ...}` to it in resources/.",
        )
    if failure := connector.failure():
        raise CoexistError(f"Connector {connector.name}", f"It is {failure}.", "Mend it first.")
    settings = connector.settings()
    collections = collections_of(spec, stream, connector.name, settings.get("topic.prefix", ""))
    return SnapshotRequest.of(collections, connector.name, settings)


def collections_of(spec: TableSpec, stream: Stream, connector: str, prefix: str) -> list[str]:
    """Every table that has given rows has to be sent, or its rows would be removed."""
    known = [name.partition("/") for name in stream.physical_tables.keys() - {"", UNRECORDED}]
    if routed := sorted({name for *_, name in known if is_routed(spec, name) or len(known) > 1}):
        if others := sorted({server for server, *_ in known} - {prefix}):
            cause = (
                f"Its topic also has rows from {', '.join(others)}, which {connector} cannot send."
            )
            remedy = "Give each server a topic and a source of its own."
            raise UsageError(f"Table {spec.name}", cause, remedy)
        if UNRECORDED not in stream.physical_tables:
            return routed
        if len(routed) > 1 or not spec.source.table:
            cause = "It does not know which of the source's tables its older rows came from."
            remedy = (
                "If they are from one, name that as `table` under its source. If not, move its "
                "folders in register/ and journal/ away, and have the connector send them all."
            )
            raise UsageError(f"Table {spec.name}", cause, remedy)
    named = spec.source.topic.removeprefix(f"{prefix}.")
    # A topic's name has underscores for whatever Kafka does not allow.
    if spec.source.table and not named.endswith(topic_name("", spec.source.table)):
        return [spec.source.table]
    if named == spec.source.topic:
        cause = f"Its topics start with `{prefix}.`, so it does not write {spec.source.topic}."
        raise UsageError(
            f"Connector {connector}", cause, "Check the source's `connector` in resources/."
        )
    return [named]


def _reach_the_present(ctx: Context, spec: TableSpec) -> None:
    """Ingests what is available. If the stream is broken, skips to its end."""
    [(_, outcome)] = catch_up(ctx, [spec])
    if outcome.error is None:
        return
    extent = ctx.sources.cluster(spec.source_name).extent(spec.source.topic)
    is_broken = isinstance(outcome.error, TableStopped) and outcome.error.reason in _BROKEN_STREAM
    if extent and not is_broken:
        raise outcome.error
    store = ctx.store(spec)
    with store.locked() as writer:
        checkpoint = require_layout(spec, writer, store.checkpoint())
        stream = checkpoint.stream(spec.source_name).at_end_of(extent).but(awaits_snapshot=True)
        store.commit(writer, Write.progress_only(checkpoint.with_stream(spec.source_name, stream)))
    ctx.ledger.conditions.record_success(spec.stream_name)


def _has_arrived(
    ctx: Context,
    spec: TableSpec,
    request: SnapshotRequest,
    since: int,
    offsets: dict[int, int],
    older_letters: list[int],
) -> bool:
    listen(ctx.sources, spec, request, offsets)
    if request.failure:
        raise _unfinished(spec, request.failure, "See Kafka Connect's log.")
    [(_, outcome)] = catch_up(ctx, [spec])
    if outcome.error:
        raise outcome.error
    if any(d.id not in older_letters for d in ctx.ledger.dead_letters.open_from(spec)):
        raise _unfinished(
            spec, "some of its rows were dead-lettered", "See `coexist dead-letters`."
        )
    if request.rows_sent is None:
        return False
    store = ctx.store(spec)
    resent = pc.field("snapshot") & (pc.field("op") != "delete") & is_of(spec)
    return len(store.journal.entries(store.checkpoint(), resent, since)) >= request.rows_sent


def ask(
    sources: Sources, spec: TableSpec, request: SnapshotRequest, reporter: Reporter
) -> dict[int, int]:
    """Returns where the notifications stood."""
    cluster = sources.cluster(spec.source_name)
    heard_until = cluster.extent(request.notification_topic)
    cluster.send(request.signal_topic, *request.signal())
    reporter.say(f"Asked the connector to send {', '.join(request.collections)} again")
    return dict(heard_until.ends) if heard_until else {}


def listen(
    sources: Sources, spec: TableSpec, request: SnapshotRequest, offsets: dict[int, int]
) -> None:
    cluster = sources.cluster(spec.source_name)
    if (extent := cluster.extent(request.notification_topic)) is None:
        return
    records, ends = cluster.read(extent, dict(extent.starts) | offsets, max_bytes=10**7)
    offsets |= {record.partition: record.offset + 1 for record in records} | ends
    payloads = sources.payloads(spec.source_name, topic=request.notification_topic)
    for record in records:
        with suppress(BadRecord):
            request.hear(payloads.read(record.value or b"", "value", dict(record.headers))[0])


def _unfinished(spec: TableSpec, why: str, remedy: str) -> CoexistError:
    cause = f"The snapshot is not complete: {why}. No row was removed."
    return CoexistError(f"Table {spec.name}", cause, f"{remedy} Then run the command again.")
