"""compact, clean, publish and timeline."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, DryRun, ProjectFolder, TableName, TableNames
from coexist_platform.cli.terminal import grid, say, visible, write, write_json
from coexist_platform.core.errors import describe

if TYPE_CHECKING:
    from coexist_platform.context import Context
    from coexist_platform.project.table_spec import TableSpec

Report = tuple[dict[str, Any], list[str]]
"""One table's outcome, as JSON and as lines."""

_INSTANTS_ON_SCREEN = 100


def compact(
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Every file group with logs, due or not. The budget holds."),
    ] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Merge logs into base files where that buys most, within each table's budget."""
    from coexist_platform.core.units import count, format_size
    from coexist_platform.maintenance import compaction

    def one(ctx: Context, spec: TableSpec) -> Report:
        if dry_run:
            plan = compaction.plan_compaction(ctx, spec, everything=everything)
            resumed, written = len(ctx.store(spec).table.pending("compaction")), 0
            summary = f"would compact {{}}, writing up to {format_size(plan.cost)}"
        else:
            done = compaction.compact(ctx, spec, everything=everything)
            plan, resumed, written = done.plan, done.resumed, done.bytes_written
            summary = f"compacted {{}}, writing {format_size(written)}"
        lines = [
            summary.format(count(len(plan.chosen), "file group"))
            if plan.chosen
            else "nothing to compact"
        ]
        lines += [
            f"{Path(c.partition, c.file_id)}: {count(c.log_files, 'log file')}, "
            f"{format_size(c.log_bytes)} ({c.reason.replace('_', ' ')})"
            for c in (plan.chosen if dry_run else ())
        ]
        if plan.merged:
            merging = "would merge" if dry_run else "merged"
            lines.append(f"{merging} the small logs of {count(len(plan.merged), 'file group')}")
        if resumed:
            lines.append(
                f"{'would finish' if dry_run else 'finished'} {count(resumed, 'earlier plan')}"
            )
        if plan.deferred:
            lines.append(
                f"{count(len(plan.deferred), 'file group')} must wait: "
                f"{format_size(sum(c.cost for c in plan.deferred))} to write, with "
                f"{format_size(plan.room)} left of the day's `compaction.budget`"
            )
        facts = {"groups": plan.chosen, "deferred": plan.deferred, "budget_left": plan.budget_left}
        facts |= {"groups_merged": len(plan.merged), "resumed": resumed, "bytes_written": written}
        return facts | {"done": not dry_run}, lines

    _for_each(project, tables, one, as_json)


def clean(
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove what retention no longer covers, archive the timeline and merge the journal."""
    from coexist_platform.core.units import count, format_size
    from coexist_platform.erasure.operations import finish_due
    from coexist_platform.erasure.receipt_page import headline
    from coexist_platform.maintenance import cleaning

    def one(ctx: Context, spec: TableSpec) -> Report:
        plan = (cleaning.plan_clean if dry_run else cleaning.clean)(ctx, spec)
        size, journal = sum(file.size for file in plan.files), plan.journal
        expired = len(journal.expired) + len(journal.leftovers) + bool(journal.to_trim)
        work = {
            "files": (len(plan.files), "old file", f"({format_size(size)}) {{}}removed"),
            "journal_files_expired": (expired, "journal file", "{}expired"),
            "journal_files_merged": (sum(map(len, journal.merges)), "journal file", "{}merged"),
            "commits_archived": (plan.commits_to_archive, "commit", "{}archived"),
            "unfinished": (len(plan.unfinished), "unfinished instant", "{}settled"),
            "indexes_renewed": (int(plan.has_indexes_to_renew), "metadata table", "{}made anew"),
        }
        mood = "to be " if dry_run else ""
        parts = [f"{count(n, noun)} {verb.format(mood)}" for n, noun, verb in work.values() if n]
        facts = {name: number for name, (number, _, _) in work.items()}
        return facts | {"bytes": size, "done": not dry_run}, [
            ", ".join(parts) or "nothing to clean"
        ]

    def finish_erasures(ctx: Context) -> None:
        for outcome in () if dry_run else finish_due(ctx):
            for receipt in outcome.receipts:
                say(f"Erasure {receipt.erasure}: {headline(receipt)}")

    _for_each(project, tables, one, as_json, finish_erasures)


def publish(
    tables: TableNames = None, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """Bring the Iceberg and Delta views up to the base files. Compaction and cleaning do too."""
    from coexist_platform.maintenance import publication
    from coexist_platform.monitoring.status import readable_views, view_ages, view_summary

    def one(ctx: Context, spec: TableSpec) -> Report:
        published = publication.publish_everywhere(ctx, spec)
        views = readable_views(ctx.store(spec))
        ages, instants = view_ages(spec, views), {view.engine: view.commit for view in views}
        done = f"published for {' and '.join(published)}" if published else "nothing to publish"
        lines = (
            [done, *view_summary(ages, instants)]
            if spec.engines
            else [f"no `engines` in {spec.file}"]
        )
        return {"published": published, "view_age_seconds": ages, "view_instants": instants}, lines

    _for_each(project, tables, one, as_json)


def timeline(
    table: TableName,
    project: ProjectFolder = HERE,
    limit: Annotated[
        int | None, typer.Option(min=0, help="Only the newest. On a terminal, 100 by default.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a table's instants and their states, archived ones included, oldest first."""
    import sys

    from coexist_platform.monitoring.timeline import timeline_entries

    is_cut = limit is None and not as_json and sys.stdout.isatty()
    with project_context(project) as ctx:
        newest = timeline_entries(ctx.store(ctx.project.table(table)).table)
        entries = list(islice(newest, _INSTANTS_ON_SCREEN if is_cut else limit))[::-1]
    if as_json:
        write_json(entries)
        return
    rows = [
        (
            e.instant,
            e.action,
            e.state + (", archived" if e.archived else ""),
            f"{e.completed_at:%Y-%m-%d %H:%M:%S.%f}"[:-3] if e.completed_at else "-",
            e.by or "-",
            "-" if e.bytes_written is None else f"{e.bytes_written:,}",
        )
        for e in entries
    ]
    write(grid(("INSTANT", "ACTION", "STATE", "COMPLETED (UTC)", "BY", "BYTES"), rows, right=[5]))
    if is_cut and next(newest, None):
        say("There are older instants. Pass --limit.")


def _for_each(
    project: Path,
    tables: list[str] | None,
    serve: Callable[[Context, TableSpec], Report],
    as_json: bool,
    afterwards: Callable[[Context], None] = lambda _: None,
) -> None:
    """One table's failure holds up no other."""
    reports: list[dict[str, Any]] = []
    with project_context(project) as ctx:
        specs, broken = ctx.project.select(tables), {} if tables else ctx.project.file_errors
        for error in broken.values():
            say(f"Error: {error}")
        for spec in specs:
            try:
                facts, lines = serve(ctx, spec)
            except Exception as failure:
                say(f"Error: {spec.name}: {describe(failure)}")
                reports.append({"table": spec.name, "error": describe(failure)})
                continue
            reports.append({"table": spec.name, **facts, "error": None})
            if not as_json:
                write(f"{spec.name}: " + "\n  ".join(map(visible, lines)))
        if as_json:
            write_json(reports)
        afterwards(ctx)
    raise typer.Exit(2 if broken else 1 if any(report["error"] for report in reports) else 0)
