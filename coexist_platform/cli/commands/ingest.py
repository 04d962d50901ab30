"""ingest."""

from __future__ import annotations

import json
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.opening import project_context, warn_of_proposals
from coexist_platform.cli.options import HERE, AsJson, ProjectFolder, TableNames
from coexist_platform.cli.terminal import say, visible, write, write_json
from coexist_platform.core.errors import UsageError, describe

if TYPE_CHECKING:
    from coexist_platform.context import Context
    from coexist_platform.ingest.catch_up import IngestResult

_COUNTS = (
    "records",
    "inserted",
    "updated",
    "deleted",
    "echoes",
    "conflicts",
    "set_aside",
    "commits",
    "bytes_written",
)


def ingest(
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Keep going until stopped.")
    ] = False,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read Kafka records or Debezium JSON from a file."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Catch up with Kafka, or with a file of events."""
    from coexist_platform.ingest.catch_up import catch_up, ingest_file

    if continuous and events:
        raise UsageError("--continuous", "A file has an end.", "Leave it out with --events.")
    with project_context(project) as ctx:
        specs, broken = ctx.project.select(tables), {} if tables else ctx.project.file_errors
        for error in broken.values():
            say(f"Error: {error}")
        warn_of_proposals(ctx.project, tables)
        if continuous:
            _follow(ctx, tables, as_json)
            return
        if not specs:
            if ctx.project.names:
                raise typer.Exit(2)
            raise UsageError(str(project / "assets"), "It has no table files.", "Add one.")
        outcomes = (
            ingest_file(ctx, specs, events, named=bool(tables)) if events else catch_up(ctx, specs)
        )
        reports, errors = [], []
        for spec, outcome in outcomes:
            reports.append(_report(spec.name, outcome, quiet=as_json))
            errors += [outcome.error] if outcome.error else []
    if as_json:
        write_json(sorted(reports, key=lambda report: report["table"]))
    is_wrong_file = broken or any(isinstance(error, UsageError) for error in errors)
    raise typer.Exit(2 if is_wrong_file else 1 if errors else 0)


def _follow(ctx: Context, tables: list[str] | None, as_json: bool) -> None:
    from coexist_platform.ingest.follow import Follower, commits_in
    from coexist_platform.maintenance.background import BackgroundMaintenance

    say("Following Kafka. Ctrl-C stops after the commits under way.")
    problems: dict[str, str | None] = {}
    follower = Follower(ctx, tables)
    with (
        suppress(KeyboardInterrupt),
        BackgroundMaintenance() as maintenance,
        closing(follower.rounds()) as rounds,
    ):
        for finished in rounds:
            for trouble in maintenance.tend(follower.ctx, commits_in(finished)):
                say(f"Warning: {trouble}")
            for spec, outcome in finished:
                problem = describe(outcome.error) if outcome.error else None
                if problem is None or problem != problems.get(spec.stream_name):
                    report = _report(spec.name, outcome, quiet=as_json)
                    if as_json:
                        write(json.dumps(report, ensure_ascii=False))
                problems[spec.stream_name] = problem


def _report(table: str, outcome: IngestResult, *, quiet: bool) -> dict[str, Any]:
    progress, error = outcome.progress, describe(outcome.error) if outcome.error else None
    counts = {name: progress.counts[name] if progress else 0 for name in _COUNTS}
    for notice in progress.notices if progress else ():
        say(f"Note: {table}: {notice}")
    if counts["set_aside"]:
        say(f"Warning: {table}: {counts['set_aside']:,} dead-lettered. See `coexist dead-letters`.")
    if progress and counts["conflicts"] and (left := progress.checkpoint.conflicts.open):
        say(f"Warning: {table}: {left:,} open in `coexist conflicts`.")
    if error:
        say(f"Error: {table}: {error}")
    if not quiet and (progress or not error):
        done = "{inserted:,} inserted, {updated:,} updated, {deleted:,} deleted".format(**counts)
        summary = f"{done}; now {progress.checkpoint.rows:,} rows" if progress else "nothing new"
        write(visible(f"{table}: {outcome.remark or summary}"))
    return {"table": table, **counts, "error": error}
