"""An asset for each table and for its topic, and the tables' checks."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dagster as dg

from coexist_platform.core.errors import CoexistError, describe
from coexist_platform.core.names import is_safe
from coexist_platform.defs.metadata import (
    approval_metadata,
    lineage_metadata,
    progress_metadata,
    table_schema,
    topic_key,
    upstream_keys,
)
from coexist_platform.defs.resources import (
    KafkaResource,
    SparkResource,
    StorageResource,
    context_of,
)
from coexist_platform.ingest.catch_up import Outcomes, catch_up
from coexist_platform.ingest.progress import Progress
from coexist_platform.monitoring.checks.catalog import CHECKS, run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.report.numbers import three_numbers
from coexist_platform.project.join_links import inputs_first
from coexist_platform.project.project import Project
from coexist_platform.table.hudi.table import HudiTable

_TABLES_IN_STEP = 50


def table_names(project: Project) -> list[str]:
    """The tables that get an asset, including broken and unapproved ones, so the UI shows them."""
    return list(filter(is_safe, project.names))


def topic_assets(project: Project) -> list[dg.AssetSpec]:
    tables = [*project.tables.values(), *project.unapproved.values()]
    topics = {topic_key(spec): spec for table in tables for spec in table.topic_streams}
    return [
        dg.AssetSpec(
            key,
            group_name="topics",
            kinds={"kafka"},
            description=f"Debezium's changes from {spec.source_name}.",
        )
        for key, spec in topics.items()
    ]


def table_assets(project: Project) -> dg.AssetsDefinition:
    # One step for all tables: a step for each costs seconds, and could not write concurrently.
    @dg.multi_asset(specs=[_spec(project, name) for name in table_names(project)], can_subset=True)
    def register_tables(
        context: dg.AssetExecutionContext,
        storage: StorageResource,
        kafka: KafkaResource,
        spark: SparkResource,
    ) -> Iterator[dg.MaterializeResult[Any]]:
        names = [key.path[-1] for key in context.selected_asset_keys]
        with context_of(storage, kafka, spark) as ctx:
            specs, problems = [], []
            for name in names:
                try:
                    specs.append(ctx.project.table(name))
                except CoexistError as error:
                    problems.append(str(error))
            for spec, outcome in _inputs_first(ctx.project, catch_up(ctx, specs)):
                if outcome.error:
                    problems.append(f"{spec.name}: {describe(outcome.error)}")
                    continue
                progress = outcome.progress or Progress(spec.name, ctx.store(spec).checkpoint())
                yield dg.MaterializeResult(
                    asset_key=spec.name,
                    metadata=progress_metadata(ctx.project, progress)
                    | three_numbers(ctx, spec.name),
                )
        if problems:
            raise dg.Failure("\n".join(problems))

    return register_tables


def _inputs_first(project: Project, outcomes: Outcomes) -> Outcomes:
    """Dagster refuses a result that comes after that of an asset downstream of it."""
    joined = {}
    for spec, outcome in outcomes:
        if spec.inputs:
            joined[spec.name] = spec, outcome
        else:
            yield spec, outcome
    yield from (joined[name] for level in inputs_first(project.tables, joined) for name in level)


def table_checks(project: Project) -> list[dg.AssetChecksDefinition]:
    """In several steps, since Dagster's time to load one grows with the square of its tables."""
    names = table_names(project)
    return [
        _checks_step(f"register_checks{f'_{at}' if at else ''}", names[at : at + _TABLES_IN_STEP])
        for at in range(0, len(names), _TABLES_IN_STEP)
    ]


def _checks_step(step: str, tables: list[str]) -> dg.AssetChecksDefinition:
    specs = [
        dg.AssetCheckSpec(name, asset=table, description=check.__doc__)
        for table in tables
        for name, check in CHECKS.items()
    ]

    @dg.multi_asset_check(name=step, specs=specs, can_subset=True)
    def register_checks(
        context: dg.AssetCheckExecutionContext,
        storage: StorageResource,
        kafka: KafkaResource,
        spark: SparkResource,
    ) -> Iterator[dg.AssetCheckResult]:
        with context_of(storage, kafka, spark) as ctx:
            inspection = Inspection(ctx)
            for key in context.selected_asset_check_keys:
                [result] = run_checks(inspection, key.asset_key.path[-1], [key.name])
                yield dg.AssetCheckResult(
                    asset_key=key.asset_key,
                    check_name=key.name,
                    passed=result.passed,
                    description=result.message,
                    metadata=result.figures,
                )

    return register_checks


def _spec(project: Project, name: str) -> dg.AssetSpec:
    spec = project.tables.get(name) or project.unapproved.get(name)
    table = HudiTable.of(project, name)
    metadata = {"dagster/uri": str(table.path), **approval_metadata(project, name)}
    metadata |= lineage_metadata(project, name)
    with suppress(CoexistError):
        if commit := table.last_commit():
            metadata["dagster/column_schema"] = table_schema(commit.checkpoint)
    return dg.AssetSpec(
        name,
        deps=upstream_keys(spec) if spec else [],
        description=(spec.description or None) if spec else str(project.broken[name]),
        group_name="register",
        kinds={"hudi", "spark"},
        metadata=metadata,
        skippable=True,
    )
