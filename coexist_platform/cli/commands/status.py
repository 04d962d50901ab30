"""status, check and doctor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, Detail, ProjectFolder, TablePatterns
from coexist_platform.cli.terminal import grid, say, visible, write, write_json
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.remarks import MANY_TABLES, by_text, some_of

if TYPE_CHECKING:
    from coexist_platform.monitoring.checks.catalog import CheckResult


def status(
    tables: TablePatterns = None,
    project: ProjectFolder = HERE,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Show each table's state and lag."""
    from coexist_platform.cli.commands.migration import owners_grid
    from coexist_platform.cli.status_board import render
    from coexist_platform.embedded.leftovers import leftovers_warning
    from coexist_platform.monitoring.source_status import with_sources
    from coexist_platform.monitoring.status import table_statuses
    from coexist_platform.project.agent_drafts import draft_paths

    with project_context(project) as ctx:
        if warning := leftovers_warning(ctx.project):
            say(f"Warning: {warning}")
        for error in ctx.project.unsigned:
            say(f"Warning: {error}")
        if drafted := list(draft_paths(ctx.project.root)):
            say(f"An agent has drafted {some_of(drafted)}. See `coexist approve --dry-run`.")
        tables = ctx.project.matching(tables or ())
        cached = ctx.cached()
        statuses, offers = with_sources(cached, table_statuses(cached, tables))
    if as_json:
        write_json(statuses)
    else:
        write(
            render(statuses, detail=detail)
            if statuses
            else "There are no tables. `coexist propose` drafts them."
        )
        is_migrating = any(spec.has_several_sources for spec in ctx.project.tables.values())
        if is_migrating and all(status.state != "invalid" for status in statuses):
            write(f"\n{owners_grid(ctx)}")
    for offer in offers:
        say(offer)
    broken = [
        error for name, error in ctx.project.file_errors.items() if name in (tables or [name])
    ]
    for error in broken:
        say(f"Error: {error}")
    raise typer.Exit(2 if broken else 0)


def check(
    tables: TablePatterns = None,
    project: ProjectFolder = HERE,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Run the tables' checks, the same ones as in Dagster."""
    from coexist_platform.monitoring.checks.catalog import run_checks
    from coexist_platform.monitoring.checks.inspection import Inspection

    with project_context(project) as ctx:
        loaded, tables = ctx.project, ctx.project.matching(tables or ())
        names, broken = (
            tables or [*loaded.tables, *loaded.unapproved],
            {} if tables else loaded.file_errors,
        )
        names = [
            n if n in loaded.unapproved else loaded.table(n).name for n in dict.fromkeys(names)
        ]
        inspection = Inspection(ctx, tables=names)
        results = [result for name in names for result in run_checks(inspection, name)]
    if as_json:
        write_json(results)
    else:
        write(_check_lines(results, detail=detail))
    for error in broken.values():
        say(f"Error: {error}")
    raise typer.Exit(2 if broken else 0 if all(result.passed for result in results) else 1)


def _check_lines(results: Sequence[CheckResult], *, detail: bool) -> str:
    tables, failed = {r.table for r in results}, [r for r in results if not r.passed]
    if detail or len(tables) <= MANY_TABLES:
        in_order = sorted(results, key=lambda r: (r.passed, not r.caveat))
        rows = [
            (r.table, r.check, r.outcome if r.passed else "FAILED", r.message) for r in in_order
        ]
        return grid(("TABLE", "CHECK", "RESULT", ""), rows)
    lines = [
        visible(f"FAILED {check} in {some_of(names)}: {message}")
        for check in dict.fromkeys(r.check for r in failed)
        for message, names in by_text(
            (r.table, r.message) for r in failed if r.check == check
        ).items()
    ]
    outcomes = Counter(result.outcome for result in results if result.passed)
    passed = f"{outcomes.pop('passed', 0):,} of {len(results):,} checks passed"
    caveats = "".join(f", {number:,} {caveat}" for caveat, number in outcomes.items())
    return "\n".join(
        [*lines, f"{passed}{caveats}, in {len(tables):,} tables. `--detail` lists them."]
    )


def doctor(
    project: ProjectFolder = HERE,
    connector: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check only this connector's settings, saved as JSON."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a project's files, its connections, and its connectors' settings."""
    from coexist_platform.monitoring.doctor import Finding, audit_connector_file, diagnose

    try:
        if connector:
            findings, broken = audit_connector_file(connector), []
        else:
            with project_context(project) as ctx:
                findings, broken = list(diagnose(ctx)), list(ctx.project.file_errors.values())
    except CoexistError as error:
        if not as_json:
            raise
        findings = [Finding.of("connector" if connector else "project", error)]
        broken = [error] if isinstance(error, UsageError) else []
    if as_json:
        write_json(findings)
    else:
        write(grid(("RESULT", "SUBJECT", ""), [(f.level, f.subject, f.message) for f in findings]))
    for fault in broken:
        say(f"Error: {fault}")
    raise typer.Exit(2 if broken else 1 if any(f.level == "error" for f in findings) else 0)
