"""Tries the register's own parts for `doctor`. Each says what it found, or raises."""

import os
from collections.abc import Callable
from pathlib import Path

from coexist_platform.hudi.fitness import require_fit
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.errors import CoexistError, UsageError, suggest
from coexist_platform.services.java import find_java
from coexist_platform.storage.locations import storage_of
from coexist_platform.storage.versions import is_versioned


def _storage(bench: Workbench) -> str:
    folder = storage_of(bench.project)
    if isinstance(folder, Path):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise CoexistError(str(existing), "It cannot be written.", "Check `storage.path`.")
        return f"{folder} can be written."
    (trial := folder / ".doctor").touch()
    trial.unlink()
    policy = bench.project.settings.storage.old_versions
    versions = f"old versions, which an erasure will {policy}" if is_versioned(folder) else None
    return f"{folder} can be written. It keeps {versions or 'no old versions'}."


def _spark(bench: Workbench) -> str:
    if not bench.project.settings.spark.remote:
        return f"Embedded, on Java {find_java().version}."
    return require_fit(bench.spark)


def _ledger(bench: Workbench) -> str:
    return f"{bench.ledger.database.place} is open."


def _groups(bench: Workbench) -> str:
    ingest, known = bench.project.settings.ingest, bench.project.names
    for group, tables in ingest.groups.items():
        for table in (table for table in tables if table not in known):
            cause = f"There is no table `{table}`."
            raise UsageError(f"`ingest.groups.{group}`", cause, suggest(table, known))
    return f"Dagster has a run for each of: {', '.join(ingest.group_names)}."


PROBES: dict[str, Callable[[Workbench], str]] = {
    "storage": _storage,
    "spark": _spark,
    "ledger": _ledger,
    "groups": _groups,
}
