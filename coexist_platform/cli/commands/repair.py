"""pause, resume, acknowledge, resnapshot, rebuild and take-over."""

import getpass
import json
from typing import Annotated

import typer

from coexist_platform.cli.opening import project_context
from coexist_platform.cli.options import (
    HERE,
    AsJson,
    ByOrLogin,
    DryRun,
    ProjectFolder,
    Reason,
    TableName,
    Yes,
)
from coexist_platform.cli.terminal import confirm, reporter, say, write, write_json


def pause(
    table: TableName,
    project: ProjectFolder = HERE,
    write_back: Annotated[
        bool, typer.Option("--write-back", help="Pause only its write-back.")
    ] = False,
    by: ByOrLogin = "",
    reason: Reason = "",
) -> None:
    """Pause one table. Its changes wait in Kafka."""
    from coexist_platform.core.signature import signed
    from coexist_platform.repair import pausing

    with project_context(project) as ctx:
        signature = signed(by or getpass.getuser(), reason)
        pausing.pause(ctx, ctx.project.table(table), signature, only_write_back=write_back)
    what, keeper = (f"The write-back of {table}", "retention") if write_back else (table, "Kafka")
    write(f"{what} is paused. Resume it before {keeper} drops the changes that wait.")


def resume(
    table: TableName,
    project: ProjectFolder = HERE,
    accept: Annotated[
        bool, typer.Option("--accept", help="Let through, once, what the table stopped at.")
    ] = False,
) -> None:
    """Let a paused or stopped table go on."""
    from coexist_platform.repair import pausing

    with project_context(project) as ctx:
        pausing.resume(ctx, ctx.project.table(table), accept=accept)
    write(f"{table} goes on at the next ingest.")


def acknowledge(table: TableName, project: ProjectFolder = HERE) -> None:
    """Keep what other programs have written to a table, and rows that a snapshot left out."""
    from coexist_platform.core.units import count
    from coexist_platform.repair import pausing

    with project_context(project) as ctx:
        commits = pausing.acknowledge(ctx, ctx.project.table(table))
    write(f"{table}: {count(commits, 'outside commit')} acknowledged")


def resnapshot(
    table: TableName,
    project: ProjectFolder = HERE,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for the rows.")
    ] = 3600,
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="By default, its owner.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Have the source send a table again, then remove the rows it no longer has."""
    from coexist_platform.repair import resnapshot as operation

    with project_context(project) as ctx:
        spec = operation.from_source(ctx.store(ctx.project.table(table)), source)
        done = operation.resnapshot(ctx, spec, timeout, reporter)
    if as_json:
        write_json(done)
    else:
        write(f"{table}: {done.rows_sent:,} sent again, {done.rows_removed:,} removed")


def rebuild(
    table: TableName,
    project: ProjectFolder = HERE,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Copy a table into the key, type, index and partitioning that its file now gives."""
    from coexist_platform.repair import rebuild as operation

    with project_context(project) as ctx:
        spec = ctx.project.table(table)
        plan = operation.plan_rebuild(ctx.store(spec))
        tell = write if dry_run and not as_json else say
        tell(f"{table}: copy {plan.rows:,} rows. Its journal stays; Hudi's timeline starts anew.")
        for name, (old, new) in plan.changes.items():
            tell(f"  {name}: {json.dumps(old)} -> {json.dumps(new)}")
        if not dry_run:
            plan = operation.rebuild(ctx, spec)
    if as_json:
        write_json(
            {"table": table, "rows": plan.rows, "changes": plan.changes, "done": not dry_run}
        )
    elif not dry_run:
        write(f"{table} is rebuilt.")


def take_over(project: ProjectFolder = HERE, yes: Yes = False) -> None:
    """Make this project the one that writes its `storage.path`, after a move or a restore."""
    from coexist_platform.project import locations, storage_owner

    with project_context(project) as ctx:
        storage = locations.storage_of(ctx.project)
        confirm(f"Take over {storage}? No other project can then write there.", yes=yes)
        storage_owner.take_over(ctx.project, ctx.ledger.database.id)
    write(f"This project now writes {storage}.")
