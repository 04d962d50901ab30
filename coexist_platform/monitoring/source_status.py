"""Adds to the tables' status what only their connectors and databases can tell."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.status import TableStatus
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.new_tables import offer_of_new_tables
from coexist_platform.repair.backfill import can_backfill, due_backfills


def with_sources(
    ctx: Context, statuses: Sequence[TableStatus]
) -> tuple[list[TableStatus], list[str]]:
    """Also gives an offer for each source that has new tables."""
    project, inspection, offers = ctx.project, Inspection(ctx), []
    running = {s.table: s for s in statuses if s.state in ("caught_up", "behind", "waiting")}
    specs = [project.tables[name] for name in running]
    owed = {spec.stream_name for spec in due_backfills(ctx, specs)}
    for spec in (spec for spec in ctx.active_streams(specs) if spec.source.topic):
        with suppress(CoexistError):  # The checks tell of a server that does not answer.
            status = running[spec.name]
            running[spec.name] = _amended(
                inspection, spec, status, is_owed=spec.stream_name in owed
            )
    for source in {source for spec in project.tables.values() for source in spec.sources}:
        with suppress(CoexistError):
            tables = inspection.capture(source).tables.values()
            offers.append(offer_of_new_tables(project, source, tables))
    return [running.get(s.table, s) for s in statuses], list(filter(None, offers))


def _amended(
    inspection: Inspection, spec: TableSpec, status: TableStatus, *, is_owed: bool
) -> TableStatus:
    ctx, capture = inspection.ctx, inspection.capture(spec.source_name)
    if not (capture.connector or capture.database):
        return status
    if gaps := list(capture.gaps(spec, ctx.store(spec).checkpoint().stream(spec.source_name))):
        return replace(status, problem=" ".join(gaps), needs_attention=True)
    if status.needs_attention or not (is_owed and capture.connector):
        return status
    if can_backfill(ctx, spec, capture):
        return replace(status, state="behind", problem="Dagster is to backfill its older rows.")
    problem = f"It may lack older rows or values. Run `coexist resnapshot {spec.name}`."
    return replace(status, problem=problem, needs_attention=True)
