"""Tries the register's own parts for `doctor`. Each says what it found, or raises."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from coexist_platform.databases.connection import SourceDatabase
from coexist_platform.hudi.fitness import require_fit
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import CoexistError, Outage, UsageError, suggest
from coexist_platform.services.java import find_java
from coexist_platform.storage.locations import storage_of
from coexist_platform.storage.versions import is_versioned, old_versions, unfinished_uploads


def _storage(bench: Workbench) -> str:
    folder = storage_of(bench.project)
    if isinstance(folder, Path):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise CoexistError(str(existing), "It cannot be written.", "Check `storage.path`.")
        return f"{folder} can be written."
    (trial := folder / ".doctor").touch()
    trial.unlink()
    now = datetime.now(UTC)
    # An erasure will need the right to list both.
    list(old_versions(trial, now)), list(unfinished_uploads(trial, now))
    policy = bench.project.settings.storage.old_versions
    versions = f"old versions, which an erasure will {policy}" if is_versioned(folder) else None
    alone = (
        ""
        if bench.project.settings.ledger.database
        else " No other copy of the project may write to it."
    )
    return f"{folder} can be written. It keeps {versions or 'no old versions'}.{alone}"


def _spark(bench: Workbench) -> str:
    if not bench.project.settings.spark.remote:
        return f"Embedded, on Java {find_java().version}."
    return require_fit(bench.spark)


def _dagster(bench: Workbench) -> str:
    if database := bench.project.settings.dagster.database:
        try:
            with SourceDatabase(database).reading():
                pass
        except Outage as error:
            remedy = "Check that it runs, and `dagster.database` in resources/."
            raise Outage(error.place, error.cause, remedy) from None
    ingest, known = bench.project.settings.ingest, bench.project.names
    for group, tables in ingest.groups.items():
        for table in (table for table in tables if table not in known):
            cause = f"There is no table `{table}`."
            raise UsageError(f"`ingest.groups.{group}`", cause, suggest(table, known))
    return f"It has a run for each group: {', '.join(ingest.group_names)}."


PROBES: dict[str, Callable[[Workbench], str]] = {
    "storage": _storage,
    "spark": _spark,
    "dagster": _dagster,
}
