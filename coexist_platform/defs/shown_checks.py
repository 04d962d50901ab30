"""Keeps the check results that Dagster shows true, and tells it only of those that differ."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from coexist_platform.context import Context
from coexist_platform.defs.markdown import as_markdown
from coexist_platform.defs.register import RegisterResource
from coexist_platform.monitoring.checks.catalog import CHECKS, CheckResult, run_checks
from coexist_platform.monitoring.checks.inspection import Inspection

CHECKS_STEP = "register_checks"
"""What the name of each step with the register's own checks starts with."""


class ShownChecks:
    """Make one before evaluating, so that it can tell the results that are newer than its own."""

    def __init__(self, instance: dg.DagsterInstance, register: RegisterResource) -> None:
        self._instance, self._register, self._began = instance, register, time.time()

    def _evaluations(self, results: Sequence[CheckResult]) -> list[dg.AssetCheckEvaluation]:
        keys = {result.table: self._register.key(*result.table.split("/")) for result in results}
        latest = latest_materializations(self._instance, keys.values())
        targets = {
            key: Target(storage_id=one.storage_id, run_id=one.run_id, timestamp=one.timestamp)
            for key, one in latest.items()
        }
        return [
            dg.AssetCheckEvaluation(
                asset_key=keys[result.table],
                check_name=result.check,
                **as_shown(result),
                # The UI shows a result only while it names the asset's latest materialization.
                target_materialization_data=targets.get(keys[result.table]),
            )
            for result in results
        ]

    def news(
        self, results: Sequence[CheckResult], patience: Mapping[str, float] | None = None
    ) -> list[dg.AssetCheckEvaluation]:
        """For a table in `patience`, a change of numbers alone waits that many seconds."""
        evaluations = self._evaluations(results)
        records = latest_results(self._instance, [one.asset_check_key for one in evaluations])
        found = (
            self._if_news(new, records.get(new.asset_check_key), (patience or {}).get(old.table, 0))
            for old, new in zip(results, evaluations, strict=True)
        )
        return [evaluation for evaluation in found if evaluation]

    def report(self, results: Sequence[CheckResult]) -> None:
        """Without a run, since a run's result takes the place at which the run was planned."""
        for evaluation in self.news(results):
            self._instance.report_runless_asset_event(evaluation)

    def _if_news(
        self, new: dg.AssetCheckEvaluation, record: Any, patience: float
    ) -> dg.AssetCheckEvaluation | None:
        if has_passed(record) is None:
            return new
        shown, shown_at, target = record.evaluation, record.event.timestamp, _target_id(new)
        if self._began < shown_at <= time.time():
            return None if _target_id(shown) == target else _for_the_target_of(new, shown)
        if (_target_id(shown), shown.passed, shown.severity) != (target, new.passed, new.severity):
            return new
        texts = (f"{one.description} {sorted(one.metadata.items())}" for one in (shown, new))
        return new if is_news(*texts, shown_at=shown_at, patience=patience) else None


def as_shown(result: CheckResult) -> dict[str, Any]:
    """A result in Dagster's terms, for a run's step or a report without a run."""
    return {
        "passed": result.outcome == "passed",
        "severity": dg.AssetCheckSeverity.WARN if result.caveat else dg.AssetCheckSeverity.ERROR,
        "description": as_markdown(result.message),
        "metadata": result.figures,
    }


def is_news(shown: str, new: str, *, shown_at: float, patience: float) -> bool:
    """Other words are news at once. Other numbers would flood Dagster's history, so they wait."""
    is_worded_alike = re.sub(r"\d[\d,.]*", "0", shown) == re.sub(r"\d[\d,.]*", "0", new)
    return shown != new and (not is_worded_alike or abs(time.time() - shown_at) >= patience)


def refresh_checks(
    instance: dg.DagsterInstance,
    register: RegisterResource,
    ctx: Context,
    tables: Sequence[str],
    checks: Sequence[str] = (),
) -> None:
    """By default every check, though none reads a whole table."""
    inspection = Inspection.quick(ctx, tables)
    for table in tables:
        shown = ShownChecks(instance, register)
        shown.report(run_checks(inspection, table, checks or tuple(CHECKS)))


def latest_materializations(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey]
) -> dict[dg.AssetKey, dg.EventLogRecord]:
    entries = (record.asset_entry for record in instance.get_asset_records(list(keys)))
    return {e.asset_key: last for e in entries if (last := e.last_materialization_record)}


def latest_results(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]
) -> Mapping[dg.AssetCheckKey, Any]:
    """In one query, as one for each check would take longer than the checks."""
    return instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)


def has_passed(record: Any) -> bool | None:
    """None if Dagster shows no result."""
    return {"SUCCEEDED": True, "FAILED": False}.get(record.status.name) if record else None


def _target_id(evaluation: dg.AssetCheckEvaluation) -> int | None:
    target = evaluation.target_materialization_data
    return target.storage_id if target else None


def _for_the_target_of(
    new: dg.AssetCheckEvaluation, shown: dg.AssetCheckEvaluation
) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(
        asset_key=shown.asset_key,
        check_name=shown.check_name,
        passed=shown.passed,
        severity=shown.severity,
        description=shown.description,
        metadata=shown.metadata,
        target_materialization_data=new.target_materialization_data,
    )
