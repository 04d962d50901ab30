"""Jobs that reconcile, hand over, retire and resolve."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.signature import signed
from coexist_platform.defs.jobs import Problems, Run, Signed, TableChoices, command_job
from coexist_platform.migration import retirement
from coexist_platform.migration.gates import Gate
from coexist_platform.migration.handover import hand_over
from coexist_platform.migration.reconciliation.compare import SETTLE, chosen, reconcile
from coexist_platform.migration.write_back.resolving import resolve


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


class ReconcileRequest(TableChoices):
    source: str = Field(default="", description="By default, each owner.")
    process: str = ""
    repair: bool = False
    settle: int = Field(default=SETTLE, description="Seconds that a difference must last.")


def _reconcile(run: Run, asked: ReconcileRequest) -> None:
    """Differences fail the `reconciled` check. They fail the run only if `source` is given."""
    ctx, problems = run.ctx, []
    for spec, names in chosen(ctx, asked.tables, asked.source or None, asked.process or None):
        try:
            result = reconcile(ctx, spec, names, mend=asked.repair, settle=asked.settle).result
            run.say(f"{spec.name}: {result.summary}")
            if asked.source and not result.is_clean:
                problems.append(f"{spec.name}: {result.summary} `repair` mends rows that differ.")
        except Exception as error:
            problems.append(f"{spec.name}: {describe(error)}")
        run.refresh_checks([spec.name], "reconciled")
    if problems:
        raise Problems(*problems)


def _hand_over(run: Run, asked: HandoverRequest) -> None:
    signature = signed(asked.by, asked.reason)
    done = hand_over(run.ctx, asked.process, asked.to, signature, force=asked.force)
    _tell(run, done.gates, is_done=bool(done.handover))


def _retire(run: Run, asked: RetireRequest) -> None:
    signature = signed(asked.by, asked.reason)
    done = retirement.retire(run.ctx, asked.source, signature, asked.frozen, force=asked.force)
    _tell(run, done.gates, is_done=bool(done.retirement))
    run.warn(retirement.REMINDER)


def _resolve(run: Run, asked: ResolveRequest) -> None:
    spec, signature = run.ctx.project.table(asked.table), signed(asked.by, asked.reason)
    resolve(run.ctx, spec, asked.conflicts, asked.keep, signature)
    run.refresh_checks([spec.name], "ownership")


def _tell(run: Run, gates: Sequence[Gate], *, is_done: bool) -> None:
    for gate in gates:
        (run.say if gate.passed else run.warn)(f"{gate.name}: {gate.message}")
    if not is_done:
        closed = " ".join(gate.message for gate in gates if not gate.passed)
        raise CoexistError("The gates", closed, "Nothing was changed.")
    shared = (spec.name for spec in run.ctx.project.tables.values() if spec.has_several_sources)
    run.refresh_checks(shared, "ownership", "reconciled")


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
