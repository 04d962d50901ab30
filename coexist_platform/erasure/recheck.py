"""Searches one table again for everyone who has been erased from it."""

import time
from contextlib import suppress

from coexist_platform.context import Context
from coexist_platform.core.errors import Outage
from coexist_platform.erasure.due import standing, unapplied
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.erasure.proof.search import search_table
from coexist_platform.erasure.run import ErasureRun, erasing
from coexist_platform.erasure.subjects import concerns
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable


def recheck_table(ctx: Context, spec: TableSpec) -> set[int]:
    """Returns the erasures found again, and reopens them for maintenance to finish."""
    if not (before := _at_rest(ctx.store(spec))):
        return set()
    search_table(
        ctx, spec, ctx.ledger.suppressions.of(before), findings := Findings(is_thorough=True)
    )
    # An erasure that changed during the search is expected to have rows, so it is ignored.
    after = _at_rest(ctx.store(spec))
    found = {n for n in before if findings.traces[n] and before[n] == after.get(n)}
    for subject in {before[number][0] for number in found}:
        theirs = [number for number in found if before[number][0] == subject]
        with suppress(Outage), erasing(ctx, timeout=5):
            run = ErasureRun(ctx, subject, theirs)
            run.record(run.search(as_found_again=True, thorough=True))
    return found


def _at_rest(store: StoredTable) -> dict[int, tuple[str, int]]:
    """Maps each erasure with no work due to its subject and latest receipt number."""
    erasures = standing(store.ledger)
    behind = {erasure.id for erasure in unapplied(store, erasures)}
    return {
        erasure.id: (erasure.receipt.subject, erasure.receipt.number)
        for erasure in erasures
        if erasure.id not in behind
        if concerns(erasure.receipt, store.spec) and not erasure.receipt.is_pending
        if erasure.due_at is None or erasure.due_at > time.time()
    }
