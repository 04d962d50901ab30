"""Settles what a source that keeps writing an erased person sets off, where that needs no run."""

import time
from collections.abc import Sequence
from contextlib import suppress

from coexist_platform.context import Context
from coexist_platform.core.receipt import Receipt
from coexist_platform.erasure import receipt_updates
from coexist_platform.erasure.due import due_erasures, is_belied, standing
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.erasure.receipts import issue
from coexist_platform.erasure.row_keys import gather_keys
from coexist_platform.erasure.subjects import erasure_tables, matcher_for
from coexist_platform.ledger.erasures import Erasure
from coexist_platform.ledger.suppressions import SuppressedKey, digested
from coexist_platform.project.table_spec import TableSpec

# Beyond this the search outlasts a sensor's tick, so it is left to a run.
_MOST_ROWS = 5_000_000
_WAIT_FOR_COMMIT = 5


def reopen_belied_copies(ctx: Context) -> None:
    """Topics are cleared again a day later. At once, the next write would only undo it."""
    belied = [erasure for erasure in standing(ctx.ledger) if is_belied(erasure)]
    issue(ctx, [erasure.receipt.but(event="sent again") for erasure in belied])
    later = time.time() + receipt_updates.LOOK_AGAIN.total_seconds()
    ctx.ledger.erasures.schedule(
        {e.id: later if e.scheduled_at is None else min(later, e.scheduled_at) for e in belied}
    )


def dismiss_needless(ctx: Context) -> None:
    """Of the erasures that ingest has woken, dismisses those that a run would not change."""
    if due_erasures(ctx, woken_too=False):  # A run is needed anyway.
        return
    ledger, woken = ctx.ledger.erasures, [e for e in standing(ctx.ledger) if e.woken_at is not None]
    # Due meanwhile, so that a search that fails or is cut short is followed by a run.
    ledger.schedule({erasure.id: 0 for erasure in woken})
    for subject in {erasure.receipt.subject for erasure in woken}:
        theirs = [erasure for erasure in woken if erasure.receipt.subject == subject]
        with suppress(Exception):  # The run reports it.
            if _are_as_recorded(ctx, subject, theirs):
                ledger.mark_seen_to(theirs)
                ledger.schedule({erasure.id: erasure.scheduled_at for erasure in theirs})


def _are_as_recorded(ctx: Context, subject: str, erasures: Sequence[Erasure]) -> bool:
    numbers, findings = {erasure.id for erasure in erasures}, Findings()
    specs = erasure_tables(ctx.project, subject, listed := ctx.ledger.suppressions.of(numbers))
    if sum(ctx.store(spec).checkpoint().rows for spec in specs) > _MOST_ROWS:
        return False
    for spec in specs:
        # A batch that began before the new keys were listed has to land first.
        with ctx.store(spec).locks.holding("writing", _WAIT_FOR_COMMIT):
            matcher = matcher_for(ctx.store(spec), listed)
        keys, exposed = gather_keys(ctx, spec, listed, findings)
        if exposed.deleted or exposed.blanked or exposed.redacted:
            return False
        if matcher and not _are_listed(ctx, numbers, keys, matcher.hold_prefix):
            return False
    return all(_agrees(ctx, erasure.receipt, findings, specs) for erasure in erasures)


def _are_listed(ctx: Context, numbers: set[int], keys: set[SuppressedKey], holds: str) -> bool:
    """Whether the list has these keys, and no hold in this table beside them."""
    found = digested(ctx.ledger.erasures.key, keys)
    listed = ctx.ledger.suppressions.entries_of(numbers)
    return found <= listed and not any(scope.startswith(holds) for _, scope, _ in listed - found)


def _agrees(ctx: Context, receipt: Receipt, findings: Findings, specs: Sequence[TableSpec]) -> bool:
    before = receipt.last_search.found if receipt.is_pending and receipt.last_search else {}
    accounts = receipt_updates.searched(ctx.project, receipt, findings, specs).tables
    is_alike = findings.summary(receipt.erasure).found == before and accounts == receipt.tables
    return is_alike and not findings.doubts
