"""The schedules that compact, clean, check and reconcile the tables that are due."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.cron import explained
from coexist_platform.core.remarks import some_of
from coexist_platform.defs.jobs import run_request
from coexist_platform.defs.maintenance import check_tables, clean_tables, compact_tables
from coexist_platform.defs.migration import reconcile_tables
from coexist_platform.defs.register import RegisterResource
from coexist_platform.maintenance.cleaning import plan_clean
from coexist_platform.maintenance.compaction import plan_compaction
from coexist_platform.migration.reconciliation.compare import comparisons
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec


@dataclass(frozen=True)
class Chore:
    name: str
    job: dg.JobDefinition
    cron: Callable[[TableSpec], str | None]
    is_due: Callable[[Context, TableSpec], object]


@dataclass(frozen=True)
class Timetable:
    """The tables that have one chore at the same times. They share a run, as a launch is slow."""

    chore: Chore
    cron: str
    tables: list[str]

    @property
    def name(self) -> str:
        if self.cron == self.chore.cron(TableSpec.model_construct(name="", sources={})):
            return self.chore.name
        when = "_".join(re.findall(r"[a-z0-9]+", explained(self.cron).lower()))
        return f"{self.chore.name}_{when if self.tables[1:] else self.tables[0]}"


def _is_compaction_due(ctx: Context, spec: TableSpec) -> bool:
    plan = plan_compaction(ctx, spec)
    return bool(plan.chosen or plan.merged or ctx.store(spec).table.pending("compaction"))


def _can_be_reconciled(ctx: Context, spec: TableSpec) -> bool:
    owners = [one for one, _ in comparisons(ctx, spec)]
    has_rows = bool(ctx.store(spec).checkpoint().columns)
    are_readable = all(one.source.root or ctx.sources.database(one.source_name) for one in owners)
    return has_rows and bool(owners) and are_readable


_CHORES = (
    Chore(
        "compaction",
        compact_tables,
        lambda spec: spec.compaction.schedule if spec.type == "merge_on_read" else None,
        _is_compaction_due,
    ),
    Chore("cleaning", clean_tables, lambda spec: spec.cleaning.schedule, plan_clean),
    Chore("full_checks", check_tables, lambda spec: spec.check_schedule, lambda *_: True),
    Chore(
        "reconciliation",
        reconcile_tables,
        lambda spec: None if spec.append_only else spec.reconcile.schedule,
        _can_be_reconciled,
    ),
)


def timetables(project: Project) -> list[Timetable]:
    found: dict[tuple[str, str], Timetable] = {}
    for chore in _CHORES:
        # Unapproved tables get a schedule too. Ticks skip them until they are approved.
        for spec in (*project.tables.values(), *project.unapproved.values()):
            if cron := chore.cron(spec):
                its = found.setdefault((chore.name, explained(cron)), Timetable(chore, cron, []))
                its.tables.append(spec.name)
    return list(found.values())


def schedule_of(timetable: Timetable) -> dg.ScheduleDefinition:
    chore, cron, tables = timetable.chore, timetable.cron, timetable.tables

    @dg.schedule(
        cron,
        name=timetable.name,
        description=f"Launches `{chore.job.name}` where it is due, among: {some_of(tables, 12)}.",
        job=chore.job,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def tick(
        context: dg.ScheduleEvaluationContext, coexist_register: RegisterResource
    ) -> dg.RunRequest | dg.SkipReason:
        under_way = dg.RunsFilter(job_name=chore.job.name, statuses=[dg.DagsterRunStatus.STARTED])
        is_running = bool(context.instance.get_runs_count(under_way))
        # Another register on the same Dagster instance has schedules of the same names.
        ours = {"coexist/project": coexist_register.project}
        queued = _queued_tables(context.instance, ours | {"dagster/schedule_name": timetable.name})
        with coexist_register.opened() as ctx:
            # A table whose cron was edited stays here until Dagster reloads and moves it.
            specs = [
                s
                for s in ctx.project.tables.values()
                if (s.name in tables or chore.cron(s) == cron) and s.name not in queued
            ]
            due = [spec.name for spec in specs if _is_due(chore, ctx, spec, is_running)]
        if due:
            return run_request(chore.job, due, ours)
        return dg.SkipReason("The last run is still queued." if queued else "Nothing is due.")

    return tick


def _queued_tables(instance: dg.DagsterInstance, tags: dict[str, str]) -> set[str]:
    """The tables in this schedule's queued runs, so that a backlog gets no duplicate runs."""
    its = dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.QUEUED])
    configs: list[Any] = [run.run_config for run in instance.get_runs(its)]
    ops = (op for config in configs for op in config.get("ops", {}).values())
    return {table for op in ops for table in op.get("config", {}).get("tables", ())}


def _is_due(chore: Chore, ctx: Context, spec: TableSpec, is_running: bool) -> bool:
    try:
        # Don't queue behind a long run. The run or the lock alone could belong to other work.
        is_covered = is_running and ctx.store(spec).locks.is_held("servicing")
        return not is_covered and bool(chore.is_due(ctx, spec))
    except Exception:  # The run will report the error, and continue with the other tables.
        return True
