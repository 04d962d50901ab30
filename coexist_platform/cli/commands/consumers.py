"""consumers: list them, see what they have read, and start one again."""

from __future__ import annotations

import math
from datetime import UTC, datetime, time
from typing import Annotated

import typer

from coexist_platform.cli.opening import chosen_folder, project_context
from coexist_platform.cli.options import HERE, AsJson, ProjectFolder, TableNames
from coexist_platform.cli.terminal import grid, say, visible, write, write_json

Name = Annotated[str, typer.Argument(metavar="CONSUMER")]

app = typer.Typer()


@app.callback(invoke_without_command=True)
def _consumers(
    context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False
) -> None:
    """List the consumers' cursors, see what one has read, or start one again."""
    context.obj = project
    if context.invoked_subcommand is None:
        list_(context, project, as_json)


@app.command("list")
def list_(context: typer.Context, project: ProjectFolder = HERE, as_json: AsJson = False) -> None:
    """Show how far behind each one is."""
    from coexist_platform.core.units import format_seconds
    from coexist_platform.monitoring.consumers import consumer_statuses

    with project_context(chosen_folder(context, project)) as ctx:
        statuses = consumer_statuses(ctx)
    if as_json:
        write_json(statuses)
        return
    rows = [
        (
            *(s.consumer, s.table, s.instant, f"{s.unread_changes:,}"),
            format_seconds(s.unread_seconds) if s.unread_seconds else "-",
            s.problem or "",
        )
        for s in statuses
    ]
    header = ("CONSUMER", "TABLE", "AT INSTANT", "UNREAD", "OLDEST", "")
    write(grid(header, rows, right=[3, 4]) if rows else "No consumer has confirmed a read.")


@app.command()
def reads(
    context: typer.Context,
    consumer: Name,
    on: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="Only that day's, in local time."),
    ] = None,
    project: ProjectFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """List what a consumer has read. `show --seen-by` gives the rows."""
    from coexist_platform.read.consumer import require_known

    day = (on, datetime.combine(on, time.max)) if on else ()
    start, end = [moment.timestamp() for moment in day] or (0, math.inf)
    with project_context(chosen_folder(context, project)) as ctx:
        require_known(ctx.ledger.consumers, consumer)
        found = ctx.ledger.consumers.reads(consumer, start, end)
    listed = [
        {
            "at": datetime.fromtimestamp(read.at, UTC)
            .astimezone()
            .isoformat(timespec="milliseconds"),
            "table": read.table,
            "read": read.kind,
            "since": read.since_instant,
            "instant": read.instant,
            "cut_at": read.point.cut_at.isoformat() if read.point.cut_at else None,
            "confirmed": None if read.kind == "rows" else read.is_confirmed,
        }
        for read in found
    ]
    if as_json:
        write_json(listed)
        return
    words = {None: "-", True: "yes", False: "no"}
    rows = [[cell if isinstance(cell, str) else words[cell] for cell in r.values()] for r in listed]
    write(grid(("AT", "TABLE", "READ", "SINCE", "INSTANT", "CUT AT", "CONFIRMED"), rows))


@app.command()
def reset(
    context: typer.Context, consumer: Name, tables: TableNames = None, project: ProjectFolder = HERE
) -> None:
    """Forget a consumer's cursors. If it reads again, it starts from a snapshot."""
    from coexist_platform.read.consumer import reset_consumer

    with project_context(chosen_folder(context, project)) as ctx:
        names = [spec.name for spec in ctx.project.select(tables)] if tables else None
        held = reset_consumer(ctx.ledger.consumers, consumer, names)
    for table in held:
        write(visible(f"{consumer} will start {table} from a snapshot."))
    if not held:
        say(f"{consumer} has no cursor there.")
