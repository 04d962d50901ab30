"""report."""

from pathlib import Path
from typing import Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, ProjectFolder, TableNames
from coexist_platform.cli.terminal import grid, say, write, write_json
from coexist_platform.core.errors import CoexistError, UsageError, describe


def report(
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    days: Annotated[float, typer.Option(min=0.01, max=92, help="How far back to look.")] = 7,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page with plots.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show each table's age when read, share rewritten a day, and time to a proved deletion."""
    from coexist_platform.monitoring.report.numbers import table_report
    from coexist_platform.monitoring.report.page import HEADER, report_page, summary_rows

    with project_context(project) as ctx:
        loaded, reports = ctx.project, []
        problems: list[Exception] = [] if tables else list(loaded.file_errors.values())
        for spec in loaded.select(tables):
            try:
                reports.append(table_report(ctx.store(spec), days))
            except (CoexistError, OSError) as error:
                problems.append(error)
    baseline = loaded.settings.baseline
    if html:
        try:
            html.write_text(report_page(loaded.root.name, reports, baseline), encoding="utf-8")
        except OSError as error:
            raise UsageError(str(html), f"{error.strerror}.", "Give a file to write.") from None
        say(f"Wrote {html.resolve().as_uri()}")
    if as_json:
        write_json({"tables": reports, "baseline": baseline and baseline.facts()})
    else:
        header = [name.upper() for name in HEADER]
        write(grid(header, summary_rows(reports, baseline), right=range(1, len(header))))
    for problem in problems:
        say(f"Error: {describe(problem)}")
    is_wrong_file = any(isinstance(problem, UsageError) for problem in problems)
    raise typer.Exit(2 if is_wrong_file else 1 if problems else 0)
