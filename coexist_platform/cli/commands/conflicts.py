"""conflicts: list and resolve."""

import json
from enum import StrEnum
from typing import Annotated, Any

import typer

from coexist_platform.cli.opening import chosen_folder, project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    By,
    Numbers,
    ProjectFolder,
    Reason,
    TableName,
    TableNames,
)
from coexist_platform.cli.terminal import grid, write, write_json
from coexist_platform.core.errors import UsageError

app = typer.Typer()


class Side(StrEnum):
    REGISTER = "register"
    THEIRS = "theirs"


@app.callback(invoke_without_command=True)
def _conflicts(
    context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """List or resolve the writes of sources that did not own what they wrote."""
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
    """List the open ones, with both values."""
    from coexist_platform.migration.conflicts import shown_conflicts

    with project_context(chosen_folder(context, project)) as ctx:
        shown = [c for spec in ctx.project.select(tables) for c in shown_conflicts(ctx.store(spec))]
    if as_json:
        write_json(shown)
        return
    rows = [
        (
            *(c.table, str(c.number), c.source, c.kind + ", or an echo" * c.may_be_echo),
            *(pairs(c.key), pairs(c.theirs), pairs(c.register)),
        )
        for c in shown
    ]
    header = ("TABLE", "NUMBER", "SOURCE", "KIND", "KEY", "THEIRS", "REGISTER")
    write(grid(header, rows, right=[1]) if rows else "No conflict is open.")


@app.command()
def resolve(
    context: typer.Context,
    table: TableName,
    keep: Annotated[Side, typer.Option(help="Whose values the register is to have.")],
    by: By,
    numbers: Numbers = None,
    everything: Annotated[bool, typer.Option("--all", help="All of the table's.")] = False,
    reason: Reason = "",
    project: ProjectFolder = HERE,
) -> None:
    """Keep the register's values, or take theirs. Only `write_back` puts a database right."""
    from coexist_platform.core.signature import signed
    from coexist_platform.core.units import count
    from coexist_platform.migration.write_back import resolving

    if bool(numbers) == everything:
        raise UsageError("resolve", "It is not clear which.", "Give either numbers or --all.")
    with project_context(chosen_folder(context, project)) as ctx:
        spec, signature = ctx.project.table(table), signed(by, reason)
        done = resolving.resolve(ctx, spec, numbers or None, keep.value, signature)
    write(f"{table}: {count(done, 'conflict')} resolved")


def pairs(values: dict[str, Any] | None) -> str:
    if values is None:
        return "(no row)"
    return ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items()
    )
