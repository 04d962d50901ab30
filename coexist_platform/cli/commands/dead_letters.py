"""dead-letters: list, show, replay and discard."""

from __future__ import annotations

import base64
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from coexist_platform.cli.opening import chosen_folder, project_context
from coexist_platform.cli.options import HERE, AsJson, Numbers, ProjectFolder, TableNames, Yes
from coexist_platform.cli.terminal import confirm, grid, visible, write, write_json
from coexist_platform.core.errors import UsageError

if TYPE_CHECKING:
    from coexist_platform.ledger.dead_letters import DeadLetter

OfTables = Annotated[
    list[str] | None, typer.Option("--table", metavar="TABLE", help="All of this table's.")
]

app = typer.Typer()


@app.callback(invoke_without_command=True)
def _dead_letters(
    context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """List, show, replay or discard the records that could not be applied."""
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
    """List the open ones, with their causes and no row values."""
    from coexist_platform.repair.dead_letters import choose_letters

    with project_context(chosen_folder(context, project)) as ctx:
        letters = choose_letters(ctx, tables=tables or ())
    if as_json:
        write_json([_facts(letter) for letter in letters])
    elif letters:
        rows = [(str(d.id), d.table, d.record.address, d.cause) for d in letters]
        write(grid(("NUMBER", "TABLE", "RECORD", "CAUSE"), rows, right=[0]))
    else:
        write("There are no dead letters.")


@app.command()
def show(
    context: typer.Context,
    number: Annotated[int, typer.Argument(min=1)],
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Print one whole, with its key, value and headers."""
    from coexist_platform.repair.dead_letters import choose_letters

    with project_context(chosen_folder(context, project)) as ctx:
        [letter] = choose_letters(ctx, [number])
    record = letter.record
    if as_json:
        headers = [{"key": name, "value_b64": _base64(value)} for name, value in record.headers]
        body = {"key_b64": _base64(record.key), "value_b64": _base64(record.value)}
        write_json(_facts(letter) | body | {"headers": headers})
        return
    write(visible(f"{letter.table}: {record.address}: {letter.cause}"))
    for name, data in (("key", record.key), ("value", record.value), *record.headers):
        text = "null" if data is None else data.decode(errors="backslashreplace")
        write(visible(f"{name}: {text}"))


@app.command()
def replay(
    context: typer.Context,
    numbers: Numbers = None,
    tables: OfTables = None,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Try them again; by default, all. One whose row has changed since is closed unapplied."""
    from coexist_platform.repair.dead_letters import choose_letters, replay_letters

    with project_context(chosen_folder(context, project)) as ctx:
        outcomes = replay_letters(ctx, choose_letters(ctx, numbers or (), tables or ()))
    counts = {name: outcomes[name] for name in ("replayed", "superseded", "open")}
    if as_json:
        write_json(counts)
    else:
        write(
            "{replayed:,} replayed, {superseded:,} superseded, {open:,} still open".format(**counts)
        )
    raise typer.Exit(1 if counts["open"] else 0)


@app.command()
def discard(
    context: typer.Context,
    numbers: Numbers = None,
    tables: OfTables = None,
    project: ProjectFolder = HERE,
    yes: Yes = False,
) -> None:
    """Give them up for good. Their changes never reach the table."""
    from coexist_platform.core.units import count
    from coexist_platform.repair.dead_letters import choose_letters

    if not numbers and not tables:
        raise UsageError("discard", "Nothing is chosen.", "Give numbers, or --table TABLE.")
    with project_context(chosen_folder(context, project)) as ctx:
        letters = choose_letters(ctx, numbers or (), tables or ())
        confirm(f"Discard {count(len(letters), 'record')} for good?", yes=yes or not letters)
        ctx.ledger.dead_letters.close([letter.id for letter in letters], "discarded")
    write(f"{len(letters):,} discarded")


def _facts(letter: DeadLetter) -> dict[str, Any]:
    record = letter.record
    return {
        "number": letter.id,
        "table": letter.table,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "cause": letter.cause,
        "set_aside_at": datetime.fromtimestamp(letter.created_at, UTC),
    }


def _base64(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()
