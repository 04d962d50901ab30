"""Jobs that reconcile, hand over, retire and resolve, and the asset that shows who owns what."""

from collections.abc import Sequence
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.signature import signed
from coexist_platform.defs.jobs import command_job
from coexist_platform.defs.metadata import check_evaluations
from coexist_platform.defs.resources import KafkaResource, StorageResource, context_of
from coexist_platform.migration import retirement
from coexist_platform.migration.gates import Gate
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.processes import processes, progress_summary
from coexist_platform.migration.reconciliation.compare import SETTLE, chosen, reconcile
from coexist_platform.migration.write_back.resolving import resolve
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.project.project import Project

MIGRATION = dg.AssetKey(["register", "migration"])


class Signed(dg.Config):
    by: str = Field(description="Who decides this.")
    reason: str = ""


class HandoverRequest(Signed):
    process: str
    to: str = Field(description="The new owner.")
    force: bool = Field(default=False, description="Override the gates. It takes a reason.")


class RetireRequest(Signed):
    source: str
    frozen: list[str] = Field(default=[], description="Processes that are never to change again.")
    force: bool = Field(default=False, description="Override the gates. It takes a reason.")


class ResolveRequest(Signed):
    table: str
    conflicts: list[int] = Field(description="As `coexist conflicts` numbers them.")
    keep: Literal["register", "theirs"]


class ReconcileRequest(dg.Config):
    tables: list[str] = Field(default=[], description="By default, all of them.")
    source: str = Field(default="", description="By default, each owner.")
    process: str = ""
    repair: bool = False
    settle: int = Field(default=SETTLE, description="Seconds that a difference must last.")


def _reconcile(context: dg.OpExecutionContext, ctx: Context, asked: ReconcileRequest) -> None:
    """Differences fail the `reconciled` check. They fail the run only if `source` is given."""
    problems = []
    for spec, names in chosen(ctx, asked.tables, asked.source or None, asked.process or None):
        try:
            result = reconcile(ctx, spec, names, mend=asked.repair, settle=asked.settle).result
            context.log.info(f"{spec.name}: {result.summary}")
            problems += [f"{spec.name}: {result.summary}"] * bool(
                asked.source and not result.is_clean
            )
        except Exception as error:
            problems.append(f"{spec.name}: {describe(error)}")
        checked = run_checks(Inspection(ctx), spec.name, ["reconciled"])
        for evaluation in check_evaluations(context.instance, checked):
            context.instance.report_runless_asset_event(evaluation)
    if problems:
        raise CoexistError(
            "Reconciliation", " ".join(problems), "`coexist reconcile` shows the rows."
        )


def _hand_over(context: dg.OpExecutionContext, ctx: Context, asked: HandoverRequest) -> None:
    done = hand_over(
        ctx, asked.process, asked.to, signed(asked.by, asked.reason), force=asked.force
    )
    _tell(context, done.gates, is_done=bool(done.handover))


def _retire(context: dg.OpExecutionContext, ctx: Context, asked: RetireRequest) -> None:
    signature = signed(asked.by, asked.reason)
    done = retirement.retire(ctx, asked.source, signature, asked.frozen, force=asked.force)
    _tell(context, done.gates, is_done=bool(done.retirement))
    context.log.warning(retirement.REMINDER)


def _resolve(_: dg.OpExecutionContext, ctx: Context, asked: ResolveRequest) -> None:
    spec, signature = ctx.project.table(asked.table), signed(asked.by, asked.reason)
    resolve(ctx, spec, asked.conflicts, asked.keep, signature)


def _tell(context: dg.OpExecutionContext, gates: Sequence[Gate], *, is_done: bool) -> None:
    for gate in gates:
        (context.log.info if gate.passed else context.log.warning)(f"{gate.name}: {gate.message}")
    if not is_done:
        closed = " ".join(gate.message for gate in gates if not gate.passed)
        raise CoexistError("The gates", closed, "Nothing was changed.")


reconcile_tables = command_job(
    "reconcile_tables", "Compare tables with a source's database.", ReconcileRequest, _reconcile
)
MIGRATION_JOBS = [
    reconcile_tables,
    command_job(
        "handover_process", "Move a process to another source.", HandoverRequest, _hand_over
    ),
    command_job("retire_source", "Stop reading a source for good.", RetireRequest, _retire),
    command_job("resolve_conflicts", "Keep one side of some conflicts.", ResolveRequest, _resolve),
]


def migration_asset(project: Project) -> list[dg.AssetSpec]:
    shared = [spec.name for spec in project.tables.values() if spec.has_several_sources]
    description = "Who owns each process, and how far the migration has come."
    return [
        dg.AssetSpec(MIGRATION, deps=shared, group_name="register", description=description)
    ] * bool(shared)


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def migration_progress(
    context: dg.SensorEvaluationContext, storage: StorageResource, kafka: KafkaResource
) -> dg.SensorResult:
    """Updates the migration asset whenever a process changes owner, from any command or job."""
    with context_of(storage, kafka) as ctx:
        if not any(spec.has_several_sources for spec in ctx.project.tables.values()):
            return dg.SensorResult(skip_reason="No table has more than one source.")
        known, summary = processes(ctx), progress_summary(ctx)
    rows = [
        {"process": p.process, "owner": p.owner, "tables": ", ".join(p.tables)}
        | {"waiting at the barrier": ", ".join(p.waiting_tables)}
        for p in known
    ]
    moved = sum(process.owner != process.first_owner for process in known)
    metadata: dict[str, Any] = {
        "owners": dg.MetadataValue.table([dg.TableRecord(dict(row)) for row in rows]),
        "share_handed_over": moved / len(known),
    }
    if (state := repr((rows, summary))) == context.cursor:
        return dg.SensorResult(skip_reason=summary)
    event = dg.AssetMaterialization(MIGRATION, summary, metadata | {"summary": summary})
    return dg.SensorResult(asset_events=[event], cursor=state)
