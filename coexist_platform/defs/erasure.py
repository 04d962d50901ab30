"""Jobs that start, finish, verify and lift erasures, with their sensor and schedule."""

from collections.abc import Sequence
from datetime import UTC

import dagster as dg
from pydantic import Field

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.signature import signed
from coexist_platform.defs.jobs import command_job
from coexist_platform.defs.resources import (
    KafkaResource,
    StorageResource,
    context_of,
)
from coexist_platform.defs.run_config import ERASING_JOB, forget_ids, forget_ids_of_ended_runs
from coexist_platform.erasure import operations
from coexist_platform.erasure.due import due_erasures, standing
from coexist_platform.erasure.ids import given_ids, ids_in_file
from coexist_platform.erasure.plan import plan_erasure, plan_facts
from coexist_platform.erasure.receipt_page import headline
from coexist_platform.erasure.receipts import receipt_path
from coexist_platform.erasure.run import RunResult, is_erasing
from coexist_platform.project.clock import is_waiting
from coexist_platform.project.project import Project

_TIME_TO_START, _REST_AFTER_FAILURE = 120, 300


class EraseRequest(dg.Config):
    subject: str = Field(description="The kind of person, as the table files name it.")
    by: str = Field(description="Who decides this.")
    ids: list[int] = Field(
        default=[], description="They are removed from the run's configuration when it starts."
    )
    file: str = Field(default="", description="A file of any ids, from the project's folder.")
    reason: str = ""
    now: bool = Field(default=False, description="Compact and clean at once.")
    anyway: bool = Field(default=False, description="Suppress an id that no row has yet.")
    redact: list[str] = Field(default=[], description="Where to redact mentions: TABLE.COLUMN.")
    dry_run: bool = False


class FinishRequest(dg.Config):
    reapply: bool = Field(default=False, description="Reapply every erasure, as after a restore.")
    now: bool = Field(default=False, description="Compact and clean at once.")


class VerifyRequest(dg.Config):
    erasures: list[int] = Field(default=[], description="By default, all of them.")


class LiftRequest(dg.Config):
    erasure: int
    by: str = Field(description="Who decides this.")
    reason: str = ""


def _erase(context: dg.OpExecutionContext, ctx: Context, asked: EraseRequest) -> None:
    forget_ids(context.instance, [context.run])
    project, subject = ctx.project, asked.subject
    people = given_ids(project, subject, asked.ids)
    people += ids_in_file(project, subject, project.root / asked.file) if asked.file else []
    if asked.dry_run:
        facts = plan_facts(ctx, plan_erasure(ctx, subject, people, asked.redact), with_keys=False)
        context.add_output_metadata({"plan": facts})
        return
    signature = signed(asked.by, asked.reason)
    erased = operations.erase(
        ctx, subject, people, signature, now=asked.now, anyway=asked.anyway, redact=asked.redact
    )
    _report(context, ctx.project, erased.outcomes)
    erased.require_success()


def _finish(context: dg.OpExecutionContext, ctx: Context, asked: FinishRequest) -> None:
    if asked.now or asked.reapply:
        outcomes = operations.finish(ctx, now=asked.now, all_too=asked.reapply)
    else:
        outcomes = operations.finish_due(ctx)
    _report(context, ctx.project, outcomes)
    operations.Erased(outcomes).require_success()


def _verify(context: dg.OpExecutionContext, ctx: Context, asked: VerifyRequest) -> None:
    """A pending erasure does not fail this job. `deletion_complete` checks its deadline."""
    _report(context, ctx.project, outcomes := operations.verify(ctx, asked.erasures))
    is_back = any(r.state == "found_again" for outcome in outcomes for r in outcome.receipts)
    if is_back or any(outcome.findings.doubts for outcome in outcomes):
        cause = "A person was found again, or something could not be decoded."
        raise CoexistError("The proof", cause, "`coexist erasures verify` says where.")


def _lift(context: dg.OpExecutionContext, ctx: Context, asked: LiftRequest) -> None:
    tables = operations.lift(ctx, asked.erasure, signed(asked.by, asked.reason))
    context.log.info(f"Lifted. A resnapshot brings back what the source has: {', '.join(tables)}.")


def _report(
    context: dg.OpExecutionContext, project: Project, outcomes: Sequence[RunResult]
) -> None:
    for receipt in (receipt for outcome in outcomes for receipt in outcome.receipts):
        page = receipt_path(project, receipt.erasure, ".html")
        context.log.info(f"Erasure {receipt.erasure}: {headline(receipt)}. Receipt: {page}")


erase_people = command_job(ERASING_JOB, "Erase people from every table.", EraseRequest, _erase)
finish_erasures = command_job(
    "finish_erasures", "Continue the erasures that are due.", FinishRequest, _finish
)
verify_erasures = command_job(
    "verify_erasures", "Check the receipts, and search again.", VerifyRequest, _verify
)
lift_erasure = command_job(
    "lift_erasure", "Let an erased person's rows in again.", LiftRequest, _lift
)
ERASURE_JOBS = [erase_people, finish_erasures, verify_erasures, lift_erasure]


@dg.sensor(
    job=finish_erasures, minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING
)
def erasures_due(
    context: dg.SensorEvaluationContext, storage: StorageResource, kafka: KafkaResource
) -> dg.RunRequest | dg.SkipReason:
    """Resumes an erasure once its files are cleaned, its legal hold ends, or it is interrupted."""
    forget_ids_of_ended_runs(context.instance)
    with context_of(storage, kafka) as ctx:
        if not due_erasures(ctx):
            return dg.SkipReason("No erasure has work to do.")
        if is_erasing(ctx):
            return dg.SkipReason("An erasure is under way.")
    ours = dg.RunsFilter(job_name=finish_erasures.name)
    for record in context.instance.get_run_records(ours, limit=1):
        run, changed = record.dagster_run, record.update_timestamp.replace(tzinfo=UTC)
        rest = _REST_AFTER_FAILURE if run.is_failure else 0 if run.is_finished else _TIME_TO_START
        if run.status == dg.DagsterRunStatus.QUEUED or is_waiting(changed.timestamp() + rest, rest):
            return dg.SkipReason("The last run is starting, or has just failed.")
    return dg.RunRequest()


@dg.schedule(
    "45 4 * * 0",
    job=verify_erasures,
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
def erasure_proofs(storage: StorageResource, kafka: KafkaResource) -> dg.RunRequest | dg.SkipReason:
    """Verifies every erasure again each week, including the search of Kafka."""
    with context_of(storage, kafka) as ctx:
        return dg.RunRequest() if standing(ctx.ledger) else dg.SkipReason("Nobody has been erased.")
