"""Jobs that compact, clean, publish and check tables."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import Field

from coexist_platform.context import Context
from coexist_platform.defs.jobs import Run, TableChoices, command_job, for_each
from coexist_platform.defs.shown_checks import ShownChecks
from coexist_platform.maintenance.cleaning import clean
from coexist_platform.maintenance.compaction import compact
from coexist_platform.maintenance.publication import publish_everywhere
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.project.table_spec import TableSpec

Choices = TypeVar("Choices", bound=TableChoices)
_AFFECTED = ("compaction_debt", "retention", "views")


class CompactChoices(TableChoices):
    all: bool = Field(default=False, description="Every file group with logs, whatever the budget.")


def _serving(
    serve: Callable[[Context, TableSpec, Choices], dict[str, int]],
) -> Callable[[Run, Choices], None]:
    def work(run: Run, asked: Choices) -> None:
        def one(table: str) -> None:
            run.observe(
                run.register.key(table), serve(run.ctx, run.ctx.project.table(table), asked)
            )
            run.refresh_checks([table], *_AFFECTED)

        for_each(run.ctx.project.known(asked.tables) or run.ctx.project.tables, one)

    return work


def _compact(ctx: Context, spec: TableSpec, asked: CompactChoices) -> dict[str, int]:
    done = compact(ctx, spec, everything=asked.all)
    groups = {"groups_compacted": len(done.plan.chosen), "groups_merged": len(done.plan.merged)}
    return groups | {"compaction_bytes": done.bytes_written}


def _clean(ctx: Context, spec: TableSpec, _: TableChoices) -> dict[str, int]:
    files = clean(ctx, spec).files
    return {"files_cleaned": len(files), "bytes_cleaned": sum(file.size for file in files)}


def _publish(ctx: Context, spec: TableSpec, _: TableChoices) -> dict[str, int]:
    return {"views_published": len(publish_everywhere(ctx, spec))}


def _check(run: Run, asked: TableChoices) -> None:
    tables = run.ctx.project.known(asked.tables) or list(run.ctx.project.tables)
    inspection = Inspection(run.ctx, tables=tables)
    for table in tables:
        shown = ShownChecks(run.dagster.instance, run.register)
        shown.report(results := run_checks(inspection, table))
        for result in (result for result in results if not result.passed):
            run.warn(f"{table}: `{result.check}` has failed. {result.message}")
        passed = sum(result.outcome == "passed" for result in results)
        run.say(f"{table}: {passed} of {len(results)} checks have passed.")


compact_tables = command_job(
    "compact_tables",
    "Merge logs into base files, within budget.",
    CompactChoices,
    _serving(_compact),
)
clean_tables = command_job(
    "clean_tables", "Remove what retention no longer covers.", TableChoices, _serving(_clean)
)
publish_tables = command_job(
    "publish_tables",
    "Bring the Iceberg and Delta views up to the base files.",
    TableChoices,
    _serving(_publish),
)
check_tables = command_job(
    "check_tables", "Run every check, reading all of each table's keys.", TableChoices, _check
)
MAINTENANCE_JOBS = [compact_tables, clean_tables, publish_tables, check_tables]
