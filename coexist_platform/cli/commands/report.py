"""report."""

from pathlib import Path
from typing import Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, Detail, ProjectFolder, TablePatterns
from coexist_platform.cli.terminal import grid, say, write, write_json
from coexist_platform.core.errors import CoexistError, UsageError, describe
from coexist_platform.core.remarks import MANY_TABLES


def report(
    tables: TablePatterns = None,
    project: ProjectFolder = HERE,
    days: Annotated[float, typer.Option(min=0.01, max=92, help="How far back to look.")] = 7,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page with plots.")
    ] = None,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Show each table's age when read, share rewritten a day, and time to a proved deletion."""
    from coexist_platform.monitoring.report.numbers import table_report, worst_first
    from coexist_platform.monitoring.report.page import HEADER, report_page, summary_rows

    with project_context(project) as ctx:
        loaded, reports = ctx.project, []
        problems: list[Exception] = [] if tables else list(loaded.file_errors.values())
        for spec in loaded.select(tables):
            try:
                reports.append(table_report(ctx.store(spec), days))
            except (CoexistError, OSError) as error:
                problems.append(error)
    baseline, worst = loaded.settings.baseline, worst_first(reports)
    if html:
        try:
            html.write_text(report_page(loaded.root.name, worst, baseline), encoding="utf-8")
        except OSError as error:
            raise UsageError(str(html), f"{error.strerror}.", "Give a file to write.") from None
        say(f"Wrote {html.resolve().as_uri()}")
    if as_json:
        write_json({"tables": reports, "baseline": baseline and baseline.facts()})
    else:
        header = [name.upper() for name in HEADER]
        shown = worst if detail else worst[:MANY_TABLES]
        write(grid(header, summary_rows(shown, baseline), right=range(1, len(header))))
        if rest := len(worst) - len(shown):
            write(f"And {rest:,} more, whose copy is fresher. `--detail` lists them.")
    for problem in problems:
        say(f"Error: {describe(problem)}")
    is_wrong_file = any(isinstance(problem, UsageError) for problem in problems)
    raise typer.Exit(2 if is_wrong_file else 1 if problems else 0)
