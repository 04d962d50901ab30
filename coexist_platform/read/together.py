"""Consistent reads of several tables: finds points that reflect the same source commits."""

from collections.abc import Sequence
from contextlib import suppress

from coexist_platform.context import Context
from coexist_platform.core.errors import HistoryUnavailable, Outage, UsageError
from coexist_platform.core.point import Point, When
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.arrivals import Arrivals
from coexist_platform.read.cuts import cut_by_positions, cut_by_transactions
from coexist_platform.read.in_transit import first_unread, recent_transactions


def common_points(ctx: Context, specs: Sequence[TableSpec], as_of: When | None) -> list[Point]:
    _require_comparable(ctx.ledger, specs)
    tables = [Arrivals(ctx.store(spec), as_of) for spec in specs]
    if len({server for table in tables for server in table.servers}) > 1:
        cause = "Their rows come from several servers, which have no commits in common."
        raise UsageError("A read of several tables", cause, "Name tables of one server.")
    with suppress(Outage):  # Positions prove a cut without Kafka, though an earlier one.
        wanted = {name for table in tables for name in table.last_transactions}
        ended = recent_transactions(ctx.sources, specs[0], tables[0].stream, wanted)
        # Asked second, so that it finds what was in Kafka when those had ended.
        unread = [first_unread(ctx.sources, t.stored.spec, t.stream) for t in tables]
        for table, its in zip(tables, unread, strict=True):
            table.unread = its
        if ended and (points := cut_by_transactions(tables, ended)):
            return points
    return cut_by_positions(tables)


def _require_comparable(ledger: Ledger, specs: Sequence[TableSpec]) -> None:
    if len({spec.source_name for spec in specs}) != 1 or any(s.has_several_sources for s in specs):
        cause = "Only the tables of one source have commits in common."
        raise UsageError("A read of several tables", cause, "Name tables that have just that one.")
    letters = ledger.dead_letters.open_counts()
    for spec in specs:
        if letters.get(spec.name):
            cause = "It has dead letters, so it cannot agree with the others."
            remedy = "Replay or discard them; see `coexist dead-letters`."
            raise HistoryUnavailable(f"Table {spec.name}", cause, remedy)
