"""The sensor that evaluates checks when no run does, such as after a connector has died."""

import math
import time
from datetime import UTC

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.defs.assets import table_names
from coexist_platform.defs.maintenance import check_tables, run_request
from coexist_platform.defs.metadata import check_evaluation, latest_check_result, latest_check_text
from coexist_platform.defs.resources import KafkaResource, StorageResource, context_of
from coexist_platform.monitoring.checks.catalog import CHECKS, CheckResult, evaluate, recorded
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.tables import keys_are_in_doubt

# Dagster times a tick out after a minute. The next tick starts with the tables left over.
_TIME_FOR_A_TICK = 20
# Checking hundreds of tables without pause would take a core from ingest.
_TABLES_IN_A_TICK = 20
_LONGEST_CHECK, _REST_PER_CHECK = 1800, 3


@dg.sensor(
    job=check_tables, minimum_interval_seconds=30, default_status=dg.DefaultSensorStatus.RUNNING
)
def table_health(
    context: dg.SensorEvaluationContext, storage: StorageResource, kafka: KafkaResource
) -> dg.SensorResult:
    """Reports changed check results, and launches a full key scan when duplicates are possible."""
    fresh: list[CheckResult] = []
    doubtful, last = [], context.cursor or ""
    deadline, can_launch = time.monotonic() + _TIME_FOR_A_TICK, not _is_checking(context.instance)
    with context_of(storage, kafka) as ctx:
        inspection = Inspection(ctx, thorough=False)
        in_turn = sorted(table_names(ctx.project), key=lambda name: (name <= last, name))
        for table in in_turn[:_TABLES_IN_A_TICK]:
            results = evaluate(inspection, table, [n for n in CHECKS if n != "key_uniqueness"])
            # Tested after the checks, so an outside commit is reported together with its key scan.
            if _needs_a_full_read(context.instance, ctx, table):
                doubtful += [table] if can_launch else []
                results = [] if can_launch else [r for r in results if r.check != "outside_commits"]
            fresh += [r for r in recorded(inspection, results) if _is_new(context.instance, r)]
            last = table
            if time.monotonic() > deadline:
                break
    return dg.SensorResult(
        run_requests=[run_request(check_tables, doubtful)] if doubtful else [],
        asset_events=[check_evaluation(context.instance, result) for result in fresh],
        cursor=last,
    )


def _needs_a_full_read(instance: dg.DagsterInstance, ctx: Context, table: str) -> bool:
    try:
        spec = ctx.project.table(table)
        shown = latest_check_result(
            instance, dg.AssetCheckKey(dg.AssetKey(table), "key_uniqueness")
        )
        is_shown_wrongly = shown == bool(ctx.ledger.audits.of(table).duplicates)
        has_rows = ctx.store(spec).table.last_commit() is not None
        return is_shown_wrongly or (has_rows and keys_are_in_doubt(ctx.store(spec)))
    except Exception:  # The other checks report the error.
        return False


def _is_checking(instance: dg.DagsterInstance) -> bool:
    """Whether `check_tables` is running or cooling down, so no table is scanned continuously."""
    for record in instance.get_run_records(dg.RunsFilter(job_name=check_tables.name), limit=1):
        created = record.create_timestamp.replace(tzinfo=UTC).timestamp()
        took = record.end_time - (record.start_time or created) if record.end_time else math.inf
        return abs(time.time() - created) < min(_REST_PER_CHECK * took, _LONGEST_CHECK)
    return False


def _is_new(instance: dg.DagsterInstance, result: CheckResult) -> bool:
    key = dg.AssetCheckKey(dg.AssetKey(result.table), result.check)
    if result.check == "approved":  # Its text names the signer, who may be a new one.
        return latest_check_text(instance, key) != result.message
    return latest_check_result(instance, key) != result.passed
