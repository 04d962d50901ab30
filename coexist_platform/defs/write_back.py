"""Jobs for what a person asks of write-back. Its deliveries run in `drain_kafka`."""

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.defs.jobs import command_job
from coexist_platform.defs.repairs import TableChoice
from coexist_platform.migration.write_back.operations import catch_up
from coexist_platform.migration.write_back.position import held_back
from coexist_platform.migration.write_back.running import WriteBack, targets


def _redeliver(context: dg.OpExecutionContext, ctx: Context, choice: TableChoice) -> None:
    specs = targets(ctx, [ctx.project.table(choice.table)])
    retried = {
        spec.write_back_name: [one.sequence for one in held_back(ctx, spec)] for spec in specs
    }
    for spec, outcome in zip(specs, WriteBack(ctx).drain(specs, retried).values(), strict=True):
        if outcome.error:
            raise outcome.error
        context.log.info(f"{spec.source_name}: {len(held_back(ctx, spec)):,} still not delivered.")


def _catch_up(context: dg.OpExecutionContext, ctx: Context, choice: TableChoice) -> None:
    for spec in targets(ctx, [ctx.project.table(choice.table)]):
        _, drift, causes = catch_up(ctx, spec)
        context.log.info(f"{spec.source_name} differed by {drift}.")
        for cause, rows in causes.items():
            context.log.warning(f"{rows:,} not written. {cause}")


WRITE_BACK_JOBS = [
    command_job(
        "redeliver_table", "Try a table's failed write-backs again.", TableChoice, _redeliver
    ),
    command_job(
        "catchup_table", "Write the values that a target has drifted from.", TableChoice, _catch_up
    ),
]
