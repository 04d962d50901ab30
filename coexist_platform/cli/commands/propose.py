"""propose and schema."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.options import HERE, AsJson, Detail, ProjectFolder, TablePatterns
from coexist_platform.cli.terminal import grid, reporter, say, visible, write, write_json
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.remarks import MANY_TABLES

if TYPE_CHECKING:
    from coexist_platform.proposals.outcome import SourceOutcome, TableOutcome


class FileKind(StrEnum):
    TABLE = "table"
    RESOURCES = "resources"


def propose(
    tables: TablePatterns = None,
    project: ProjectFolder = HERE,
    source: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default the only one, or `erp`.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Leave these tables out.")
    ] = None,
    schemas: Annotated[
        list[str] | None, typer.Option("--schema", metavar="NAME", help="Take its tables.")
    ] = None,
    other_schemas: Annotated[
        list[str] | None,
        typer.Option("--exclude-schema", metavar="NAME", help="Leave its tables out."),
    ] = None,
    database: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Add the source to resources/, with this database."),
    ] = None,
    events: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read only this file of events.")
    ] = None,
    watch: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=0, max=86_400, help="How long to watch a database."),
    ] = 10,
    price: Annotated[
        float | None,
        typer.Option(metavar="AMOUNT", min=0, max=10**9, help="What writing a GB costs you."),
    ] = None,
    apart: Annotated[
        bool, typer.Option("--apart", help="Do not match its tables with the register's.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write no file.")] = False,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Draft a table file for each of a source's tables, with the evidence for each decision."""
    from coexist_platform.context import open_context
    from coexist_platform.project.loader import load_project
    from coexist_platform.proposals import proposing
    from coexist_platform.proposals.drafter import ProposalRequest
    from coexist_platform.proposals.new_source import with_database
    from coexist_platform.proposals.outcome import SourceOutcome

    if database and events:
        raise UsageError("--events", "It is read in place of the database.", "Pass one of them.")
    included = [*(f"{name}.*" for name in schemas or ()), *(tables or ())]
    excluded = [*(f"{name}.*" for name in other_schemas or ()), *(exclude or ())]
    request = ProposalRequest(included, excluded, events, watch, price, dry_run, apart)
    try:
        loaded = load_project(project)
        for waiting in loaded.unsigned:
            say(f"Warning: {waiting}")
        if database:
            source = source or proposing.USUAL_SOURCE
            loaded = with_database(loaded, source, database, dry_run=dry_run)
        with open_context(loaded, reporter) as ctx:
            chosen = proposing.chosen_source(loaded, source)
            outcome = proposing.propose(ctx, chosen, request, reporter)
    except CoexistError as error:
        if as_json:
            write_json(SourceOutcome(source or "", problems=[error]))
        raise
    if as_json:
        write_json(outcome)
    else:
        write("\n".join(proposal_lines(outcome, detail=detail)))
        say("Nothing was written." if dry_run else _next_step(outcome))
    for problem in outcome.problems:
        say(f"Error: {problem}")
    is_wrong_file = any(isinstance(problem, UsageError) for problem in outcome.problems)
    raise typer.Exit(2 if is_wrong_file else 1 if outcome.problems else 0)


def proposal_lines(outcome: SourceOutcome, *, detail: bool = False) -> Iterator[str]:
    from coexist_platform.cli.overviews import proposal_overview

    is_many = len(outcome.tables) + len(outcome.left_out) > MANY_TABLES
    if is_many:
        yield from map(visible, proposal_overview(outcome))
        yield "" if detail else "`coexist propose --detail` lists every table."
    if detail or not is_many:
        yield from _table_lines(outcome)
    for mapping in outcome.mappings:
        yield f"\nDrafted the source {outcome.source} in {mapping.file}:"
        notes = (*mapping.evidence, *(f"Warning: {warning}" for warning in mapping.warnings))
        yield from (f"  {visible(note)}" for note in notes)
    for file, state in outcome.files.items():
        yield f"Drafted {file}" if state == "drafted" else f"Kept {file}, which has been edited"


def _table_lines(outcome: SourceOutcome) -> Iterator[str]:
    header = ("TABLE", "FILE", "KEY", "ROWS", "CHANGES/DAY", "COMPACTION/DAY", "PERSONAL COLUMNS")
    yield from grid(header, map(_row, outcome.tables), right=range(3, 7)).split("\n")
    remarks = [f"Skipped {table}: {why}" for table, why in outcome.skipped.items()]
    remarks += [f"Left out {table}: {why}" for table, why in outcome.left_out.items()]
    for table in outcome.tables:
        remarks += [f"Warning: {table.table}: {warning}" for warning in table.warnings]
        remarks += [f"Proposed for {table.file}: {d}. {d.why}" for d in table.differences]
    yield from map(visible, ["", *remarks] if remarks or outcome.files else [])


def _row(table: TableOutcome) -> tuple[str, ...]:
    from coexist_platform.core.units import format_size
    from coexist_platform.proposals.sizing import amount

    cost, price = table.compaction_bytes_per_day, table.compaction_price_per_day
    return (
        table.table,
        table.state,
        ", ".join(table.key) or "none",
        *(
            "?" if number is None else f"{number:,}"
            for number in (table.rows, table.changes_per_day)
        ),
        "?"
        if cost is None
        else format_size(cost) + ("" if price is None else f" ({amount(price)})"),
        str(len(table.personal_columns) or "-"),
    )


def _next_step(outcome: SourceOutcome) -> str:
    script = next((file for file in outcome.files if file.endswith(".sql")), None)
    steps = [f"have {script} run"] if any(step.is_needed for step in outcome.sql) else []
    if outcome.mappings or any(table.state == "drafted" for table in outcome.tables):
        steps.insert(0, "read the drafts in assets/")
    elif any(table.differences for table in outcome.tables):
        steps.insert(0, "make the edits that you agree with")
    elif not steps:
        return "The files still suit what was measured."
    return f"Next, {', '.join(steps)}, and run `coexist approve --all --by NAME`."


def schema(
    kind: Annotated[FileKind, typer.Argument()] = FileKind.TABLE,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Print the JSON Schema of a table file, or of a file in resources/."""
    from coexist_platform.project.json_schema import resources_schema, table_schema

    write_json(table_schema() if kind is FileKind.TABLE else resources_schema())
