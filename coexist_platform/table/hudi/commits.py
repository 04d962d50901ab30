"""Reads a completed write's metadata: its author, its files and our checkpoint."""

import json
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from coexist_platform.core.checkpoint import CHECKPOINT_FORMAT, Checkpoint
from coexist_platform.core.errors import CoexistError, TableDamaged, later_release
from coexist_platform.core.point import AskedTime, instant_moment, instant_time
from coexist_platform.io.durability import sync_name
from coexist_platform.io.locations import Location
from coexist_platform.table.hudi.options import CHECKPOINT_KEY, PREVIOUS_KEY
from coexist_platform.table.hudi.timeline import Instant, all_instants

Author = Literal["ingest", "upkeep", "outside"]

LOG_MERGE = "LOG_COMPACT"
"""Hudi's name for the operation."""


@dataclass(frozen=True)
class Commit:
    instant: str
    completed: datetime
    bytes_written: int
    checkpoint: Checkpoint


def last_commit(table: Location, torn: Container[str] = ()) -> Commit | None:
    """The newest commit that ingest made, other than those that are to be rolled back.

    Hudi could copy the checkpoint into later instants, but a compaction that finishes beside
    ingest may copy a stale one. So this searches back for it, into the archive if necessary.
    """
    has_writes = False
    for instant in (instant for instant in completed_writes(table) if instant.time not in torn):
        has_writes = True
        if author(instant) == "ingest":
            return _commit(instant, table)
    if has_writes:
        raise CoexistError(
            str(table),
            "This Hudi table has commits, but none of ours.",
            "Move it away, or give the register's table another name.",
        )
    return None


def commit_at(table: Location, asked: AskedTime) -> Commit | None:
    """Ingest's newest commit at that time. None before the first commit or the last rebuild."""
    until = instant_time(asked.at)
    for instant in all_instants(table, until=until, metadata=False):
        if (
            instant.is_write
            and instant.completed
            and (asked.is_instant or instant.completed <= until)
        ):
            for whole in all_instants(table, instant.time, instant.time):
                if whole.is_write and author(whole) == "ingest":
                    return _commit(whole, table)
    return None


def completed_writes(table: Location) -> Iterator[Instant]:
    """Newest first."""
    return (instant for instant in all_instants(table) if instant.completed and instant.is_write)


def author(instant: Instant) -> Author:
    metadata = instant.metadata()
    if not metadata and not instant.is_archived:
        # Hudi takes an empty file for an empty commit, but it may have been ours.
        raise TableDamaged(str(instant.content), "This commit is damaged.")
    if metadata.get("operationType") in ("COMPACT", LOG_MERGE):
        return "upkeep"
    return "ingest" if CHECKPOINT_KEY in (metadata.get("extraMetadata") or {}) else "outside"


def previous_commit(instant: Instant) -> str | None:
    """The commit that ingest built this one on."""
    previous: str | None = (instant.metadata().get("extraMetadata") or {}).get(PREVIOUS_KEY)
    return previous


def bytes_written(instant: Instant) -> int:
    partitions = instant.metadata().get("partitionToWriteStats") or {}
    return sum(file["totalWriteBytes"] or 0 for files in partitions.values() for file in files)


def written_files(instant: Instant) -> dict[str, int]:
    """Maps each written base file and log, by path within the table, to its size."""
    partitions = instant.metadata().get("partitionToWriteStats") or {}
    stats = (file for files in partitions.values() for file in files)
    return {file["path"]: file["fileSizeInBytes"] for file in stats if file["fileSizeInBytes"]}


def written_paths(table: Location, time: str) -> set[str]:
    writes = (instant for instant in all_instants(table, time, time) if instant.is_write)
    return {path for instant in writes for path in written_files(instant)}


def _commit(instant: Instant, table: Location) -> Commit:
    if isinstance(instant.content, Path):
        with suppress(FileNotFoundError):  # It has just been archived.
            sync_name(instant.content)  # Once it has been read, no power cut may undo it.
    checkpoint = _checkpoint(instant.metadata()["extraMetadata"][CHECKPOINT_KEY], table)
    completed = instant_moment(instant.completed or instant.time)
    return Commit(instant.time, completed, bytes_written(instant), checkpoint)


@lru_cache(maxsize=256)
def _checkpoint(stored: str, table: Location) -> Checkpoint:
    document = json.loads(stored)
    if document["format"] > CHECKPOINT_FORMAT:
        raise later_release(table, "its last commit", document["format"])
    # Format 1 had one such time for all sources. For what else it lacks, the defaults are right.
    if caught_up := document.pop("caught_up_ms", None):
        document["caught_up"] = dict.fromkeys(document["streams"], caught_up)
    return Checkpoint.model_validate(document | {"format": CHECKPOINT_FORMAT})
