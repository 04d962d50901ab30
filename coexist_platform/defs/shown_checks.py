"""The check results that Dagster shows, so that it is told only of those that differ."""

from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg

from coexist_platform.defs.metadata import check_evaluations, has_passed
from coexist_platform.monitoring.checks.catalog import CHECKS, CheckResult


class ShownChecks:
    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._records: dict[tuple[str, str], Any] = {}
        self._loaded: set[str] = set()

    def load(self, tables: Iterable[str]) -> None:
        """In one query, as one for each check would take longer than the checks."""
        new = set(tables) - self._loaded
        keys = [dg.AssetCheckKey(dg.AssetKey(table), check) for table in new for check in CHECKS]
        found = self._instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
        self._records |= {(key.asset_key.path[-1], key.name): one for key, one in found.items()}
        self._loaded |= new

    def passed(self, table: str, check: str) -> bool | None:
        """None if it shows no result."""
        return has_passed(self._records.get((table, check)))

    def news(self, results: Sequence[CheckResult]) -> list[dg.AssetCheckEvaluation]:
        self.load(result.table for result in results)
        return check_evaluations(self._instance, [r for r in results if self._is_new(r)])

    def _is_new(self, result: CheckResult) -> bool:
        if self.passed(result.table, result.check) != result.passed:
            return True
        # These texts name the signer and the remedy, which may have changed.
        is_told = result.check in ("approved", "captured")
        return (
            is_told
            and self._records[result.table, result.check].evaluation.description != result.message
        )
