"""Searches one table again for everybody who is supposed to be gone from it."""

import time
from contextlib import suppress

from coexist_platform.erasure.course import Course, erasing
from coexist_platform.erasure.due import standing, unapplied
from coexist_platform.erasure.proof.findings import Findings
from coexist_platform.erasure.proof.search import search_table
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import Outage
from coexist_platform.model.table_spec import TableSpec


def recheck_table(bench: Workbench, spec: TableSpec) -> set[int]:
    """Returns the erasures that are found again. They are opened, for upkeep to finish."""
    if not (before := _at_rest(bench, spec)):
        return set()
    search_table(bench, spec, bench.ledger.suppressions.of(before), findings := Findings())
    # One that has been given work meanwhile is expected to have rows.
    after = _at_rest(bench, spec)
    found = {n for n in before if findings.traces[n] and before[n] == after.get(n)}
    for subject in {before[number][0] for number in found}:
        theirs = [number for number in found if before[number][0] == subject]
        with suppress(Outage), erasing(bench, patience=5):
            course = Course(bench, subject, theirs)
            course.record(course.search(as_found_again=True))
    return found


def _at_rest(bench: Workbench, spec: TableSpec) -> dict[int, tuple[str, int]]:
    """Each one's subject, and the number of its latest receipt."""
    erasures = standing(bench)
    behind = {erasure.id for erasure in unapplied(bench, spec, erasures)}
    return {
        erasure.id: (erasure.receipt.subject, erasure.receipt.number)
        for erasure in erasures
        if erasure.id not in behind
        if spec.rules_for(erasure.receipt.subject) and not erasure.receipt.is_pending
        if erasure.due_at is None or erasure.due_at > time.time()
    }
