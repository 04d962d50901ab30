"""`doctor`'s probes of storage, Spark and Dagster. Each returns a summary, or raises."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, Outage, UsageError, suggest
from coexist_platform.embedded.java import find_java
from coexist_platform.io.versions import is_versioned, old_versions, unfinished_uploads
from coexist_platform.project.locations import storage_of
from coexist_platform.sources.databases.connection import SourceDatabase
from coexist_platform.table.hudi.spark_check import require_fit


def _storage(ctx: Context) -> str:
    folder = storage_of(ctx.project)
    if isinstance(folder, Path):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise CoexistError(str(existing), "It cannot be written.", "Check `storage.path`.")
        return f"{folder} can be written."
    (trial := folder / ".doctor").touch()
    trial.unlink()
    now = datetime.now(UTC)
    # Erasure needs permission to list both.
    list(old_versions(trial, now)), list(unfinished_uploads(trial, now))
    policy = ctx.project.settings.storage.old_versions
    versions = f"old versions, which an erasure will {policy}" if is_versioned(folder) else None
    alone = (
        ""
        if ctx.project.settings.ledger.database
        else " No other copy of the project may write to it."
    )
    return f"{folder} can be written. It keeps {versions or 'no old versions'}.{alone}"


def _spark(ctx: Context) -> str:
    if not ctx.project.settings.spark.remote:
        return f"Embedded, on Java {find_java().version}."
    return require_fit(ctx.spark)


def _dagster(ctx: Context) -> str:
    if database := ctx.project.settings.dagster.database:
        try:
            with SourceDatabase(database).reading():
                pass
        except Outage as error:
            remedy = "Check that it runs, and `dagster.database` in resources/."
            raise Outage(error.place, error.cause, remedy) from None
    ingest, known = ctx.project.settings.ingest, ctx.project.names
    for group, tables in ingest.groups.items():
        for table in (table for table in tables if table not in known):
            cause = f"There is no table `{table}`."
            raise UsageError(f"`ingest.groups.{group}`", cause, suggest(table, known))
    return f"It has a run for each group: {', '.join(ingest.group_names)}."


PROBES: dict[str, Callable[[Context], str]] = {
    "storage": _storage,
    "spark": _spark,
    "dagster": _dagster,
}
