"""The erasure operations that users can run: erase, finish, verify, attest and lift."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError, suggest
from coexist_platform.core.receipt import Copy, Receipt
from coexist_platform.core.signature import Signature, Signer
from coexist_platform.erasure import receipt_updates
from coexist_platform.erasure.due import due_erasures, standing, unapplied, undone_by_restore
from coexist_platform.erasure.ids import PersonId
from coexist_platform.erasure.plan import Plan, plan_erasure
from coexist_platform.erasure.receipts import issue, require_sound_chain
from coexist_platform.erasure.run import ErasureRun, RunResult, erasing
from coexist_platform.erasure.subjects import erasure_tables
from coexist_platform.erasure.topics import clearable_topics
from coexist_platform.erasure.triage import reopen_belied_copies
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.erasures import Erasure
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.rules import lost_erasures
from coexist_platform.project.approvals_file import authorise
from coexist_platform.table.stored import Write

_NOTES = (
    "Other engines see the person until the files are gone: in Hudi's time travel, and in "
    "Iceberg and Delta views that have not been published since.",
    "The suppression list keeps keyed hashes of the person's id, of their rows' keys, and of "
    "whatever mentions them.",
)


@dataclass(frozen=True)
class Erased:
    outcomes: Sequence[RunResult]
    unmatched: Sequence[PersonId] = ()

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for outcome in self.outcomes for receipt in outcome.receipts]

    def require_success(self) -> None:
        if failure := self.failure():
            raise failure

    def failure(self) -> CoexistError | None:
        """The error to report, if any. Waiting for maintenance or a consumer is not one."""
        for outcome in self.outcomes:
            for number in outcome.urgent:
                if outcome.findings.doubts or outcome.findings.traces[number]:
                    return CoexistError(
                        f"Erasure {number}",
                        "The person is logically deleted, but the proof has failed.",
                        "`coexist erasures verify` says where. Then run `coexist erasures finish`.",
                    )
        if not self.unmatched:
            return None
        places = [one.place for one in self.unmatched]
        more = f" and {len(places) - 20:,} more" if len(places) > 20 else ""
        return CoexistError(
            "; ".join(places[:20]) + more,
            "Nothing in the register matches, so nothing was recorded for it.",
            "Check the id. To keep out someone whose rows have yet to arrive, use `anyway`.",
        )


def erase(
    ctx: Context,
    subject: str,
    ids: Sequence[PersonId],
    signature: Signature,
    *,
    now: bool = False,
    anyway: bool = False,
    redact: Sequence[str] = (),
) -> Erased:
    """Erases these ids. For someone erased before, the existing erasure is continued."""
    with erasing(ctx):
        _note_restores(ctx)
        plan = plan_erasure(ctx, subject, ids, redact)
        unmatched = [] if anyway else plan.unmatched
        numbers, entries = _open(ctx.ledger, plan, signature, unmatched, now)
        failpoint("erasure.requested")
        outcomes = (
            [ErasureRun(ctx, subject, numbers, entries, plan.listed).advance()] if numbers else []
        )
    return Erased(outcomes, [plan.ids[n] for n in unmatched])


def finish_due(ctx: Context) -> list[RunResult]:
    if not due_erasures(ctx):
        return []
    with erasing(ctx):
        reopen_belied_copies(ctx)
        return _advance(ctx, due_erasures(ctx))


def finish(
    ctx: Context, numbers: Collection[int] = (), *, now: bool = False, all_too: bool = False
) -> list[RunResult]:
    """Advances pending and due erasures by default. With `all_too`, finished ones as well."""
    with erasing(ctx):
        erasures, due = chosen(ctx.ledger, numbers), {e.id for e in due_erasures(ctx)}
        if not (numbers or all_too):
            due |= {e.id for e in erasures if e.receipt.is_pending or e.receipt.awaits_old_versions}
            due |= _in_clearable_topics(ctx, [erasure.receipt for erasure in erasures])
            erasures = [erasure for erasure in erasures if erasure.id in due]
        if now:
            ctx.ledger.erasures.update((erasure.id for erasure in erasures), is_urgent=True)
        return _advance(ctx, erasures)


def verify(ctx: Context, numbers: Collection[int] = ()) -> list[RunResult]:
    """Verifies the receipt chain, and searches again. Removes nothing."""
    outcomes = []
    with erasing(ctx):
        _require_whole_ledger(ctx)
        require_sound_chain(ctx)
        for run in _runs(ctx, chosen(ctx.ledger, numbers)):
            run.record(findings := run.search(as_found_again=True, thorough=True))
            run.look_at_copies([receipt.erasure for receipt in run.receipts], may_delete=False)
            outcomes.append(RunResult(run.receipts, findings))
            ctx.ledger.erasures.update(_in_clearable_topics(ctx, run.receipts), due_at=time.time())
    return outcomes


def attest(ctx: Context, numbers: Collection[int], names: Sequence[str], signature: Signer) -> None:
    word = Copy(status="attested", detail="A person vouches for it.", attested=signature)
    with erasing(ctx):
        drafts = []
        for receipt in (erasure.receipt for erasure in chosen(ctx.ledger, numbers)):
            for name in names:
                if name not in receipt.copies:
                    cause = f"It lists no copy `{name}`."
                    raise UsageError(
                        f"Erasure {receipt.erasure}", cause, suggest(name, receipt.copies)
                    )
            open_ones = (name for name in names if receipt.copies[name].status != "verified")
            copies = receipt.copies | dict.fromkeys(open_ones, word)
            drafts.append(receipt_updates.with_copies(receipt.but(event="attested"), copies))
        listed = ", ".join(map(str, sorted(numbers)))
        authorise(ctx.project.root, signature, "attest", listed, copies=sorted(names))
        issue(ctx, drafts)


def lift(ctx: Context, number: int, signature: Signer) -> list[str]:
    """Stops suppressing the person's rows. Returns the tables that may be missing some."""
    with erasing(ctx):
        [erasure] = chosen(ctx.ledger, [number])
        authorise(ctx.project.root, signature, "lift", str(number))
        specs = erasure_tables(
            ctx.project, erasure.receipt.subject, ctx.ledger.suppressions.of([number])
        )
        stored = [spec for spec in specs if ctx.store(spec).checkpoint().sequence]
        for spec in stored:
            with (store := ctx.store(spec)).locked() as writer:
                checkpoint = store.checkpoint().distrusting_before_images()
                store.commit(writer, Write.progress_only(checkpoint))
        issue(ctx, [erasure.receipt.but(state="lifted", event="lifted", lifted=signature)])
    return [spec.name for spec in stored]


def chosen(ledger: Ledger, numbers: Collection[int]) -> list[Erasure]:
    """The erasures with these numbers, or else all that have not been lifted."""
    erasures = {erasure.id: erasure for erasure in standing(ledger)}
    for number in set(numbers) - erasures.keys():
        is_lifted = 0 < number <= ledger.erasures.last_id()
        cause = "It has been lifted." if is_lifted else "There is none with that number."
        raise UsageError(f"Erasure {number}", cause, "`coexist erasures` lists them.")
    return [erasure for erasure in erasures.values() if not numbers or erasure.id in numbers]


def _open(
    ledger: Ledger, plan: Plan, signature: Signature, left_out: Collection[int], now: bool
) -> tuple[set[int], list[SuppressedKey]]:
    new = [n for n in range(len(plan.ids)) if n not in plan.known and n not in left_out]
    first = ledger.erasures.last_id() + 1
    numbers = plan.known | {position: first + n for n, position in enumerate(new)}
    requests = [
        Receipt(
            erasure=numbers[n],
            subject=plan.subject,
            event="requested",
            requested=signature,
            deadline=plan.deadline(signature.at),
            tables=plan.tables[n],
            first_search=plan.findings.summary(n),
            mention_search=plan.mention_searches[n],
            notes=_NOTES,
        )
        for n in new
    ]
    entries = [e._replace(erasure=numbers[e.erasure]) for e in plan.entries if e.erasure in numbers]
    if numbers:
        ledger.erasures.open(requests, entries, urgent=numbers.values() if now else ())
    return set(numbers.values()), entries


def _in_clearable_topics(ctx: Context, receipts: Sequence[Receipt]) -> set[int]:
    topics = clearable_topics(ctx, ctx.project.tables.values())
    return {r.erasure for r in receipts if not r.is_pending and topics.intersection(r.outstanding)}


def _advance(ctx: Context, erasures: Sequence[Erasure]) -> list[RunResult]:
    _note_restores(ctx)
    return [run.advance() for run in _runs(ctx, erasures)]


def _note_restores(ctx: Context) -> None:
    """Reopens erasures that a restore undid. Must run before `erased_through` next advances."""
    _require_whole_ledger(ctx)
    erasures, specs = standing(ctx.ledger), ctx.project.tables.values()
    undone = {e.id: e for spec in specs for e in undone_by_restore(ctx.store(spec), erasures)}
    for run in _runs(ctx, list(undone.values())):
        run.reopen(undone, as_found_again=True)
    behind = {erasure.id for spec in specs for erasure in unapplied(ctx.store(spec), erasures)}
    ctx.ledger.erasures.update(behind, due_at=0)


def _runs(ctx: Context, erasures: Sequence[Erasure]) -> Iterator[ErasureRun]:
    by_subject = defaultdict(list)
    for erasure in erasures:
        by_subject[erasure.receipt.subject].append(erasure.id)
    return (ErasureRun(ctx, subject, numbers) for subject, numbers in by_subject.items())


def _require_whole_ledger(ctx: Context) -> None:
    last = ctx.ledger.erasures.last_id()
    for spec in ctx.project.tables.values():
        if spec.personal_data and ctx.store(spec).checkpoint().erased_through > last:
            raise lost_erasures(spec)
