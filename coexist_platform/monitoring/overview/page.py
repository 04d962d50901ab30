"""Gathers the overview, and renders it."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.remarks import some_of
from coexist_platform.io.pages import render
from coexist_platform.migration.processes import progress_summary, shared_processes
from coexist_platform.migration.write_back.status import write_back_statuses
from coexist_platform.monitoring.overview.attention import concerns, summary_of
from coexist_platform.monitoring.overview.erasures import erasure_lines, erasures_summary
from coexist_platform.monitoring.overview.progress import readiness

_GATES = {
    "caught_up": "Up to date",
    "written_back": "Written back",
    "no_conflicts": "No conflicts",
    "no_dead_letters": "No unreadable records",
    "has_columns": "Every column is sent",
    "reconciled": "Compared with the new system",
}


def overview_page(ctx: Context, reword: Callable[[str], str] = str, links: object = None) -> str:
    """`reword` fits a remedy to where the page is read."""
    ctx = ctx.cached()
    found, erasures = concerns(ctx), erasure_lines(ctx.ledger)
    shared = [spec for spec in ctx.project.tables.values() if spec.has_several_sources]
    return render(
        "monitoring/overview/overview.html",
        project=ctx.project.root.name,
        now=datetime.now(UTC),
        progress=progress_summary(ctx),
        health=summary_of(found, len(ctx.project.names)),
        concerns=found,
        processes=[(one, readiness(ctx, one, found)) for one in shared_processes(ctx)],
        gates=_GATES,
        is_shared=bool(shared),
        conflicts=dict(_conflicts(ctx)),
        write_backs=[(spec.name, one) for spec in shared for one in write_back_statuses(ctx, spec)],
        erasures=erasures,
        erasures_summary=erasures_summary(erasures),
        some_of=some_of,
        reword=reword,
        links=links,
    )


def _conflicts(ctx: Context) -> Iterator[tuple[str, int | None]]:
    """None for a table that cannot be read."""
    for spec in (spec for spec in ctx.project.tables.values() if spec.has_several_sources):
        try:
            if number := ctx.store(spec).checkpoint().conflicts.open:
                yield spec.name, number
        except (CoexistError, OSError):
            yield spec.name, None
