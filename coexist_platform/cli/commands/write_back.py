"""write-back."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.opening import project_context, warn_of_proposals
from coexist_platform.cli.options import HERE, AsJson, DryRun, ProjectFolder, TableNames, Yes
from coexist_platform.cli.terminal import confirm, say, visible, write, write_json
from coexist_platform.core.errors import CoexistError, UsageError, describe
from coexist_platform.core.units import count

if TYPE_CHECKING:
    from coexist_platform.context import Context
    from coexist_platform.project.table_spec import TableSpec

Report = dict[str, Any]
_COUNTS = ("inserted", "updated", "deleted", "conflicts")


def write_back(
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    catch_up: Annotated[
        bool, typer.Option("--catch-up", help="Also write the values that have drifted.")
    ] = False,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Keep going until stopped.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Send each source with `write_back` the values that other sources own."""
    if continuous and (catch_up or dry_run or as_json):
        raise UsageError(
            "--continuous", "It has no end to report at.", "Leave out the other options."
        )
    with project_context(project) as ctx:
        specs = chosen_targets(ctx, tables)
        warn_of_proposals(ctx.project, tables)
        if continuous:
            _follow(ctx, tables)
            return
        if dry_run:
            reports = [_planned(ctx, spec, as_json) for spec in specs]
        else:
            reports = [_caught_up(ctx, spec, yes, as_json) for spec in specs if catch_up]
            reports = reports or delivered(ctx, specs, {}, as_json)
    finish(reports, as_json)


def chosen_targets(ctx: Context, tables: Sequence[str] | None) -> list[TableSpec]:
    from coexist_platform.migration.write_back.running import targets

    specs = targets(ctx, ctx.project.select(tables))
    lacking = [name for name in tables or () if all(spec.name != name for spec in specs)]
    if lacking or not specs:
        place = f"Table {lacking[0]}" if lacking else str(ctx.project.root / "assets")
        raise UsageError(
            place, "It has no approved `write_back`.", "Add it to a source, and approve that."
        )
    return specs


def delivered(
    ctx: Context, specs: Sequence[TableSpec], retried: Mapping[str, Sequence[int]], quiet: bool
) -> list[Report]:
    from coexist_platform.migration.write_back.running import WriteBack
    from coexist_platform.migration.write_back.status import undelivered

    outcomes, reports = WriteBack(ctx).drain(specs, retried), []
    for spec in specs:
        outcome = outcomes[spec.write_back_name]
        report = _report(spec, outcome.counts, len(undelivered(ctx, spec)), outcome.error)
        _tell(report, "paused" if outcome.is_paused else _done(report), quiet)
        if failed := report["failed"]:
            say(f"Warning: {spec.name}: {failed:,} not delivered. See `coexist deliveries`.")
        reports.append(report | {"paused": outcome.is_paused})
    return reports


def finish(reports: Sequence[Report], as_json: bool) -> None:
    if as_json:
        write_json(reports)
    raise typer.Exit(int(any(report["error"] or report["failed"] for report in reports)))


def _planned(ctx: Context, spec: TableSpec, quiet: bool) -> Report:
    from coexist_platform.migration.write_back.drift import can_compare, measure_drift
    from coexist_platform.migration.write_back.operations import plan

    counts, columns, drift, error = Counter[str](), list[str](), None, None
    try:
        drift = measure_drift(ctx, spec) if can_compare(ctx, spec) else None
        counts, columns = plan(ctx, spec)
    except CoexistError as raised:
        error = raised
    report = _report(spec, counts, 0, error) | {"columns": columns, "drift": drift}
    told = "would insert {inserted:,}, update {updated:,} and delete {deleted:,}".format(**report)
    told += f", writing {', '.join(columns)}" * bool(columns)
    _tell(report, told + f". It differs by {drift}." * bool(drift), quiet)
    return report


def _caught_up(ctx: Context, spec: TableSpec, yes: bool, quiet: bool) -> Report:
    from coexist_platform.migration.write_back.drift import measure_drift, require_comparable
    from coexist_platform.migration.write_back.operations import catch_up

    require_comparable(ctx, spec)
    if not yes:
        say(f"{spec.name}: {spec.source_name} differs by {measure_drift(ctx, spec)}.")
        confirm(f"Write the register's values over those in {spec.source_name}?", yes=False)
    counts, drift, causes = catch_up(ctx, spec)
    report = _report(spec, counts, causes.total(), None) | {"drift": drift}
    _tell(report, _done(report), quiet)
    for cause, rows in causes.items():
        say(f"Warning: {spec.name}: {count(rows, 'row')} not written. {cause}")
    return report


def _follow(ctx: Context, tables: Sequence[str] | None) -> None:
    from coexist_platform.migration.write_back.running import BackgroundWriteBack

    say("Delivering. Ctrl-C stops after the batch under way.")
    with (
        suppress(KeyboardInterrupt),
        BackgroundWriteBack(ctx, ctx.project.select(tables)) as running,
    ):
        while True:
            time.sleep(1)
            with suppress(CoexistError):  # A file that is being edited changes nothing yet.
                ctx = ctx.reloaded()
                for problem in running.tend(ctx, ctx.project.select(tables)):
                    say(f"Error: {problem}")


def _report(spec: TableSpec, counts: Counter[str], failed: int, error: Exception | None) -> Report:
    facts = {"table": spec.name, "source": spec.source_name} | {
        name: counts[name] for name in _COUNTS
    }
    return facts | {"failed": failed, "error": describe(error) if error else None}


def _done(report: Report) -> str:
    done = "{inserted:,} inserted, {updated:,} updated, {deleted:,} deleted".format(**report)
    return done + f"; {report['conflicts']:,} left to `coexist conflicts`" * bool(
        report["conflicts"]
    )


def _tell(report: Report, text: str, quiet: bool) -> None:
    if report["error"]:
        say(f"Error: {report['error']}")
    if not quiet:
        write(visible(f"{report['table']} to {report['source']}: {text}"))
