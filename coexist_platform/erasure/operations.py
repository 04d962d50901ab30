"""What a person can ask for: to erase, to finish, to verify, to attest and to lift."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from coexist_platform.config.failure_points import passing
from coexist_platform.erasure import accounts
from coexist_platform.erasure.course import Course, Outcome, erasing
from coexist_platform.erasure.due import due_erasures, standing, unapplied, undone_by_restore
from coexist_platform.erasure.ids import PersonId
from coexist_platform.erasure.plan import Plan, plan_erasure
from coexist_platform.erasure.receipts import issue, require_sound_chain
from coexist_platform.erasure.subjects import subject_tables
from coexist_platform.ingest.store import Write
from coexist_platform.ingest.suppression import lost_erasures
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.ledger.erasures import Erasure
from coexist_platform.ledger.suppressions import Listed
from coexist_platform.model.errors import CoexistError, UsageError, suggest
from coexist_platform.model.receipt import Copy, Receipt
from coexist_platform.model.signature import Signature

_NOTES = (
    "Other engines see the person until the files are gone: in Hudi's time travel, and in "
    "Iceberg and Delta views that have not been published since.",
    "The suppression list keeps keyed hashes of the person's id and of their rows' keys.",
)


@dataclass(frozen=True)
class Erased:
    outcomes: Sequence[Outcome]
    unmatched: Sequence[PersonId] = ()

    @property
    def receipts(self) -> list[Receipt]:
        return [receipt for outcome in self.outcomes for receipt in outcome.receipts]

    def require_success(self) -> None:
        if failure := self.failure():
            raise failure

    def failure(self) -> CoexistError | None:
        """Waiting for upkeep, or for a consumer, is none."""
        for outcome in self.outcomes:
            for number in outcome.urgent:
                if outcome.findings.doubts or outcome.findings.traces[number]:
                    return CoexistError(
                        f"Erasure {number}",
                        "The person is hidden, but the proof has failed.",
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
    bench: Workbench,
    subject: str,
    ids: Sequence[PersonId],
    signature: Signature,
    *,
    now: bool = False,
    anyway: bool = False,
) -> Erased:
    """Someone who was erased before keeps that erasure, which is taken further."""
    with erasing(bench):
        _note_restores(bench)
        plan = plan_erasure(bench, subject, ids)
        unmatched = [] if anyway else plan.unmatched
        numbers, entries = _open(bench, plan, signature, unmatched, now)
        passing("erasure.requested")
        outcomes = (
            [Course(bench, subject, numbers, entries, plan.listed).advance()] if numbers else []
        )
    return Erased(outcomes, [plan.ids[n] for n in unmatched])


def finish_due(bench: Workbench) -> list[Outcome]:
    if not due_erasures(bench):
        return []
    with erasing(bench):
        return _advance(bench, due_erasures(bench))


def finish(
    bench: Workbench, numbers: Collection[int] = (), *, now: bool = False, all_too: bool = False
) -> list[Outcome]:
    """By default those that are pending or due. With `all_too`, the finished ones as well."""
    with erasing(bench):
        erasures, due = chosen(bench, numbers), {e.id for e in due_erasures(bench)}
        if not (numbers or all_too):
            due |= {e.id for e in erasures if e.receipt.is_pending or e.receipt.awaits_old_versions}
            erasures = [erasure for erasure in erasures if erasure.id in due]
        if now:
            bench.ledger.erasures.update((erasure.id for erasure in erasures), is_urgent=True)
        return _advance(bench, erasures)


def verify(bench: Workbench, numbers: Collection[int] = ()) -> list[Outcome]:
    """Checks the chain, and searches again. It removes nothing."""
    outcomes = []
    with erasing(bench):
        _require_whole_ledger(bench)
        require_sound_chain(bench)
        for course in _courses(bench, chosen(bench, numbers)):
            course.record(findings := course.search(as_found_again=True))
            course.look_at_copies([receipt.erasure for receipt in course.receipts], math.inf)
            outcomes.append(Outcome(course.receipts, findings))
    return outcomes


def attest(
    bench: Workbench, numbers: Collection[int], names: Sequence[str], signature: Signature
) -> None:
    word = Copy(status="attested", detail="A person vouches for it.", attested=signature)
    with erasing(bench):
        drafts = []
        for receipt in (erasure.receipt for erasure in chosen(bench, numbers)):
            for name in names:
                if name not in receipt.copies:
                    cause = f"It lists no copy `{name}`."
                    raise UsageError(
                        f"Erasure {receipt.erasure}", cause, suggest(name, receipt.copies)
                    )
            open_ones = (name for name in names if receipt.copies[name].status != "verified")
            copies = receipt.copies | dict.fromkeys(open_ones, word)
            drafts.append(accounts.with_copies(receipt.but(event="attested"), copies))
        issue(bench, drafts)


def lift(bench: Workbench, number: int, signature: Signature) -> list[str]:
    """Let the person's rows in again. Returns the tables that may now lack some."""
    with erasing(bench):
        [erasure] = chosen(bench, [number])
        specs = subject_tables(bench.project, erasure.receipt.subject)
        stored = [spec for spec in specs if bench.store(spec).checkpoint().sequence]
        for spec in stored:
            with (store := bench.store(spec)).locked() as writer:
                checkpoint = store.checkpoint().doubting_sources()
                store.commit(writer, Write.progress_only(checkpoint))
        issue(bench, [erasure.receipt.but(state="lifted", event="lifted", lifted=signature)])
    return [spec.name for spec in stored]


def chosen(bench: Workbench, numbers: Collection[int]) -> list[Erasure]:
    """Those with these numbers, or else all that have not been lifted."""
    erasures = {erasure.id: erasure for erasure in standing(bench)}
    for number in set(numbers) - erasures.keys():
        is_lifted = 0 < number <= bench.ledger.erasures.last_id()
        cause = "It has been lifted." if is_lifted else "There is none with that number."
        raise UsageError(f"Erasure {number}", cause, "`coexist erasures` lists them.")
    return [erasure for erasure in erasures.values() if not numbers or erasure.id in numbers]


def _open(
    bench: Workbench, plan: Plan, signature: Signature, left_out: Collection[int], now: bool
) -> tuple[set[int], list[Listed]]:
    new = [n for n in range(len(plan.ids)) if n not in plan.known and n not in left_out]
    first = bench.ledger.erasures.last_id() + 1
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
            notes=_NOTES,
        )
        for n in new
    ]
    entries = [e._replace(erasure=numbers[e.erasure]) for e in plan.entries if e.erasure in numbers]
    if numbers:
        bench.ledger.erasures.open(requests, entries, urgent=numbers.values() if now else ())
    return set(numbers.values()), entries


def _advance(bench: Workbench, erasures: Sequence[Erasure]) -> list[Outcome]:
    _note_restores(bench)
    return [course.advance() for course in _courses(bench, erasures)]


def _note_restores(bench: Workbench) -> None:
    """Before any erasure marks a table as having had all those up to itself."""
    _require_whole_ledger(bench)
    erasures, specs = standing(bench), bench.project.tables.values()
    undone = {e.id: e for spec in specs for e in undone_by_restore(bench, spec, erasures)}
    for course in _courses(bench, list(undone.values())):
        course.reopen(undone, as_found_again=True)
    behind = {erasure.id for spec in specs for erasure in unapplied(bench, spec, erasures)}
    bench.ledger.erasures.update(behind, due_at=0)


def _courses(bench: Workbench, erasures: Sequence[Erasure]) -> Iterator[Course]:
    by_subject = defaultdict(list)
    for erasure in erasures:
        by_subject[erasure.receipt.subject].append(erasure.id)
    return (Course(bench, subject, numbers) for subject, numbers in by_subject.items())


def _require_whole_ledger(bench: Workbench) -> None:
    last = bench.ledger.erasures.last_id()
    for spec in bench.project.tables.values():
        if spec.personal_data and bench.store(spec).checkpoint().erased_through > last:
            raise lost_erasures(spec)
