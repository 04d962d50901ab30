"""Consistent reads of several tables: finds points that reflect the same source commits."""

from collections.abc import Sequence
from contextlib import suppress

from coexist_platform.context import Context
from coexist_platform.core.errors import HistoryUnavailable, Outage, UsageError
from coexist_platform.core.point import Point, When
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.arrivals import Arrivals
from coexist_platform.read.cuts import cut_by_positions, cut_by_transactions, cut_by_waiting
from coexist_platform.read.in_transit import first_unread, recent_transactions
from coexist_platform.sources.connections import Sources
from coexist_platform.table.stored import StoredTable

_MOST_CHANGES = 100_000
"""How far back a query looks, so that its cost does not grow with the journal."""


def common_points(ctx: Context, specs: Sequence[TableSpec], as_of: When | None) -> list[Point]:
    _require_comparable(ctx.ledger, specs)
    tables = [Arrivals(ctx.store(spec), as_of) for spec in specs]
    if _has_several_servers(tables):
        cause = "Their rows come from several servers, which have no commits in common."
        raise UsageError("A read of several tables", cause, "Name tables of one server.")
    return _cut_by_kafka(ctx.sources, tables) or cut_by_positions(tables)


def nearest_common_points(
    project: Project, stores: Sequence[StoredTable], as_of: When | None
) -> dict[str, Point]:
    """For a query, which is not refused. Empty if no recent commit is known to be common."""
    tables = [Arrivals(store, as_of, _MOST_CHANGES) for store in stores]
    if _has_several_servers(tables):
        return {}
    with Sources(project) as sources:
        is_live = all(table.stream.topic_id for table in tables)
        has_kafka = is_live and sources.has_kafka(stores[0].spec.source_name)
        points = (has_kafka and _cut_by_kafka(sources, tables)) or cut_by_waiting(tables)
    if any(point.sequence - point.unchanged_through >= _MOST_CHANGES for point in points):
        return {}
    return {store.name: point for store, point in zip(stores, points, strict=True)}


def _has_several_servers(tables: Sequence[Arrivals]) -> bool:
    return len({server for table in tables for server in table.servers}) > 1


def _cut_by_kafka(sources: Sources, tables: Sequence[Arrivals]) -> list[Point] | None:
    """Also tells each table what waits for it."""
    with suppress(Outage):  # Positions prove a cut without Kafka, though an earlier one.
        wanted = {name for table in tables for name in table.last_transactions}
        ended = recent_transactions(sources, tables[0].stored.spec, tables[0].stream, wanted)
        # Asked second, so that it finds what was in Kafka when those had ended.
        unread = [first_unread(sources, table.stored.spec, table.stream) for table in tables]
        for table, its in zip(tables, unread, strict=True):
            table.unread = its
        if ended:
            return cut_by_transactions(tables, ended)
    return None


def _require_comparable(ledger: Ledger, specs: Sequence[TableSpec]) -> None:
    if len({spec.source_name for spec in specs}) != 1 or any(s.has_several_sources for s in specs):
        cause = "Only the tables of one source have commits in common."
        raise UsageError("A read of several tables", cause, "Name tables that have just that one.")
    for spec in (spec for spec in specs if spec.inputs):
        cause = f"{spec.name} is joined, and does not record its source's commits."
        raise UsageError("A read of several tables", cause, "Name the tables that it is made of.")
    letters = ledger.dead_letters.open_counts()
    for spec in specs:
        if letters.get(spec.name):
            cause = "It has dead letters, so it cannot agree with the others."
            remedy = "Replay or discard them; see `coexist dead-letters`."
            raise HistoryUnavailable(f"Table {spec.name}", cause, remedy)
