"""Materializing tables, and running their checks."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.units import count
from coexist_platform.defs.markdown import as_markdown
from coexist_platform.defs.metadata import data_version, materialization, progress_figures
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.remedies import for_the_ui
from coexist_platform.defs.shown_checks import (
    CHECKS_STEP,
    ShownChecks,
    as_shown,
    latest_results,
    refresh_checks,
)
from coexist_platform.ingest.catch_up import IngestResult, Outcomes, catch_up
from coexist_platform.ingest.progress import Progress
from coexist_platform.monitoring.checks.catalog import CHECKS, run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.report.numbers import three_numbers
from coexist_platform.monitoring.status import TableStatus, table_statuses
from coexist_platform.project.join_links import inputs_first
from coexist_platform.project.project import Project

_TABLES_IN_STEP = 50

Event = dg.MaterializeResult[Any] | dg.AssetObservation


def table_assets(specs: Sequence[dg.AssetSpec]) -> dg.AssetsDefinition:
    # One step for all tables: a step for each costs seconds, and could not write concurrently.
    @dg.multi_asset(specs=specs, can_subset=True)
    def register_tables(
        context: dg.AssetExecutionContext, coexist_register: RegisterResource
    ) -> Iterator[Event]:
        names, problems = [key.path[-1] for key in context.selected_asset_keys], list[str]()
        with coexist_register.opened() as ctx:
            made = 0
            for event in _catch_up(coexist_register, ctx, names, problems):
                made += isinstance(event, dg.MaterializeResult)
                yield event
            # A materialization hides the earlier results, and a missing one skips the run's checks.
            is_skipped = made < len(names)
            left = [
                n for n in names if is_skipped or not _is_checked(context, coexist_register.key(n))
            ]
            refresh_checks(context.instance, coexist_register, ctx, left)
        if problems:
            raise dg.Failure(for_the_ui("\n".join(problems)))

    return register_tables


def _is_checked(context: dg.AssetExecutionContext, key: dg.AssetKey) -> bool:
    """Whether a later step of this run has each of the table's checks."""
    keys = [dg.AssetCheckKey(key, name) for name in CHECKS]
    planned = latest_results(context.instance, keys).values()
    return sum(record.run_id == context.run.run_id for record in planned) == len(keys)


def _catch_up(
    register: RegisterResource, ctx: Context, names: Sequence[str], problems: list[str]
) -> Iterator[Event]:
    specs = []
    for name in names:
        try:
            specs.append(ctx.project.table(name))
        except CoexistError as error:
            problems.append(str(error))
    for spec, outcome in _inputs_first(ctx.project, catch_up(ctx, specs)):
        [status] = table_statuses(ctx, [spec.name])
        lag = {} if status.lag_records is None else {"lag_records": status.lag_records}
        if problem := _why_behind(outcome, status):
            # One table's pause does not fail a run for others.
            problems += [f"{spec.name}: {problem}"] if outcome.error or len(names) == 1 else []
            yield dg.AssetObservation(register.key(spec.name), as_markdown(problem), lag)
            continue
        progress = outcome.progress or Progress(spec.name, ctx.store(spec).checkpoint())
        figures = progress_figures(progress) | lag | three_numbers(ctx, spec.name)
        if made := materialization(register, ctx, spec.name, figures):
            version = dg.DataVersion(data_version(made))
            yield dg.MaterializeResult(
                asset_key=made.asset_key, metadata=made.metadata, data_version=version
            )
        else:
            yield dg.AssetObservation(
                register.key(spec.name), as_markdown(status.problem or "It has no rows yet.")
            )


def _why_behind(outcome: IngestResult, status: TableStatus) -> str | None:
    if not (outcome.error or status.state == "paused"):
        return None
    cause = describe(outcome.error) if outcome.error else status.problem
    waiting = f" Unread: {count(status.lag_records, 'record')}." if status.lag_records else ""
    return f"{cause}{waiting}"


def _inputs_first(project: Project, outcomes: Outcomes) -> Outcomes:
    """Dagster refuses a result that comes after that of an asset downstream of it."""
    joined = {}
    for spec, outcome in outcomes:
        if spec.inputs:
            joined[spec.name] = spec, outcome
        else:
            yield spec, outcome
    yield from (joined[name] for level in inputs_first(project.tables, joined) for name in level)


def table_checks(keys: Sequence[dg.AssetKey]) -> list[dg.AssetChecksDefinition]:
    """In several steps, since Dagster's time to load one grows with the square of its tables."""
    return [
        _checks_step(f"{CHECKS_STEP}{f'_{at}' if at else ''}", keys[at : at + _TABLES_IN_STEP])
        for at in range(0, len(keys), _TABLES_IN_STEP)
    ]


def _checks_step(step: str, keys: Sequence[dg.AssetKey]) -> dg.AssetChecksDefinition:
    specs = [
        dg.AssetCheckSpec(name, asset=key, description=check.__doc__)
        for key in keys
        for name, check in CHECKS.items()
    ]

    @dg.multi_asset_check(name=step, specs=specs, can_subset=True)
    def register_checks(
        context: dg.AssetCheckExecutionContext, coexist_register: RegisterResource
    ) -> Iterator[dg.AssetCheckResult]:
        shown, results = ShownChecks(context.instance, coexist_register), []
        with coexist_register.opened() as ctx:
            inspection = Inspection(ctx)
            for key in context.selected_asset_check_keys:
                [result] = run_checks(inspection, key.asset_key.path[-1], [key.name])
                results.append(result)
                yield dg.AssetCheckResult(
                    asset_key=key.asset_key, check_name=key.name, **as_shown(result)
                )
        # Whatever a sensor has reported since the run was launched would hide these.
        shown.report(results)

    return register_checks
