"""Topics that a router fills from several tables, companies or servers."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.core.names import ROUTER_FIELD
from coexist_platform.ingest.schema.naming import Binding
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch
from coexist_platform.sources.debezium.documents import as_texts, field_of
from coexist_platform.sources.debezium.fields import RowSchema
from coexist_platform.sources.debezium.origin import SourceInfo
from coexist_platform.sources.debezium.topics import topic_name
from coexist_platform.table.stored import StoredTable

UNRECORDED = "?"
"""Stands for the physical tables of rows that were stored before these were recorded."""

RowTest = Callable[[pa.Table], pa.ChunkedArray]


def with_servers(changes: ChangeBatch, stream: Stream) -> tuple[ChangeBatch, Stream]:
    """Adds the column `server`. Each server has its own log, so its positions are set apart."""
    seen = (group.info.server for _, group in changes.first_of_each_group(~changes.has("fault")))
    stream = stream.but(server=stream.server or next(filter(None, seen), ""))
    names = [g.info.server * (g.info.server != stream.server) for g in changes.groups]
    servers = pa.array(names, pa.string()).take(changes["group"])
    if any(names):
        apart = pc.binary_join_element_wise(servers, changes["position"], "/")
        changes = changes.but(
            position=pc.if_else(pc.equal(servers, ""), changes["position"], apart)
        )
    return changes.but(server=servers), stream


def has_several_servers(stream: Stream) -> bool:
    names = stream.physical_tables.keys() - {"", UNRECORDED}
    return len({name.partition("/")[0] for name in names}) > 1


def server_of(position: str | None) -> str:
    return (position or "").rpartition("/")[0]


def with_physical_tables(
    spec: TableSpec,
    checkpoint: Checkpoint,
    changes: ChangeBatch,
    bindings: dict[RowSchema, Binding],
) -> Stream:
    """The source's stream, with each table that has given it a row."""
    stream, members = checkpoint.stream(spec.source_name), changes.numbers("member")
    for number, group in changes.first_of_each_group(
        changes.carry("after") & ~changes.has("fault")
    ):
        if not (name := group.info.physical_table):
            continue
        if _lacks_record(spec, checkpoint.rows, stream, group.info):
            stream = stream.with_physical_table(UNRECORDED)
        schema, documents = group.rows["after"]
        route = stream.physical_table(name).route
        for column, field in bindings[schema].items() if len(schema.routed) == 1 else ():
            if field.is_routed:
                value = as_texts(field_of(documents, field.wire_name))[members[number]].as_py()
                # Any other value may be a row's, which a checkpoint must not hold.
                is_name = value and value.lower() in name.replace("/", ".").lower()
                route = (column, value) if is_name or field.name == ROUTER_FIELD else None
        if name not in stream.physical_tables or route != stream.physical_table(name).route:
            stream = stream.with_physical_table(name, route=route)
    return stream


def is_sole_writer(spec: TableSpec, stream: Stream) -> bool:
    return not spec.has_several_sources and len(stream.physical_tables.keys() - {""}) < 2


def is_shared_with_others(spec: TableSpec, rows: int, stream: Stream, info: SourceInfo) -> bool:
    """Whether the table may have rows from another physical table than this."""
    others = stream.physical_tables.keys() - {"", info.physical_table}
    return bool(info.physical_table and (others or _lacks_record(spec, rows, stream, info)))


def rows_from(store: StoredTable, checkpoint: Checkpoint, info: SourceInfo) -> RowTest | None:
    """A test for the rows that came from this physical table. None if they cannot be told."""
    stream, name = checkpoint.stream(store.spec.source_name), info.physical_table
    if not is_shared_with_others(store.spec, checkpoint.rows, stream, info):
        return lambda rows: pa.chunked_array([pa.repeat(True, len(rows))])
    if not stream.physical_tables or UNRECORDED in stream.physical_tables:
        return None
    if name not in stream.physical_tables:
        return lambda rows: pa.chunked_array([pa.repeat(False, len(rows))])
    routes = [table.route for table in stream.physical_tables.values()]
    if (route := stream.physical_table(name).route) is None or routes.count(route) > 1:
        return None
    column, value = route
    narrow = checkpoint.but(columns=tuple(c for c in checkpoint.columns if c.name == column))
    if any(rows[column].null_count for rows in store.scan(narrow)):
        return None
    return lambda rows: pc.equal(rows[column].cast(pa.string()), value)


def unknown_rows(spec: TableSpec, place: str, cause: str, accepted: str) -> TableStopped:
    remedy = f"Run `coexist resnapshot {spec.name}`, or {accept_command(spec.name)} to {accepted}."
    return TableStopped(StopReason.UNKNOWN_ROWS, place, cause, remedy)


def is_routed(spec: TableSpec, collection: str) -> bool:
    return not spec.source.topic.endswith(topic_name("", *collection.split(".")[-2:]))


def _lacks_record(spec: TableSpec, rows: int, stream: Stream, info: SourceInfo) -> bool:
    is_unrecorded = rows and stream.records_read and not stream.physical_tables.keys() - {""}
    return bool(is_unrecorded and is_routed(spec, info.collection))
