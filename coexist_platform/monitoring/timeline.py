"""A table's Hudi timeline, summarized for display."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from coexist_platform.core.point import instant_moment
from coexist_platform.table.hudi.commits import Author, author, bytes_written
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.hudi.timeline import Instant, State, all_instants

# Hudi renames these when they complete.
_BEGAN_AS = {"commit": "compaction", "deltacommit": "logcompaction"}


@dataclass(frozen=True)
class TimelineEntry:
    instant: str
    action: str
    state: State
    archived: bool
    completed_at: datetime | None
    by: Author | None
    """Set only for a completed write."""
    bytes_written: int | None


def timeline_entries(table: HudiTable) -> Iterator[TimelineEntry]:
    """Newest first."""
    for instant in all_instants(table.path):
        with suppress(FileNotFoundError):  # A rebuild or a rollback has just removed it.
            yield _entry(instant)


def _entry(instant: Instant) -> TimelineEntry:
    is_told = instant.is_write and instant.completed
    by = author(instant) if is_told else None
    return TimelineEntry(
        instant.time,
        _BEGAN_AS.get(instant.action, instant.action) if by == "upkeep" else instant.action,
        instant.state,
        instant.is_archived,
        instant_moment(instant.completed) if instant.completed else None,
        by,
        bytes_written(instant) if is_told else None,
    )
