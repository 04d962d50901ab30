"""A table's checks. Dagster and `coexist check` run the same ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from coexist_platform.ingest.outside import audit_commits
from coexist_platform.measures import (
    ownership_checks,
    reader_checks,
    source_checks,
    table_checks,
    upkeep_checks,
)
from coexist_platform.measures.deletion_check import deletion_complete
from coexist_platform.measures.inspection import Inspection
from coexist_platform.measures.verdict import Figures, Verdict
from coexist_platform.model.errors import describe
from coexist_platform.model.table_spec import TableSpec

CHECKS: dict[str, Callable[[Inspection, TableSpec], Verdict]] = {
    check.__name__: check
    for check in (
        table_checks.approved,
        table_checks.files_intact,
        table_checks.key_uniqueness,
        table_checks.outside_commits,
        table_checks.flowing,
        table_checks.dead_letters,
        source_checks.lag,
        source_checks.kafka_retention,
        source_checks.replication_slot,
        upkeep_checks.compaction_debt,
        upkeep_checks.retention,
        deletion_complete,
        ownership_checks.ownership,
        ownership_checks.reconciled,
        reader_checks.consumers,
        reader_checks.views,
    )
}


@dataclass(frozen=True)
class CheckResult:
    table: str
    check: str
    passed: bool
    message: str
    figures: Figures


def run_checks(
    inspection: Inspection, table: str, names: Sequence[str] = tuple(CHECKS)
) -> list[CheckResult]:
    return recorded(inspection, evaluate(inspection, table, names))


def evaluate(inspection: Inspection, table: str, names: Sequence[str]) -> list[CheckResult]:
    """Done again if an outside commit lands meanwhile, so that one alert tells all that it did."""
    project = inspection.bench.project
    if table in project.unapproved:
        # Its other checks have nothing to judge, and must not raise an alert each.
        waiting = CheckResult(table, "approved", False, project.proposals[table].summary, {})
        return [
            waiting if n == waiting.check else CheckResult(table, n, True, "It does not run.", {})
            for n in names
        ]
    before = _last_outside_commit(inspection, table)
    results = [_evaluate(inspection, table, name) for name in names]
    if _last_outside_commit(inspection, table) == before:
        return results
    return [_evaluate(inspection, table, name) for name in names]


def recorded(inspection: Inspection, results: list[CheckResult]) -> list[CheckResult]:
    """Any change of state becomes an alert."""
    states = ((r.table, r.check, r.passed, r.message) for r in results)
    inspection.bench.ledger.alerts.record_checks(states)
    return results


def _evaluate(inspection: Inspection, table: str, name: str) -> CheckResult:
    """A check that cannot be evaluated fails."""
    try:
        verdict = CHECKS[name](inspection, inspection.bench.project.table(table))
    except Exception as error:
        verdict = Verdict(False, describe(error))
    return CheckResult(table, name, verdict.passed, verdict.message, verdict.figures)


def _last_outside_commit(inspection: Inspection, table: str) -> str | None:
    bench = inspection.bench
    try:
        stored = bench.store(bench.project.table(table)).table
        return audit_commits(stored, bench.ledger).last_outside_commit
    except Exception:  # The checks will say what is wrong.
        return None
