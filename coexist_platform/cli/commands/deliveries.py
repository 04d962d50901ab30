"""deliveries: list, retry, discard and log."""

from __future__ import annotations

from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from coexist_platform.cli.commands.write_back import chosen_targets, delivered, finish
from coexist_platform.cli.opening import chosen_folder, project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    Numbers,
    ProjectFolder,
    TableName,
    TableNames,
    Yes,
)
from coexist_platform.cli.terminal import confirm, grid, write, write_json
from coexist_platform.core.errors import UsageError
from coexist_platform.core.units import count

if TYPE_CHECKING:
    from coexist_platform.context import Context
    from coexist_platform.project.table_spec import TableSpec

Source = Annotated[str | None, typer.Option("--source", metavar="SOURCE", help="By default, each.")]

app = typer.Typer()


@app.callback(invoke_without_command=True)
def _deliveries(
    context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """List, retry or discard what write-back could not deliver, or show what it did."""
    context.obj = project
    if context.invoked_subcommand is None:
        list_(context, None, project, as_json)


@app.command("list")
def list_(
    context: typer.Context,
    tables: TableNames = None,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """List the changes that have failed, with their keys and causes."""
    from coexist_platform.migration.write_back.status import keys_of, undelivered

    found = []
    with project_context(chosen_folder(context, project)) as ctx:
        for spec in chosen_targets(ctx, tables):
            keys = keys_of(ctx, spec, held) if (held := undelivered(ctx, spec)) else {}
            found += [
                {"table": spec.name, "source": spec.source_name, "number": one.sequence}
                | {"key": keys.get(one.sequence), "cause": one.cause, "at": _time(one.at)}
                for one in held
            ]
    if as_json:
        write_json(found)
        return
    names = ("table", "source", "number", "key", "cause")
    rows = [[str(one[name] or "-") for name in names] for one in found]
    write(
        grid([name.upper() for name in names], rows, right=[2]) if rows else "Nothing has failed."
    )


@app.command()
def retry(
    context: typer.Context,
    table: TableName,
    numbers: Numbers = None,
    source: Source = None,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Send them again; by default, all of the table's."""
    with project_context(chosen_folder(context, project)) as ctx:
        chosen = _chosen(ctx, table, numbers, source)
        retried = {spec.write_back_name: its for spec, its in chosen}
        reports = delivered(ctx, [spec for spec, _ in chosen], retried, as_json)
    finish(reports, as_json)


@app.command()
def discard(
    context: typer.Context,
    table: TableName,
    numbers: Numbers = None,
    everything: Annotated[bool, typer.Option("--all", help="All of the table's.")] = False,
    source: Source = None,
    project: ProjectFolder = HERE,
    yes: Yes = False,
) -> None:
    """Give them up. The target keeps what it has."""
    from coexist_platform.migration.write_back import operations

    if bool(numbers) == everything:
        raise UsageError("discard", "It is not clear which.", "Give either numbers or --all.")
    with project_context(chosen_folder(context, project)) as ctx:
        chosen = [(spec, its) for spec, its in _chosen(ctx, table, numbers, source) if its]
        total = sum(len(its) for _, its in chosen)
        confirm(f"Discard {count(total, 'change')}?", yes=yes or not total)
        for spec, its in chosen:
            operations.discard(ctx, spec, its)
    write(f"{total:,} discarded")


@app.command()
def log(
    context: typer.Context,
    tables: TableNames = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many of the newest.")] = 20,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show the record of each batch, which has no row values."""
    with project_context(chosen_folder(context, project)) as ctx:
        specs = (one for spec in ctx.project.select(tables) for one in spec.streams)
        found = [
            {"table": spec.name, "source": spec.source_name, **asdict(one), "at": _time(one.at)}
            for spec in specs
            for one in ctx.ledger.write_backs.deliveries(spec, limit)
        ]
    found = sorted(found, key=lambda one: one["at"])[-limit:]
    if as_json:
        write_json(found)
        return
    names = (
        "table",
        "source",
        "kind",
        "inserted",
        "updated",
        "deleted",
        "conflicts",
        "failed",
        "columns",
    )
    rows = [
        [f"{one['at']:%Y-%m-%d %H:%M:%S}", *(str(one[name]) for name in names)] for one in found
    ]
    header = ["WHEN (UTC)", *map(str.upper, names)]
    write(grid(header, rows, right=range(4, 9)) if rows else "Nothing has been delivered.")


def _chosen(
    ctx: Context, table: str, numbers: list[int] | None, source: str | None
) -> list[tuple[TableSpec, list[int]]]:
    from coexist_platform.migration.write_back.position import held_back

    if source:
        ctx.project.table(table).require_source(source)
    specs = [spec for spec in chosen_targets(ctx, [table]) if source in (None, spec.source_name)]
    held = [(s, [one.sequence for one in held_back(ctx, s)]) for s in specs]
    for number in sorted(set(numbers or ()).difference(*(its for _, its in held))):
        raise UsageError(
            f"Change {number} of {table}",
            "It has not failed.",
            "`coexist deliveries` lists those that have.",
        )
    return [(spec, [n for n in its if not numbers or n in numbers]) for spec, its in held]


def _time(at: float) -> datetime:
    return datetime.fromtimestamp(at, UTC)
