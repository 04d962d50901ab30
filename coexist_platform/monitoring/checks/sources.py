"""Checks of the path from source to table: replication slot, connector and Kafka."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial, wraps
from statistics import fmean

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.records import TopicExtent
from coexist_platform.core.units import count, format_duration, format_seconds, format_size
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.databases.slots import ReplicationSlot, replication_slots
from coexist_platform.sources.debezium.connect import Connector
from coexist_platform.sources.debezium.topics import heartbeat_topics
from coexist_platform.table.join_extent import join_extent

NOT_RUNNING = Verdict.unchecked("The embedded Kafka is not running.")
_SHARE_OF_RETENTION = 0.5
_USUAL_SLOT_SIZE = 10 * 10**9


@dataclass(frozen=True)
class _Backlog:
    extent: TopicExtent
    offsets: Mapping[int, int]
    age: float
    """Seconds since Kafka received the oldest record that the table has not ingested."""
    record_size: float


Check = Callable[[Inspection, TableSpec], Verdict]


def of_each_source(check: Check) -> Check:
    """Run a check for each source that is not retired. It fails if any of them fails."""

    @wraps(check)
    def checked(inspection: Inspection, spec: TableSpec) -> Verdict:
        streams = inspection.ctx.active_streams([spec])
        verdicts = {one.source_name: check(inspection, one) for one in streams}
        shown = {name: v for name, v in verdicts.items() if not v.passed} or verdicts
        prefix = "{}: " * spec.has_several_sources
        message = " ".join(prefix.format(name) + verdict.message for name, verdict in shown.items())
        names = {name for verdict in verdicts.values() for name in verdict.figures}
        figures = {name: max(v.figures.get(name, 0) for v in verdicts.values()) for name in names}
        is_passed = all(verdict.passed for verdict in verdicts.values())
        caveat = next((v.caveat for v in shown.values() if v.caveat), None)
        return Verdict(is_passed, message or "Its source is retired.", figures, caveat)

    return checked


def of_each_topic(check: Check) -> Check:
    """The same, for a check that a joined source leaves to its inputs."""

    @wraps(check)
    def checked(inspection: Inspection, spec: TableSpec) -> Verdict:
        if inputs := spec.source.inputs:
            return Verdict(True, f"It is checked for its inputs: {', '.join(inputs)}.")
        return check(inspection, spec)

    return of_each_source(checked)


@of_each_source
def lag(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No change has waited longer than `max_lag`, and the source's connector is alive."""
    allowed = spec.max_lag + (spec.commit_interval or timedelta(0))
    if spec.source.root:
        return _lateness(*_behind_inputs(inspection.ctx, spec), allowed)
    if not inspection.has_kafka(spec.source_name):
        return NOT_RUNNING
    backlog = _backlog(inspection, spec)
    records, age = (backlog.extent.lag(backlog.offsets), backlog.age) if backlog else (0, 0)
    if not (verdict := _lateness(records, age, allowed)).passed:
        return verdict
    figures = verdict.figures
    connector = connector_of(inspection, spec)
    if connector and (failure := inspection.once(("state", spec.source_name), connector.failure)):
        message = f"The connector {connector.name} is {failure}. See Kafka Connect's log."
        return Verdict(False, message, figures)
    topics = heartbeat_topics(spec.source.topic)
    beat = inspection.once((spec.source_name, topics), partial(_silence, inspection.ctx, spec))
    if beat and not records and beat[1] > spec.max_lag.total_seconds():
        message = (
            f"The connector's last heartbeat, in {beat[0]}, is older than `max_lag`. "
            "Check that it runs, and that `heartbeat.interval.ms` is well below `max_lag`."
        )
        return Verdict(False, message, figures)
    if not connector and not beat:
        why = "Not checked: whether its connector runs. Add `connect` to the source, or heartbeats."
        return Verdict(True, f"{verdict.message} {why}", figures, "unchecked")
    return verdict


def _lateness(records: int, age: float, allowed: timedelta) -> Verdict:
    figures: Figures = {"records": records, "seconds": round(age, 1)}
    if age <= allowed.total_seconds():
        summary = f"{count(records, 'record')} unread." if records else "Caught up."
        return Verdict(True, summary, figures)
    message = (
        f"{count(records, 'record')} unread, the oldest for {format_seconds(age)}, where "
        f"{format_duration(allowed)} is allowed. `coexist status` says what holds it up."
    )
    return Verdict(False, message, figures)


def _behind_inputs(ctx: Context, spec: TableSpec) -> tuple[int, float]:
    """How many of their changes a join has yet to take, and the seconds since the first."""
    stream, inputs = ctx.store(spec).checkpoint().stream(spec.source_name), ctx.inputs(spec)
    if (extent := join_extent(spec, [store.checkpoint() for store in inputs])) is None:
        return 0, 0
    if stream.topic_id == extent.topic_id:
        firsts = (
            (store.journal, max(at + 1, store.journal.horizon().sequence))
            for number, store in enumerate(inputs)
            if (at := stream.offsets[number]) < extent.ends[number]
        )
        since = min(
            ((journal.written_ms(n) or 0) / 1000 for journal, n in firsts), default=math.inf
        )
        return extent.lag(stream.offsets), max(0, time.time() - since)
    # All its rows are due, since it was approved or since its root got its first.
    first_ms = inputs[0].journal.written_ms(1) or 0
    since = max(first_ms / 1000, ctx.project.approvals[spec.name].at.timestamp())
    return extent.lag({}), max(0, time.time() - since)


@of_each_topic
def kafka_retention(inspection: Inspection, spec: TableSpec) -> Verdict:
    """Kafka is not about to drop records that the table has yet to read."""
    if not inspection.has_kafka(spec.source_name):
        return NOT_RUNNING
    if (backlog := _backlog(inspection, spec)) is None:
        return Verdict(True, "Its topic does not exist yet.")
    if not backlog.extent.lag(backlog.offsets) and backlog.offsets:
        return Verdict(True, "No record is unread.", {"share_of_retention": 0})
    kept = inspection.ctx.sources.cluster(spec.source_name).retention(spec.source.topic)
    used, extent = backlog.age / kept.seconds if kept.seconds else 0, backlog.extent
    for partition, end in extent.ends.items():
        start, offset = extent.starts[partition], backlog.offsets.get(partition, 0)
        if offset < start:
            remedy = f"Run `coexist resnapshot {spec.name}`."
            return Verdict(False, f"Kafka has dropped records that the table never read. {remedy}")
        # Kafka does not report a partition's size. Either estimate can be too high, if the topic
        # is compressed or was trimmed by time, so the lower one is used.
        if kept.size and 0 < start < end:
            by_size = (end - offset) * backlog.record_size / kept.size
            used = max(used, min(by_size, (end - offset) / (end - start)))
    figures: Figures = {"share_of_retention": round(used, 3)}
    message = f"Unread records have used {used:.0%} of the topic's retention."
    if used < _SHARE_OF_RETENTION:
        return Verdict(True, message, figures)
    remedy = "Let the table catch up, or lengthen the topic's retention."
    return Verdict(False, f"{message} {remedy}", figures)


@of_each_topic
def replication_slot(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No replication slot retains enough WAL to threaten the source database's disk."""
    source = spec.source_name
    slots = inspection.once(("slots", source), partial(_slots, inspection, spec))
    if slots is None:
        return Verdict.unchecked("If the source is PostgreSQL, add `database` to it in resources/.")
    if not slots:
        return Verdict(
            True, "The source's database has no replication slot.", {"retained_bytes": 0}
        )
    limit = inspection.ctx.project.source(source).max_slot_size
    figures: Figures = {"retained_bytes": slots[0].retained}
    for slot in slots:
        if slot.is_overrun:
            message = (
                f"In {source}, the slot {slot.name} has passed `max_slot_wal_keep_size`. If its "
                "connector cannot go on, drop the slot and resnapshot the source's tables."
            )
            return Verdict(False, message, figures)
        if bound := _bound_passed(slot, limit):
            remedy = (
                "Turn on its connector's heartbeats, and end any long transaction."
                if slot.is_active
                else "Nothing reads it: start its connector, or drop it."
            )
            cause = f"keeps {format_size(slot.retained)} of log, more than {bound}."
            return Verdict(False, f"In {source}, the slot {slot.name} {cause} {remedy}", figures)
    return Verdict(True, f"At most {format_size(figures['retained_bytes'])} is kept.", figures)


def _bound_passed(slot: ReplicationSlot, limit: int | None) -> str | None:
    """PostgreSQL cannot tell how much disk is free, but a small database may have a small one."""
    if slot.room is not None and slot.retained > slot.room:
        return "half of `max_slot_wal_keep_size`"
    if limit is None and slot.retained > slot.usual_size:
        return "the database and its usual log take"
    return "`max_slot_size`" if slot.retained > (limit or _USUAL_SLOT_SIZE) else None


def _backlog(inspection: Inspection, spec: TableSpec) -> _Backlog | None:
    ctx, source = inspection.ctx, spec.source_name
    cluster = ctx.sources.cluster(source)
    stream, seen = ctx.store(spec).checkpoint().stream(source), inspection.topic(spec)
    if isinstance(seen, CoexistError):
        raise seen
    if seen and stream.has_reached(seen):
        return _Backlog(seen, stream.offsets, 0, 0)
    # Asked again, since older end offsets could make the table seem ahead of its topic.
    if (extent := seen and cluster.extent(spec.source.topic)) is None:
        return None
    offsets = stream.offsets if stream.follows(extent) else {}
    held = {p: max(start, offsets.get(p, 0)) for p, start in extent.starts.items()}
    firsts, _ = cluster.read(extent, held, max_bytes=100_000)
    times = [record.timestamp_ms / 1000 for record in firsts if record.timestamp_ms > 0]
    size = fmean(record.size for record in firsts) if firsts else 0
    return _Backlog(extent, offsets, max(0, time.time() - min(times)) if times else 0, size)


def connector_of(inspection: Inspection, spec: TableSpec) -> Connector | None:
    name = spec.source_name
    return inspection.once(("connector", name), partial(inspection.ctx.sources.connector, name))


def _silence(ctx: Context, spec: TableSpec) -> tuple[str, float] | None:
    """The connector's heartbeat topic, and the seconds since its last record."""
    cluster = ctx.sources.cluster(spec.source_name)
    for topic, extent in cluster.extents(heartbeat_topics(spec.source.topic)).items():
        if not isinstance(extent, CoexistError) and any(extent.ends.values()):
            beat_ms = cluster.last_time_ms(extent)
            return topic, math.inf if beat_ms is None else time.time() - beat_ms / 1000
    return None


def _slots(inspection: Inspection, spec: TableSpec) -> list[ReplicationSlot] | None:
    ctx, source = inspection.ctx, spec.source_name
    is_running = ctx.project.source(source).database or inspection.has_kafka(source)
    database = ctx.sources.database(source) if is_running else None
    if database is None:
        return None
    return replication_slots(database) if database.url.startswith("postgres") else []
