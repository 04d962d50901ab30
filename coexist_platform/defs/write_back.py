"""Jobs for what a person asks of write-back. Its deliveries run in `drain_kafka`."""

from coexist_platform.defs.jobs import Run, TableChoice
from coexist_platform.defs.repairs import table_job
from coexist_platform.migration.write_back.operations import catch_up
from coexist_platform.migration.write_back.position import held_back
from coexist_platform.migration.write_back.running import WriteBack, targets
from coexist_platform.project.table_spec import TableSpec

_NO_TARGET = "It writes to no source."


def _redeliver(run: Run, table: TableSpec, _: TableChoice) -> str:
    ctx, specs = run.ctx, targets(run.ctx, [table])
    retried = {
        spec.write_back_name: [one.sequence for one in held_back(ctx, spec)] for spec in specs
    }
    for outcome in WriteBack(ctx).drain(specs, retried).values():
        if outcome.error:
            raise outcome.error
    left = (f"{len(held_back(ctx, s)):,} still not delivered to {s.source_name}." for s in specs)
    return " ".join(left) or _NO_TARGET


def _catch_up(run: Run, table: TableSpec, _: TableChoice) -> str:
    told = []
    for spec in targets(run.ctx, [table]):
        _counts, drift, causes = catch_up(run.ctx, spec)
        told.append(f"{spec.source_name} differed by {drift}.")
        for cause, rows in causes.items():
            run.warn(f"{rows:,} not written. {cause}")
    return " ".join(told) or _NO_TARGET


WRITE_BACK_JOBS = [
    table_job("redeliver", "Try a table's failed write-backs again.", TableChoice, _redeliver),
    table_job(
        "catchup", "Write the values that a target has drifted from.", TableChoice, _catch_up
    ),
]
