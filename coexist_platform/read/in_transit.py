"""Asks Kafka what the source has sent that the tables have yet to ingest."""

from collections.abc import Collection, Iterator, Mapping

from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import BadRecord, HistoryUnavailable, Outage
from coexist_platform.core.records import TopicExtent
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.connections import Sources
from coexist_platform.sources.debezium.changes import Op
from coexist_platform.sources.debezium.events import Event, events_of
from coexist_platform.sources.debezium.topics import topic_name, transaction_topics
from coexist_platform.sources.debezium.transactions import (
    Transaction,
    begun_transaction,
    ended_transactions,
)

_WINDOWS = (500, 5_000, 50_000)
"""How many of the transaction topic's last records are read, until the wanted ones are there."""


def recent_transactions(
    sources: Sources, spec: TableSpec, stream: Stream, wanted: Collection[str]
) -> list[Transaction]:
    """Those that have ended, from before the wanted ones on. Empty without metadata in order."""
    ended = list[Transaction]()
    for ended, _ in _markers(sources, spec, stream):
        if {one.id for one in ended} >= set(wanted):
            break
    return ended


def last_transactions(
    sources: Sources, spec: TableSpec, checkpoint: Checkpoint
) -> tuple[list[Transaction], str | None]:
    """The last few that have ended, and the one that has begun since, if any."""
    return next(_markers(sources, spec, checkpoint.stream(spec.source_name)), ([], None))


def is_fed_by(spec: TableSpec, stream: Stream, collection: str) -> bool:
    """Whether the table has the changes that the metadata counts under that name."""
    name = topic_name("", *collection.split(".")[-2:])
    known = (one.partition("/")[2] for one in stream.physical_tables)
    return collection in known or f".{spec.source.topic}".endswith(name)


def _markers(
    sources: Sources, spec: TableSpec, stream: Stream
) -> Iterator[tuple[list[Transaction], str | None]]:
    """From further and further back."""
    cluster = sources.cluster(spec.source_name)
    extents = cluster.extents(transaction_topics(spec.source.topic, stream.server)).values()
    extent = next((one for one in extents if isinstance(one, TopicExtent)), None)
    if extent is None or len(extent.ends) > 1:
        return
    payloads = sources.payloads(spec.source_name, topic=extent.topic)
    for start in dict.fromkeys(max(extent.starts[0], extent.ends[0] - n) for n in _WINDOWS):
        records = cluster.read(extent, {0: start}, 10**9)[0]
        try:
            ended = ended_transactions(records, payloads)
        except BadRecord:
            yield [], None
            return
        yield ended, begun_transaction(records[-1], payloads) if records else None


def first_unread(sources: Sources, spec: TableSpec, stream: Stream) -> dict[int, Event | None]:
    """For each partition, its first change that the table has not ingested."""
    topic = sources.cluster(spec.source_name).extent(spec.source.topic)
    if not (stream.topic and topic and stream.follows(topic)):
        raise Outage(
            f"Table {spec.name}", "It is not following its topic.", "See `coexist status`."
        )
    found = {p: next(_changes(sources, spec, topic, p, stream.offsets), None) for p in topic.ends}
    if any(event and event.op is Op.SNAPSHOT for event in found.values()):
        raise unfinished(spec.name)
    return found


def unfinished(table: str) -> HistoryUnavailable:
    cause = "Its snapshot may not have ended by the last source commit that all the tables share."
    return HistoryUnavailable(f"Table {table}", cause, "Try again after the source's next commit.")


def _changes(
    sources: Sources, spec: TableSpec, topic: TopicExtent, partition: int, read: Mapping[int, int]
) -> Iterator[Event]:
    cluster, decoder = sources.cluster(spec.source_name), sources.decoder(spec)
    offset = max(read.get(partition, 0), topic.starts[partition])
    while records := cluster.read(topic, {**topic.ends, partition: offset}, max_bytes=1)[0]:
        event, offset = events_of(decoder.decode(records[:1]))[0], records[0].offset + 1
        if not event.is_readable or not (event.is_tombstone or event.op is Op.NOTHING):
            yield event
