"""The sensor that evaluates checks when no run does, such as after a connector has died."""

import math
import time
from contextlib import suppress
from datetime import UTC
from itertools import takewhile

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.defs.commits import report_commits
from coexist_platform.defs.jobs import run_request
from coexist_platform.defs.maintenance import check_tables
from coexist_platform.defs.overview import report_health
from coexist_platform.defs.placement import table_names
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.repairs import backfill_tables
from coexist_platform.defs.sensors import running_sensor, runs_here
from coexist_platform.defs.shown_checks import ShownChecks
from coexist_platform.ledger.alerts import CheckState
from coexist_platform.migration.reconciliation.left_out import due_removals
from coexist_platform.monitoring.checks.catalog import CHECKS, CheckResult, evaluate, recorded
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.rounds import in_the_others, next_tables
from coexist_platform.monitoring.checks.tables import keys_are_in_doubt
from coexist_platform.proposals.new_tables import offer_of_new_tables
from coexist_platform.repair.backfill import can_backfill, due_backfills

# Dagster times a tick out after a minute. The next tick starts with the tables left over.
_TIME_FOR_A_TICK = 20
_LONGEST_CHECK, _REST_PER_CHECK = 1800, 3


@running_sensor(30, [check_tables, backfill_tables])
def table_health(
    context: dg.SensorEvaluationContext, coexist_register: RegisterResource
) -> dg.SensorResult:
    """Evaluates the tables' checks in rotation, and launches a backfill or a key scan if due."""
    results: list[CheckResult] = []
    shown, doubtful, last = (
        ShownChecks(context.instance, coexist_register),
        [],
        context.cursor or "",
    )
    deadline = time.monotonic() + _TIME_FOR_A_TICK
    with coexist_register.opened() as ctx:
        every, states = table_names(ctx.project), ctx.ledger.alerts.check_states()
        inspection = Inspection.quick(ctx, chosen := next_tables(every, last, states))
        for table in takewhile(lambda _: time.monotonic() < deadline, chosen):
            results, last = results + evaluate(inspection, table, tuple(CHECKS)), table
            if _needs_a_key_scan(inspection.ctx, table):
                doubtful.append(table)
        report_commits(
            context.instance, coexist_register, inspection.ctx, list({r.table for r in results})
        )
        others = Inspection.quick(ctx, every)
        results += in_the_others(others, results, every, states, deadline + _TIME_FOR_A_TICK)
        # The alert for an outside commit waits for the key scan, so that one message has both.
        held = {(table, "outside_commits") for table in doubtful}
        recorded(inspection, [r for r in results if (r.table, r.check) not in held])
        _offer_new_tables(inspection)
        owed = _owed_rows(inspection, chosen) if _is_free(context, backfill_tables) else []
        events = shown.news(results, _patience(results, len(every)))
        report_health(context.instance, coexist_register, ctx)
    due = (
        (check_tables, doubtful if _is_free(context, check_tables) else []),
        (backfill_tables, owed),
    )
    return dg.SensorResult(
        run_requests=[run_request(job, tables) for job, tables in due if tables],
        asset_events=events,
        cursor=last,
    )


def _patience(results: list[CheckResult], tables: int) -> dict[str, float]:
    """How long each table's figures may stand. Longer in a large project, to spare its history."""
    watched = {r.table for r in results if r.outcome not in ("passed", "unchecked")}
    soon, later = max(20, 2 * tables), max(300, 10 * tables)
    return {r.table: soon if r.table in watched else later for r in results}


def _owed_rows(inspection: Inspection, tables: list[str]) -> list[str]:
    ctx = inspection.ctx
    specs = [ctx.project.tables[table] for table in tables if table in ctx.project.tables]
    owed = [spec.name for spec in due_removals(ctx, specs)]
    for spec in due_backfills(ctx, specs):
        with suppress(CoexistError):  # The checks tell of it.
            owed += [spec.name] * can_backfill(ctx, spec, inspection.capture(spec.source_name))
    return list(dict.fromkeys(owed))


def _offer_new_tables(inspection: Inspection) -> None:
    project, offers = inspection.ctx.project, {}
    for source in {source for spec in project.tables.values() for source in spec.sources}:
        with suppress(CoexistError):
            if tables := inspection.capture(source).tables:
                offers[source] = offer_of_new_tables(project, source, tables.values())
    states = (
        CheckState(source, "new_tables", not offer, offer or "") for source, offer in offers.items()
    )
    inspection.ctx.ledger.alerts.record_checks(states)


def _needs_a_key_scan(ctx: Context, table: str) -> bool:
    try:
        store = ctx.store(ctx.project.table(table))
        return store.table.last_commit() is not None and keys_are_in_doubt(store)
    except Exception:  # The other checks report the error.
        return False


def _is_free(context: dg.SensorEvaluationContext, job: dg.JobDefinition) -> bool:
    """False while the job is running or cooling down, so no table is scanned continuously."""
    for record in context.instance.get_run_records(runs_here(context, job), limit=1):
        created = record.create_timestamp.replace(tzinfo=UTC).timestamp()
        took = record.end_time - (record.start_time or created) if record.end_time else math.inf
        return abs(time.time() - created) >= min(_REST_PER_CHECK * took, _LONGEST_CHECK)
    return True
