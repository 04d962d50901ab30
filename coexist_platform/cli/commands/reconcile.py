"""reconcile."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.commands.conflicts import pairs
from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import HERE, AsJson, ProjectFolder, TableNames
from coexist_platform.cli.terminal import grid, say, visible, write, write_json
from coexist_platform.core.errors import UsageError, describe

if TYPE_CHECKING:
    from coexist_platform.migration.reconciliation.compare import Report

_ROWS_ON_SCREEN = 20


def reconcile(
    tables: TableNames = None,
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="By default, each owner.")
    ] = None,
    process: Annotated[
        str | None, typer.Option("--process", metavar="PROCESS", help="Only its rows and columns.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Mend the register, where the source is the owner.")
    ] = False,
    settle: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, help="How long a difference must last to count."),
    ] = 10,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Compare the register with a source's database, which is only read."""
    from coexist_platform.migration.reconciliation import compare as operation

    reports: list[dict[str, Any]] = []
    errors: list[Exception] = []
    with project_context(project) as ctx:
        chosen = operation.chosen(ctx, tables or (), source, process)
        keyless = [name for name, spec in ctx.project.tables.items() if spec.append_only]
        if keyless and not (tables or process):
            say(f"Not compared, since they have no key: {', '.join(keyless)}.")
        for spec, processes in chosen:
            try:
                report = operation.reconcile(ctx, spec, processes, mend=repair, settle=settle)
            except Exception as error:
                say(f"Error: {spec.name}: {describe(error)}")
                errors.append(error)
                facts = {"table": spec.name, "source": spec.source_name, "problem": describe(error)}
                reports.append(facts | {"clean": False})
                continue
            facts = asdict(report) | report.result.model_dump(mode="json")
            reports.append(
                {n: v for n, v in facts.items() if n != "result"}
                | {"clean": report.result.is_clean}
            )
            if not as_json:
                _write(report)
    if as_json:
        write_json(reports)
    is_wrong_call = any(isinstance(error, UsageError) for error in errors)
    raise typer.Exit(2 if is_wrong_call else 0 if all(report["clean"] for report in reports) else 1)


def _write(report: Report) -> None:
    result = report.result
    write(visible(f"{result.table}: {result.summary}"))
    for why, rows in report.why_unreadable.items():
        write(visible(f"  {rows:,} unreadable: {why}"))
    if shown := report.differences[:_ROWS_ON_SCREEN]:
        lines = [
            (d.kind + ", repaired" * d.repaired, *map(pairs, (d.key, d.source, d.register)))
            for d in shown
        ]
        write(grid(("ROW", "KEY", "SOURCE", "REGISTER"), lines))
    if report.totals:
        sums = [
            (
                t.sum,
                " ".join(v or "-" for v in t.by.values()),
                t.source,
                t.register,
                "" if t.agrees else "DIFFERS",
            )
            for t in report.totals
        ]
        write(grid(("TOTAL", "BY", "SOURCE", "REGISTER", ""), sums, right=[2, 3]))
