"""A table's checks. Dagster and `coexist check` run the same ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from coexist_platform.measures import reader_checks, source_checks, table_checks, upkeep_checks
from coexist_platform.measures.inspection import Inspection
from coexist_platform.measures.verdict import Figures, Verdict
from coexist_platform.model.errors import describe
from coexist_platform.model.table_spec import TableSpec

CHECKS: dict[str, Callable[[Inspection, TableSpec], Verdict]] = {
    check.__name__: check
    for check in (
        table_checks.key_uniqueness,
        table_checks.outside_commits,
        table_checks.flowing,
        table_checks.dead_letters,
        source_checks.lag,
        source_checks.kafka_retention,
        source_checks.replication_slot,
        upkeep_checks.compaction_debt,
        upkeep_checks.retention,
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
    inspection: Inspection, table: str, names: Iterable[str] = tuple(CHECKS)
) -> list[CheckResult]:
    """A check that cannot be evaluated fails. Any change of state is recorded, for alerts."""
    bench, results = inspection.bench, []
    for name in names:
        try:
            verdict = CHECKS[name](inspection, bench.project.table(table))
        except Exception as error:
            verdict = Verdict(False, describe(error))
        results.append(CheckResult(table, name, verdict.passed, verdict.message, verdict.figures))
    bench.ledger.alerts.record_checks((r.table, r.check, r.passed, r.message) for r in results)
    return results
