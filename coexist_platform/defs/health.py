"""The sensor that evaluates checks when no run does, such as after a connector has died."""

import math
import time
from contextlib import suppress
from datetime import UTC
from itertools import takewhile

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.defs.assets import table_names
from coexist_platform.defs.maintenance import check_tables, run_request
from coexist_platform.defs.repairs import backfill_tables
from coexist_platform.defs.resources import KafkaResource, StorageResource, context_of
from coexist_platform.defs.shown_checks import ShownChecks
from coexist_platform.monitoring.checks.catalog import CHECKS, CheckResult, evaluate, recorded
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.rounds import in_the_others, next_tables
from coexist_platform.monitoring.checks.tables import keys_are_in_doubt
from coexist_platform.proposals.new_tables import offer_of_new_tables
from coexist_platform.repair.backfill import can_backfill, due_backfills

# Dagster times a tick out after a minute. The next tick starts with the tables left over.
_TIME_FOR_A_TICK = 20
_LONGEST_CHECK, _REST_PER_CHECK = 1800, 3
_ROUTINE = [name for name in CHECKS if name != "key_uniqueness"]


@dg.sensor(
    jobs=[check_tables, backfill_tables],
    minimum_interval_seconds=30,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def table_health(
    context: dg.SensorEvaluationContext, storage: StorageResource, kafka: KafkaResource
) -> dg.SensorResult:
    """Reports changed check results. Launches a backfill or a full key scan where one is due."""
    results: list[CheckResult] = []
    instance, doubtful, last = context.instance, [], context.cursor or ""
    deadline, can_launch = time.monotonic() + _TIME_FOR_A_TICK, _is_free(instance, check_tables)
    with context_of(storage, kafka) as ctx:
        every, states = table_names(ctx.project), ctx.ledger.alerts.check_states()
        chosen = next_tables(every, last, states)
        inspection = Inspection(ctx.cached(), thorough=False, tables=chosen)
        (shown := ShownChecks(instance)).load(chosen)
        for table in takewhile(lambda _: time.monotonic() < deadline, chosen):
            its = evaluate(inspection, table, _ROUTINE)
            # Tested after the checks, so an outside commit is reported together with its key scan.
            if _needs_a_full_read(shown, inspection.ctx, table):
                doubtful += [table] if can_launch else []
                its = [] if can_launch else [r for r in its if r.check != "outside_commits"]
            results, last = results + its, table
        others = Inspection(ctx.cached(), thorough=False, tables=every)
        results += in_the_others(others, results, every, states, deadline + _TIME_FOR_A_TICK)
        recorded(inspection, results)
        _offer_new_tables(inspection)
        owed = _owed_rows(inspection, chosen) if _is_free(instance, backfill_tables) else []
    due = ((check_tables, doubtful), (backfill_tables, owed))
    return dg.SensorResult(
        run_requests=[run_request(job, tables) for job, tables in due if tables],
        asset_events=shown.news(results),
        cursor=last,
    )


def _owed_rows(inspection: Inspection, tables: list[str]) -> list[str]:
    ctx, owed = inspection.ctx, []
    for spec in due_backfills(
        ctx, (ctx.project.tables[t] for t in tables if t in ctx.project.tables)
    ):
        with suppress(CoexistError):  # The checks tell of it.
            owed += [spec.name] * can_backfill(ctx, spec, inspection.capture(spec.source_name))
    return list(dict.fromkeys(owed))


def _offer_new_tables(inspection: Inspection) -> None:
    project, offers = inspection.ctx.project, {}
    for source in {source for spec in project.tables.values() for source in spec.sources}:
        with suppress(CoexistError):
            if tables := inspection.capture(source).tables:
                offers[source] = offer_of_new_tables(project, source, tables.values())
    states = ((source, "new_tables", not offer, offer or "") for source, offer in offers.items())
    inspection.ctx.ledger.alerts.record_checks(states)


def _needs_a_full_read(shown: ShownChecks, ctx: Context, table: str) -> bool:
    try:
        store = ctx.store(ctx.project.table(table))
        has_duplicates = bool(ctx.ledger.audits.of(table).duplicates)
        is_shown_wrongly = shown.passed(table, "key_uniqueness") == has_duplicates
        has_rows = store.table.last_commit() is not None
        return is_shown_wrongly or (has_rows and keys_are_in_doubt(store))
    except Exception:  # The other checks report the error.
        return False


def _is_free(instance: dg.DagsterInstance, job: dg.JobDefinition) -> bool:
    """False while the job is running or cooling down, so no table is scanned continuously."""
    for record in instance.get_run_records(dg.RunsFilter(job_name=job.name), limit=1):
        created = record.create_timestamp.replace(tzinfo=UTC).timestamp()
        took = record.end_time - (record.start_time or created) if record.end_time else math.inf
        return abs(time.time() - created) >= min(_REST_PER_CHECK * took, _LONGEST_CHECK)
    return True
