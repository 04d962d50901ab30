"""Completed commits, read straight from a table's timeline."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fastavro

from coexist_platform.hudi.options import CHECKPOINT_KEY
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.errors import CoexistError

_COMPLETED = re.compile(r"(\d{17})_(\d{17})\.(deltacommit|commit|replacecommit)")


@dataclass(frozen=True)
class Commit:
    instant: str
    completed: datetime
    bytes_written: int
    checkpoint: Checkpoint


def last_commit(table: Path) -> Commit | None:
    """The newest commit that holds a checkpoint. Other writers' commits may follow it."""
    folder = table / ".hoodie" / "timeline"
    found = [m for path in folder.glob("*_*") if (m := _COMPLETED.fullmatch(path.name))]
    for match in sorted(found, key=lambda match: match[2], reverse=True):
        path = folder / match[0]
        metadata = _read(path)
        if stored := (metadata["extraMetadata"] or {}).get(CHECKPOINT_KEY):
            files = [
                f for stats in (metadata["partitionToWriteStats"] or {}).values() for f in stats
            ]
            return Commit(
                match[1],
                # The instant itself is in the time zone of whichever JVM wrote it.
                datetime.fromtimestamp(path.stat().st_mtime, UTC),
                sum(file["totalWriteBytes"] or 0 for file in files),
                _checkpoint(stored, path),
            )
    if found:
        raise CoexistError(
            str(table),
            "This Hudi table has commits, but none of ours.",
            "Move it away, or give the register's table another name.",
        )
    return None


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return next(iter(fastavro.reader(file)))
        except (EOFError, StopIteration, ValueError):
            remedy = "Restore the table and its journal from a backup."
            raise CoexistError(str(path), "This commit is damaged.", remedy) from None


def _checkpoint(stored: str, path: Path) -> Checkpoint:
    document = json.loads(stored)
    if document["format"] != 1:
        cause = f"A later release wrote this commit (format {document['format']})."
        raise CoexistError(str(path), cause, "Upgrade coexist-platform.")
    return Checkpoint.model_validate(document)
