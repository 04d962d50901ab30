"""Table metadata for Dagster. It has no row values, as erasure cannot reach Dagster's history."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import dagster as dg

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import CoexistError
from coexist_platform.defs.register import RegisterResource
from coexist_platform.ingest.progress import Progress
from coexist_platform.joins.plan import plan_now
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec

_DATA_VERSION = "dagster/data_version"
"""The tag with a table's last change, by which Dagster tells what downstream is out of date."""
_COUNTS = ("inserted", "updated", "deleted", "set_aside", "commits", "bytes_written")


def topic_key(register: RegisterResource, spec: TableSpec) -> dg.AssetKey:
    return register.key("kafka", spec.source_name, spec.source.topic)


def column_metadata(
    register: RegisterResource, project: Project, name: str, checkpoint: Checkpoint
) -> dict[str, Any]:
    key = checkpoint.key_columns
    columns = [_column(column, column in key) for column in checkpoint.columns]
    metadata: dict[str, Any] = {"dagster/column_schema": dg.TableSchema(columns)}
    made_of = defaultdict[str, list[dg.TableColumnDep]](list)
    for one in project.tables[name].streams if name in project.tables else ():
        for column, asset, its in _origins(register, project, one, checkpoint):
            made_of[column].append(dg.TableColumnDep(asset, its))
    if made_of:
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(made_of)
    return metadata


def _origins(
    register: RegisterResource, project: Project, spec: TableSpec, checkpoint: Checkpoint
) -> list[tuple[str, dg.AssetKey, str]]:
    """Each column that a source gives, with an asset and a column that it is made of."""
    if spec.source.topic:
        sent = filter(None, map(checkpoint.column, checkpoint.stream(spec.source_name).columns))
        return [
            (column.name, topic_key(register, spec), theirs)
            for column in sent
            for theirs in spec.source.columns.get(column.name) or [column.source_name]
        ]
    with suppress(CoexistError):  # Ingest reports it.
        plan = plan_now(project, spec)
        return [
            (stored_as, register.key(table), theirs)
            for column, parts in (plan.lineage() if plan else {}).items()
            if (stored_as := spec.source.stored_as(column))
            for table, theirs in sorted(parts)
        ]
    return []


def _column(column: Column, is_key: bool) -> dg.TableColumn:
    about = ["Key."] if is_key else []
    if column.source_name != column.name:
        about.append(f"In the source: {column.source_name}")
    constraints = dg.TableColumnConstraints(nullable=not is_key)
    return dg.TableColumn(column.name, str(column.type), " ".join(about) or None, constraints)


def materialization(
    register: RegisterResource, ctx: Context, table: str, figures: dict[str, Any]
) -> dg.AssetMaterialization | None:
    """The table as of its last commit. None if it has no rows committed yet."""
    commit = ctx.store(ctx.project.table(table)).table.last_commit()
    if not (commit and commit.checkpoint.columns):
        return None
    metadata = {
        "last_commit": dg.MetadataValue.timestamp(commit.completed),
        "dagster/row_count": commit.checkpoint.rows,
        **column_metadata(register, ctx.project, table, commit.checkpoint),
        **figures,
    }
    tags = {_DATA_VERSION: str(commit.checkpoint.sequence)}
    return dg.AssetMaterialization(register.key(table), metadata=metadata, tags=tags)


def data_version(made: dg.AssetMaterialization) -> str:
    return (made.tags or {}).get(_DATA_VERSION, "")


def progress_figures(progress: Progress) -> dict[str, Any]:
    lag = {} if progress.lag_seconds is None else {"lag_seconds": round(progress.lag_seconds, 3)}
    names = ("echoes", "conflicts", *_COUNTS) if progress.checkpoint.owners else _COUNTS
    return {"lag_records": progress.backlog, **lag, **{n: progress.counts[n] for n in names}}
