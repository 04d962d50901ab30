"""Jobs that start, finish, verify, attest and lift erasures, with their sensor and schedule."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC

import dagster as dg
from pydantic import Field

from coexist_platform.core.errors import CoexistError, Outage, UsageError
from coexist_platform.core.receipt import Receipt
from coexist_platform.core.signature import signed
from coexist_platform.defs.erasure_plan import plan_rows, plan_sentence
from coexist_platform.defs.jobs import Run, Signed, command_job
from coexist_platform.defs.overview import ERASURES, receipt_metadata
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.run_config import (
    ERASING_JOB,
    forget_ids_of_ended_runs,
    forget_own_ids,
)
from coexist_platform.defs.sensors import running_sensor, runs_here
from coexist_platform.erasure import operations
from coexist_platform.erasure.due import due_erasures, standing
from coexist_platform.erasure.ids import given_ids, ids_in_file
from coexist_platform.erasure.plan import plan_erasure, plan_facts
from coexist_platform.erasure.receipt_page import headline
from coexist_platform.erasure.run import erasing, is_erasing
from coexist_platform.erasure.triage import dismiss_needless, reopen_belied_copies
from coexist_platform.project.clock import is_waiting

_TIME_TO_START, _REST_AFTER_FAILURE = 120, 300
_RECEIPTS_SHOWN = 20


class EraseRequest(Signed):
    subject: str = Field(description="The kind of person, as the table files name it.")
    ids: list[int] = Field(
        default=[], description="They are removed from the run's configuration when it starts."
    )
    file: str = Field(default="", description="A file of any ids, from the project's folder.")
    now: bool = Field(default=False, description="Compact and clean at once.")
    anyway: bool = Field(default=False, description="Suppress an id that no row has yet.")
    redact: list[str] = Field(default=[], description="Where to redact mentions: TABLE.COLUMN.")
    dry_run: bool = Field(default=False, description="Only show the plan.")


class FinishRequest(dg.Config):
    reapply: bool = Field(default=False, description="Reapply every erasure, as after a restore.")
    now: bool = Field(default=False, description="Compact and clean at once.")


class VerifyRequest(dg.Config):
    erasures: list[int] = Field(default=[], description="By default, all of them.")


class AttestRequest(Signed):
    erasures: list[int]
    copies: list[str] = Field(description="Such as `backups`, `source:erp` or `kafka:TOPIC`.")


class LiftRequest(Signed):
    erasure: int


def _erase(run: Run, asked: EraseRequest) -> None:
    ctx, project, subject = run.ctx, run.ctx.project, asked.subject
    people = given_ids(project, subject, asked.ids)
    people += ids_in_file(project, subject, project.root / asked.file) if asked.file else []
    if asked.dry_run:
        facts = plan_facts(ctx, plan_erasure(ctx, subject, people, asked.redact), with_keys=False)
        (run.warn if facts["unmatched"] else run.say)(plan_sentence(facts))
        rows = list(map(dg.TableRecord, plan_rows(facts)))
        run.dagster.add_output_metadata({"plan": dg.MetadataValue.table(rows)})
        return
    signature = signed(asked.by, asked.reason)
    erased = operations.erase(
        ctx, subject, people, signature, now=asked.now, anyway=asked.anyway, redact=asked.redact
    )
    _show(run, erased.receipts)
    erased.require_success()


def _finish(run: Run, asked: FinishRequest) -> None:
    if asked.now or asked.reapply:
        outcomes = operations.finish(run.ctx, now=asked.now, all_too=asked.reapply)
    else:
        outcomes = operations.finish_due(run.ctx)
    _show(run, (erased := operations.Erased(outcomes)).receipts)
    erased.require_success()


def _verify(run: Run, asked: VerifyRequest) -> None:
    """A pending erasure does not fail this job. `deletion_complete` checks its deadline."""
    outcomes = operations.verify(run.ctx, asked.erasures)
    _show(run, receipts := operations.Erased(outcomes).receipts)
    is_back = any(receipt.state == "found_again" for receipt in receipts)
    if is_back or any(outcome.findings.doubts for outcome in outcomes):
        cause = "A person was found again, or something could not be decoded."
        raise CoexistError("The proof", cause, "The receipts in this run's log say where.")


def _attest(run: Run, asked: AttestRequest) -> None:
    if not asked.erasures:
        raise UsageError("`erasures`", "It is empty.", "Give the numbers of those vouched for.")
    operations.attest(run.ctx, asked.erasures, asked.copies, signed(asked.by, asked.reason))
    _show(run, [e.receipt for e in operations.chosen(run.ctx.ledger, asked.erasures)])


def _lift(run: Run, asked: LiftRequest) -> None:
    tables = operations.lift(run.ctx, asked.erasure, signed(asked.by, asked.reason))
    run.say(f"Lifted. `coexist resnapshot` brings back what the source has: {', '.join(tables)}.")


def _show(run: Run, receipts: Sequence[Receipt]) -> None:
    for receipt in receipts[:_RECEIPTS_SHOWN]:
        about = f"Erasure {receipt.erasure}: {headline(receipt)}."
        run.say(about)
        run.observe(run.register.key(*ERASURES), receipt_metadata(receipt), about)
    if rest := receipts[_RECEIPTS_SHOWN:]:
        run.say(f"And {len(rest):,} more. `coexist erasures` lists them.")
    elif not receipts:
        run.say("No erasure had work to do.")


erase_people = command_job(
    ERASING_JOB, "Erase people from every table.", EraseRequest, _erase, first=forget_own_ids
)
finish_erasures = command_job(
    "finish_erasures", "Continue the erasures that are due.", FinishRequest, _finish
)
verify_erasures = command_job(
    "verify_erasures", "Check the receipts, and search again.", VerifyRequest, _verify
)
lift_erasure = command_job(
    "lift_erasure", "Let an erased person's rows in again.", LiftRequest, _lift
)
attest_erasures = command_job(
    "attest_erasures",
    "Vouch that outside copies no longer have the person.",
    AttestRequest,
    _attest,
)
ERASURE_JOBS = [erase_people, finish_erasures, verify_erasures, attest_erasures, lift_erasure]


@running_sensor(30, [finish_erasures])
def erasures_due(
    context: dg.SensorEvaluationContext, coexist_register: RegisterResource
) -> dg.RunRequest | dg.SkipReason:
    """Launches `finish_erasures` when an erasure has rows to remove or something to prove."""
    forget_ids_of_ended_runs(context.instance)
    with coexist_register.opened() as ctx:
        if is_erasing(ctx):
            return dg.SkipReason("An erasure is under way.")
        if due := due_erasures(ctx):
            with suppress(Outage), erasing(ctx, timeout=1):
                reopen_belied_copies(ctx)
                dismiss_needless(ctx)
            due = due_erasures(ctx)
        if not due:
            return dg.SkipReason("No erasure has work to do.")
    ours = runs_here(context, finish_erasures)
    for record in context.instance.get_run_records(ours, limit=1):
        run, changed = record.dagster_run, record.update_timestamp.replace(tzinfo=UTC)
        rest = _REST_AFTER_FAILURE if run.is_failure else 0 if run.is_finished else _TIME_TO_START
        if run.status == dg.DagsterRunStatus.QUEUED or is_waiting(changed.timestamp() + rest, rest):
            return dg.SkipReason("The last run is starting, or has just failed.")
    return dg.RunRequest()


@dg.schedule(
    "45 4 * * 0",
    job=verify_erasures,
    description="Verifies every erasure again each week, including the search of Kafka.",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
def erasure_proofs(coexist_register: RegisterResource) -> dg.RunRequest | dg.SkipReason:
    with coexist_register.opened() as ctx:
        return dg.RunRequest() if standing(ctx.ledger) else dg.SkipReason("Nobody has been erased.")
