"""The repair commands, as jobs to launch from the UI."""

from collections.abc import Callable

import dagster as dg
from pydantic import Field

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.defs.jobs import command_job
from coexist_platform.defs.maintenance import TableChoices
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.repair import pausing
from coexist_platform.repair.backfill import backfill, can_backfill, due_backfills
from coexist_platform.repair.dead_letters import choose_letters, replay_letters
from coexist_platform.repair.rebuild import rebuild
from coexist_platform.repair.resnapshot import DEFAULT_TIMEOUT, from_source, resnapshot
from coexist_platform.sources.capture import SourceCapture


class TableChoice(dg.Config):
    table: str = Field(description="The table's name, as in assets/.")


def _repair_job(
    name: str, description: str, repair: Callable[[Context, TableSpec], object]
) -> dg.JobDefinition:
    def work(context: dg.OpExecutionContext, ctx: Context, choice: TableChoice) -> None:
        context.log.info(str(repair(ctx, ctx.project.table(choice.table)) or "Done."))

    return command_job(f"{name}_table", description, TableChoice, work)


def _backfill(context: dg.OpExecutionContext, ctx: Context, choices: TableChoices) -> None:
    problems = []
    for spec in list(due_backfills(ctx, ctx.project.select(choices.tables))):
        try:
            if can_backfill(ctx, spec, SourceCapture(ctx.sources, spec.source_name)):
                backfill(ctx, spec, DEFAULT_TIMEOUT, Reporter())
                context.log.info(f"{spec.name} is backfilled.")
        except CoexistError as error:
            problems.append(error)
    for problem in problems:
        raise problem


backfill_tables = command_job(
    "backfill_tables",
    "Have the source send the older rows of new tables and columns.",
    TableChoices,
    _backfill,
)

REPAIR_JOBS = [
    backfill_tables,
    _repair_job("pause", "Pause ingest for one table.", pausing.pause),
    _repair_job("resume", "Let a paused or stopped table go on.", pausing.resume),
    _repair_job(
        "accept",
        "Accept, once, the change that stopped a table.",
        lambda ctx, spec: pausing.resume(ctx, spec, accept=True),
    ),
    _repair_job(
        "resnapshot",
        "Have the source send a table again, then remove the rows it no longer has.",
        lambda ctx, spec: resnapshot(
            ctx, from_source(ctx.store(spec), None), DEFAULT_TIMEOUT, Reporter()
        ),
    ),
    _repair_job(
        "acknowledge", "Keep what other programs have written to a table.", pausing.acknowledge
    ),
    _repair_job("rebuild", "Copy a table into the layout that its file now gives.", rebuild),
    _repair_job(
        "replay",
        "Try a table's dead letters again.",
        lambda ctx, spec: dict(replay_letters(ctx, choose_letters(ctx, tables=[spec.name]))),
    ),
]
