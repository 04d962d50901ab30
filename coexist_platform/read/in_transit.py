"""Asks Kafka which source transactions may have reached the tables only in part."""

from collections.abc import Iterator, Mapping

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError, HistoryUnavailable, Outage
from coexist_platform.core.point import SourceCommit
from coexist_platform.core.records import TopicExtent
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.debezium.changes import Op
from coexist_platform.sources.debezium.events import Event, events_of
from coexist_platform.sources.debezium.topics import heartbeat_topics

# A connector sends in the source's order, but one topic's records can overtake another's. A commit
# has arrived whole once the connector has been heard from this long after its last record.
_SETTLING_MS = 2000


def commits_in_transit(
    ctx: Context, source: str, checkpoints: Mapping[str, Checkpoint]
) -> list[SourceCommit]:
    """The first source commit in each partition that is unread, or too recent to be complete.

    Checks all of the source's tables, since a long transaction may be writing to any of them.
    """
    specs = [s.through(source) for s in ctx.project.tables.values() if source in s.sources]
    cluster, seen = ctx.sources.cluster(source), ctx.sources.look(specs)
    for name, checkpoint in checkpoints.items():
        stream, topic = checkpoint.stream(source), seen[name]
        if not (stream.topic and isinstance(topic, TopicExtent) and stream.follows(topic)):
            raise Outage(f"Table {name}", "It is not following its topic.", "See `coexist status`.")
    beats = cluster.extents(name for spec in specs for name in heartbeat_topics(spec.source.topic))
    extents = [e for e in (*beats.values(), *seen.values()) if isinstance(e, TopicExtent)]
    heard_ms = max(cluster.last_time_ms(extent) or 0 for extent in extents)

    commits = []
    # Fetch the end offsets again: `heard_ms` vouches only for offsets read after it.
    for name, topic in ctx.sources.look(specs).items():
        if isinstance(topic, CoexistError) and name in checkpoints:
            raise topic
        if isinstance(topic, TopicExtent):
            offsets = cluster.offsets_at(topic, heard_ms - _SETTLING_MS)
            if name in checkpoints:
                read = checkpoints[name].stream(source).offsets
                offsets = {p: min(offset, read.get(p, 0)) for p, offset in offsets.items()}
            events = _first_events(
                ctx.sources, next(s for s in specs if s.stream_name == name), topic, offsets
            )
            commits += [_commit_of(name, e) for e in events if name in checkpoints or _is_placed(e)]
    return commits


def source_commit(
    table: str, position: str | None, transaction: str | None, time_ms: int | None
) -> SourceCommit:
    if not position or not transaction:
        cause = "Its events do not say which transaction they belong to."
        remedy = "Keep Debezium's `source` in them; for MySQL, turn on GTIDs."
        raise HistoryUnavailable(f"Table {table}", cause, remedy)
    return SourceCommit(position=position, transaction=transaction, time_ms=time_ms or 0)


def unfinished(table: str) -> HistoryUnavailable:
    cause = "Its snapshot may not have ended by the last source commit that all the tables share."
    remedy = "Try again later. A quiet source needs Debezium's heartbeats to show that."
    return HistoryUnavailable(f"Table {table}", cause, remedy)


def _first_events(
    sources: Sources, spec: TableSpec, topic: TopicExtent, offsets: Mapping[int, int]
) -> Iterator[Event]:
    cluster, decoder = sources.cluster(spec.source_name), sources.decoder(spec)
    for partition, offset in offsets.items():
        while offset < topic.ends[partition]:
            records, _ = cluster.read(topic, {**topic.ends, partition: offset}, max_bytes=1)
            if not records:
                break
            event, offset = events_of(decoder.decode(records[:1]))[0], records[0].offset + 1
            if not event.is_readable or not (event.is_tombstone or event.op is Op.NOTHING):
                yield event
                break


def _is_placed(event: Event) -> bool:
    return event.op is not Op.SNAPSHOT and bool(event.origin.position and event.origin.transaction)


def _commit_of(table: str, event: Event) -> SourceCommit:
    if event.op is Op.SNAPSHOT:
        raise unfinished(table)
    origin = event.origin
    return source_commit(table, origin.position, origin.transaction, origin.time_ms)
