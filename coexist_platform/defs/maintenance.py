"""Jobs that compact, clean, publish and check tables, and the schedules that start them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg
from pydantic import Field

from coexist_platform.context import Context
from coexist_platform.core.errors import describe
from coexist_platform.defs.jobs import TIME_LIMIT
from coexist_platform.defs.metadata import check_evaluations
from coexist_platform.defs.migration import reconcile_tables
from coexist_platform.defs.resources import (
    KafkaResource,
    SparkResource,
    StorageResource,
    context_of,
)
from coexist_platform.maintenance.cleaning import clean, plan_clean
from coexist_platform.maintenance.compaction import compact, plan_compaction
from coexist_platform.maintenance.publication import publish_everywhere
from coexist_platform.migration.reconciliation.compare import comparisons
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec

_RUNNING = dg.DefaultScheduleStatus.RUNNING


class TableChoices(dg.Config):
    tables: list[str] = Field(default=[], description="By default, all of them.")


def run_request(job: dg.JobDefinition, tables: list[str]) -> dg.RunRequest:
    config = {"ops": {job.nodes[0].name: {"config": {"tables": tables}}}}
    return dg.RunRequest(run_config=config, job_name=job.name)


def _service_job(
    name: str, description: str, serve: Callable[[Context, TableSpec], dict[str, int]]
) -> dg.JobDefinition:
    @dg.op(name=name)
    def run(
        context: dg.OpExecutionContext,
        config: TableChoices,
        storage: StorageResource,
        kafka: KafkaResource,
        spark: SparkResource,
    ) -> None:
        problems = []
        with context_of(storage, kafka, spark) as ctx:
            for table in config.tables or ctx.project.tables:
                try:
                    figures = serve(ctx, ctx.project.table(table))
                    context.log_event(dg.AssetObservation(table, metadata=figures))
                except Exception as error:
                    problems.append(f"{table}: {describe(error)}")
        if problems:
            raise dg.Failure("\n".join(problems))

    executor = dg.in_process_executor

    @dg.job(name=f"{name}_tables", description=description, executor_def=executor, tags=TIME_LIMIT)
    def job() -> None:
        run()

    return job


def _compact(ctx: Context, spec: TableSpec) -> dict[str, int]:
    done = compact(ctx, spec)
    groups = {"groups_compacted": len(done.plan.chosen), "groups_merged": len(done.plan.merged)}
    return groups | {"compaction_bytes": done.bytes_written}


def _clean(ctx: Context, spec: TableSpec) -> dict[str, int]:
    files = clean(ctx, spec).files
    return {"files_cleaned": len(files), "bytes_cleaned": sum(file.size for file in files)}


compact_tables = _service_job("compact", "Merge logs into base files, within budget.", _compact)
clean_tables = _service_job("clean", "Remove what retention no longer covers.", _clean)
publish_tables = _service_job(
    "publish",
    "Bring the Iceberg and Delta views up to the base files.",
    lambda ctx, spec: {"views_published": len(publish_everywhere(ctx, spec))},
)


@dg.op(out={})
def check(
    context: dg.OpExecutionContext,
    config: TableChoices,
    storage: StorageResource,
    kafka: KafkaResource,
    spark: SparkResource,
) -> Iterator[dg.AssetCheckEvaluation]:
    with context_of(storage, kafka, spark) as ctx:
        inspection = Inspection(ctx, tables=config.tables or ctx.project.tables)
        for table in config.tables or ctx.project.tables:
            yield from check_evaluations(context.instance, run_checks(inspection, table))


@dg.job(executor_def=dg.in_process_executor, tags=TIME_LIMIT)
def check_tables() -> None:
    """Run every check, reading all of each table's keys."""
    check()


@dataclass(frozen=True)
class _Chore:
    name: str
    job: dg.JobDefinition
    cron: Callable[[TableSpec], str | None]
    is_due: Callable[[Context, TableSpec], object]


def _is_compaction_due(ctx: Context, spec: TableSpec) -> bool:
    plan = plan_compaction(ctx, spec)
    return bool(plan.chosen or plan.merged or ctx.store(spec).table.pending("compaction"))


def _can_be_reconciled(ctx: Context, spec: TableSpec) -> bool:
    owners = [one for one, _ in comparisons(ctx, spec)]
    has_rows = bool(ctx.store(spec).checkpoint().columns)
    are_readable = all(one.source.root or ctx.sources.database(one.source_name) for one in owners)
    return has_rows and bool(owners) and are_readable


_CHORES = (
    _Chore(
        "compaction",
        compact_tables,
        lambda spec: spec.compaction.schedule if spec.type == "merge_on_read" else None,
        _is_compaction_due,
    ),
    _Chore("cleaning", clean_tables, lambda spec: spec.cleaning.schedule, plan_clean),
    _Chore("full_checks", check_tables, lambda spec: spec.check_schedule, lambda *_: True),
    _Chore(
        "reconciliation",
        reconcile_tables,
        lambda spec: None if spec.append_only else spec.reconcile.schedule,
        _can_be_reconciled,
    ),
)


def maintenance_schedules(project: Project) -> Iterator[dg.ScheduleDefinition]:
    """Tables with the same cron share a schedule and a run, since a launch costs seconds."""
    for chore in _CHORES:
        by_cron = defaultdict(list)
        # Unapproved tables get a schedule too. Ticks skip them until they are approved.
        for spec in (*project.tables.values(), *project.unapproved.values()):
            if cron := chore.cron(spec):
                by_cron[cron].append(spec.name)
        for cron, tables in by_cron.items():
            yield _schedule(chore, cron, tables)


def _schedule(chore: _Chore, cron: str, tables: list[str]) -> dg.ScheduleDefinition:
    is_usual = cron == chore.cron(TableSpec.model_construct(name="", sources={}))
    name = chore.name if is_usual else f"{chore.name}_{tables[0]}"

    @dg.schedule(
        cron,
        name=name,
        description=f"For {', '.join(tables)}.",
        job=chore.job,
        execution_timezone="UTC",
        default_status=_RUNNING,
    )
    def tick(
        context: dg.ScheduleEvaluationContext, storage: StorageResource, kafka: KafkaResource
    ) -> dg.RunRequest | dg.SkipReason:
        under_way = dg.RunsFilter(job_name=chore.job.name, statuses=[dg.DagsterRunStatus.STARTED])
        is_running = bool(context.instance.get_runs_count(under_way))
        queued = _queued_tables(context.instance, name)
        with context_of(storage, kafka) as ctx:
            # A table whose cron was edited stays here until Dagster reloads and moves it.
            specs = [
                s
                for s in ctx.project.tables.values()
                if (s.name in tables or chore.cron(s) == cron) and s.name not in queued
            ]
            due = [spec.name for spec in specs if _is_due(chore, ctx, spec, is_running)]
        if due:
            return run_request(chore.job, due)
        return dg.SkipReason("The last run is still queued." if queued else "Nothing is due.")

    return tick


def _queued_tables(instance: dg.DagsterInstance, schedule: str) -> set[str]:
    """The tables in this schedule's queued runs, so that a backlog gets no duplicate runs."""
    its = dg.RunsFilter(
        tags={"dagster/schedule_name": schedule}, statuses=[dg.DagsterRunStatus.QUEUED]
    )
    configs: list[Any] = [run.run_config for run in instance.get_runs(its)]
    ops = (op for config in configs for op in config.get("ops", {}).values())
    return {table for op in ops for table in op.get("config", {}).get("tables", ())}


def _is_due(chore: _Chore, ctx: Context, spec: TableSpec, is_running: bool) -> bool:
    try:
        # Don't queue behind a long run. The run or the lock alone could belong to other work.
        is_covered = is_running and ctx.store(spec).locks.is_held("servicing")
        return not is_covered and bool(chore.is_due(ctx, spec))
    except Exception:  # The run will report the error, and continue with the other tables.
        return True
