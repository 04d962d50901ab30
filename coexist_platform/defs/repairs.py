"""The repair commands, as jobs to launch from the UI."""

from collections.abc import Callable

import dagster as dg
from pydantic import Field

from coexist_platform.defs.jobs import command_job
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.reporting import Reporter
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.upkeep import holds
from coexist_platform.upkeep.dead_letters import choose_letters, replay_letters
from coexist_platform.upkeep.rebuild import rebuild
from coexist_platform.upkeep.resnapshot import DEFAULT_PATIENCE, from_source, resnapshot


class TableChoice(dg.Config):
    table: str = Field(description="The table's name, as in assets/.")


def _repair_job(
    name: str, description: str, repair: Callable[[Workbench, TableSpec], object]
) -> dg.JobDefinition:
    def work(context: dg.OpExecutionContext, bench: Workbench, choice: TableChoice) -> None:
        context.log.info(str(repair(bench, bench.project.table(choice.table)) or "Done."))

    return command_job(f"{name}_table", description, TableChoice, work)


REPAIR_JOBS = [
    _repair_job("pause", "Hold one table.", holds.pause),
    _repair_job("resume", "Let a paused or stopped table go on.", holds.resume),
    _repair_job(
        "accept",
        "Let through, once, what a table stopped at.",
        lambda bench, spec: holds.resume(bench, spec, accept=True),
    ),
    _repair_job(
        "resnapshot",
        "Have the source send a table again, then remove the rows it no longer has.",
        lambda bench, spec: resnapshot(
            bench, from_source(bench, spec, None), DEFAULT_PATIENCE, Reporter()
        ),
    ),
    _repair_job(
        "acknowledge", "Keep what other programs have written to a table.", holds.acknowledge
    ),
    _repair_job("rebuild", "Copy a table into the layout that its file now gives.", rebuild),
    _repair_job(
        "replay",
        "Try a table's dead letters again.",
        lambda bench, spec: dict(replay_letters(bench, choose_letters(bench, tables=[spec.name]))),
    ),
]
