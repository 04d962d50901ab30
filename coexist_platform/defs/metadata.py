"""Table metadata for Dagster. It has no row values, as erasure cannot reach Dagster's history."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import CoexistError
from coexist_platform.ingest.progress import Progress
from coexist_platform.joins.plan import plan_now
from coexist_platform.monitoring.checks.catalog import CheckResult
from coexist_platform.project.approval import shown
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec

_COUNTS = ("inserted", "updated", "deleted", "set_aside", "commits", "bytes_written")


def topic_key(spec: TableSpec) -> dg.AssetKey:
    return dg.AssetKey(["kafka", spec.source_name, spec.source.topic])


def upstream_keys(spec: TableSpec) -> list[dg.AssetKey]:
    return [*map(topic_key, spec.topic_streams), *map(dg.AssetKey, spec.inputs)]


def lineage_metadata(project: Project, name: str) -> dict[str, Any]:
    """For a joined table, the inputs' columns that each of its own is made of."""
    spec, made_of = project.tables.get(name), defaultdict[str, set[tuple[str, str]]](set)
    for one in (one for one in spec.streams if one.source.root) if spec else ():
        with suppress(CoexistError):  # Ingest reports it.
            plan = plan_now(project, one)
            for column, parts in plan.lineage().items() if plan else ():
                if stored_as := one.source.stored_as(column):
                    made_of[stored_as] |= parts
    deps = {
        column: [dg.TableColumnDep(dg.AssetKey(table), its) for table, its in sorted(parts)]
        for column, parts in made_of.items()
    }
    return {"dagster/column_lineage": dg.TableColumnLineage(deps)} if deps else {}


def table_schema(checkpoint: Checkpoint) -> dg.TableSchema:
    key = checkpoint.key_columns
    return dg.TableSchema([_column(column, column in key) for column in checkpoint.columns])


def _column(column: Column, is_key: bool) -> dg.TableColumn:
    about = ["Key."] if is_key else []
    if column.source_name != column.name:
        about.append(f"In the source: {column.source_name}")
    constraints = dg.TableColumnConstraints(nullable=not is_key)
    return dg.TableColumn(column.name, str(column.type), " ".join(about) or None, constraints)


def approval_metadata(project: Project, name: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    if proposal := project.proposals.get(name):
        metadata["proposal"] = proposal.summary
        metadata["proposed"] = "; ".join(map(str, proposal.changes))
    if approval := project.approvals.get(name):
        metadata["approval"] = approval.summary
        metadata |= {f"approved {n}": shown(value) for n, value in approval.decisions.items()}
    if spec := project.tables.get(name):
        metadata["retention"] = spec.promise
    return metadata


def progress_metadata(project: Project, progress: Progress) -> dict[str, Any]:
    lag = {} if progress.lag_seconds is None else {"lag_seconds": round(progress.lag_seconds, 3)}
    return {
        "dagster/row_count": progress.checkpoint.rows,
        "dagster/column_schema": table_schema(progress.checkpoint),
        **lineage_metadata(project, progress.table),
        "lag_records": progress.backlog,
        **lag,
        **{
            name: progress.counts[name]
            for name in ("echoes", "conflicts")
            if progress.checkpoint.owners
        },
        **{name: progress.counts[name] for name in _COUNTS},
    }


def check_evaluations(
    instance: dg.DagsterInstance, results: Sequence[CheckResult]
) -> list[dg.AssetCheckEvaluation]:
    """The UI counts a result only if it names the asset's latest materialization."""
    targets = {
        table: AssetCheckEvaluationTargetMaterializationData(
            storage_id=r.storage_id, run_id=r.run_id, timestamp=r.timestamp
        )
        for table in {result.table for result in results}
        for r in instance.fetch_materializations(dg.AssetKey(table), limit=1).records
    }
    return [
        dg.AssetCheckEvaluation(
            asset_key=dg.AssetKey(result.table),
            check_name=result.check,
            passed=result.passed,
            metadata=result.figures,
            description=result.message,
            target_materialization_data=targets.get(result.table),
        )
        for result in results
    ]


def latest_check_result(instance: dg.DagsterInstance, key: dg.AssetCheckKey) -> bool | None:
    """Whether Dagster shows the check as passed. None if it shows no result."""
    return has_passed(instance.get_latest_asset_check_evaluation_record(key))


def has_passed(record: Any) -> bool | None:
    return {"SUCCEEDED": True, "FAILED": False}.get(record.status.name) if record else None
