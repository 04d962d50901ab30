"""A table's checks. Dagster and `coexist check` run the same ones."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from coexist_platform.context import Context
from coexist_platform.core.errors import describe
from coexist_platform.ledger.alerts import Caveat, CheckState
from coexist_platform.monitoring.checks import maintenance, migration, readers, sources, tables
from coexist_platform.monitoring.checks.connector import captured, connector_settings
from coexist_platform.monitoring.checks.deletion import deletion_complete
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.outside_commits import audit_commits

CHECKS: dict[str, Callable[[Inspection, TableSpec], Verdict]] = {
    check.__name__: check
    for check in (
        tables.approved,
        tables.files_intact,
        tables.key_uniqueness,
        tables.outside_commits,
        tables.flowing,
        tables.dead_letters,
        sources.lag,
        sources.kafka_retention,
        sources.replication_slot,
        captured,
        connector_settings,
        maintenance.compaction_debt,
        maintenance.retention,
        deletion_complete,
        migration.ownership,
        migration.reconciled,
        migration.write_back,
        readers.consumers,
        readers.views,
    )
}


@dataclass(frozen=True)
class CheckResult:
    table: str
    check: str
    passed: bool
    message: str
    figures: Figures
    caveat: Caveat | None = None
    at: float = field(default_factory=lambda: time.time(), compare=False, repr=False)

    @classmethod
    def of(cls, table: str, check: str, verdict: Verdict) -> "CheckResult":
        return cls(table, check, verdict.passed, verdict.message, verdict.figures, verdict.caveat)

    @property
    def outcome(self) -> str:
        return (self.caveat or "passed") if self.passed else "failed"


def run_checks(
    inspection: Inspection, table: str, names: Sequence[str] = tuple(CHECKS)
) -> list[CheckResult]:
    return recorded(inspection, evaluate(inspection, table, names))


def evaluate(inspection: Inspection, table: str, names: Sequence[str]) -> list[CheckResult]:
    """Run the checks, and again if an outside commit lands, so one alert covers its effects."""
    project = inspection.ctx.project
    if table in project.unapproved:
        # The other checks do not fail, so that an unapproved table raises only one alert.
        waiting = Verdict(False, project.proposals[table].summary)
        idle = Verdict.unchecked("The table does not run until it is approved.")
        return [CheckResult.of(table, n, waiting if n == "approved" else idle) for n in names]
    before = _last_outside_commit(inspection, table)
    results = [_evaluate(inspection, table, name) for name in names]
    if _last_outside_commit(inspection, table) != before:
        results = [_evaluate(inspection, table, name) for name in names]
    if all(result.passed for result in results) or not _has_moved_on(inspection.ctx, table):
        return results
    # A cursor or a file that is ahead of the cached commit looks like a restore, or like damage.
    again = inspection.anew()
    return [r if r.passed else _evaluate(again, table, r.check) for r in results]


def recorded(inspection: Inspection, results: list[CheckResult]) -> list[CheckResult]:
    """Record the results in the ledger, where each change of state becomes an alert."""
    alerts = inspection.ctx.ledger.alerts
    # A failure has not recovered because there is no Kafka to ask.
    unasked = [r for r in results if r.passed and sources.NOT_RUNNING.message in r.message]
    before = alerts.check_states({result.table for result in unasked}) if unasked else {}
    kept = {(r.table, r.check) for r in unasked if before.get((r.table, r.check)) is False}
    alerts.record_checks(
        CheckState(r.table, r.check, r.passed, r.message, r.caveat, r.at)
        for r in results
        if (r.table, r.check) not in kept
    )
    return results


def _evaluate(inspection: Inspection, table: str, name: str) -> CheckResult:
    """A check that cannot be evaluated fails."""
    try:
        verdict = CHECKS[name](inspection, inspection.ctx.project.table(table))
    except Exception as error:
        verdict = Verdict(False, describe(error))
    return CheckResult.of(table, name, verdict)


def _has_moved_on(ctx: Context, table: str) -> bool:
    """Whether the table has committed since a cached context first read it."""
    with suppress(Exception):  # The checks have said what is wrong.
        spec, now = ctx.project.table(table), ctx.uncached()
        return now is not ctx and now.store(spec).checkpoint() != ctx.store(spec).checkpoint()
    return False


def _last_outside_commit(inspection: Inspection, table: str) -> str | None:
    ctx = inspection.ctx
    try:
        stored = ctx.store(ctx.project.table(table)).table
        return audit_commits(stored, ctx.ledger).last_outside_commit
    except Exception:  # The checks will say what is wrong.
        return None
