"""A table's instants, active and archived, read straight from its files."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import fastavro
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.model.errors import CoexistError
from coexist_platform.storage.locations import Location, open_parquet

State = Literal["requested", "inflight", "completed"]

WRITES = ("deltacommit", "commit", "replacecommit")

_FILE_NAME = re.compile(r"(\d{17})(?:_(\d{17}))?(?:\.(?!inflight)([a-z]+))?(?:\.([a-z]+))?")
_ARCHIVE_NAME = re.compile(r"(\d{17})_(\d{17})_\d+\.parquet")
_END_OF_TIME = "9" * 17
_PROGRESS: tuple[State, ...] = ("requested", "inflight", "completed")


@dataclass(frozen=True)
class Instant:
    time: str
    action: str
    state: State
    completed: str | None
    content: Location | bytes
    """Its metadata: a file while it is active, and the bytes themselves once archived."""

    @property
    def is_archived(self) -> bool:
        return isinstance(self.content, bytes)

    @property
    def is_write(self) -> bool:
        return self.action in WRITES

    def metadata(self) -> dict[str, Any]:
        """Empty for the instants that Hudi leaves empty."""
        data = self.content if isinstance(self.content, bytes) else self.content.read_bytes()
        try:
            return _decode(data) if data else {}
        except (EOFError, StopIteration, ValueError):
            place = f"Instant {self.time}" if self.is_archived else str(self.content)
            remedy = "Restore the table and its journal from a backup."
            raise CoexistError(place, "This commit is damaged.", remedy) from None


def timeline_folder(table: Location) -> Location:
    return table / ".hoodie" / "timeline"


def active_instants(table: Location) -> list[Instant]:
    """Each in its latest state, oldest first."""
    latest: dict[str, Instant] = {}
    for path in timeline_folder(table).glob("[0-9]*"):
        match = _FILE_NAME.fullmatch(path.name)
        state = match and ("completed" if match[2] else match[4])
        if match and state in _PROGRESS:
            instant = Instant(match[1], match[3] or "commit", state, match[2], path)
            # A savepoint shares its time with the commit that it saves.
            name = instant.time + ("s" if instant.action == "savepoint" else "")
            known = latest.get(name, instant)
            latest[name] = max(known, instant, key=lambda i: _PROGRESS.index(i.state))
    return [latest[name] for name in sorted(latest)]


def archived_instants(
    table: Location, since: str = "", until: str = _END_OF_TIME, *, metadata: bool = True
) -> Iterator[Instant]:
    """Newest first, from `until` back to `since`."""
    columns = ["instantTime", "action", "completionTime", *(["metadata"] if metadata else [])]
    wanted = (pc.field("instantTime") >= since) & (pc.field("instantTime") <= until)
    for path in _archive_files(table, since, until):
        batches = open_parquet(path).iter_batches(1024, columns=columns)
        rows = pa.concat_tables(pa.table(batch).filter(wanted) for batch in batches)
        for batch in rows.sort_by([("instantTime", "descending")]).to_batches(256):
            for row in batch.to_pylist():
                time, action, completed = (row[name] for name in columns[:3])
                yield Instant(time, action, "completed", completed, row.get("metadata") or b"")


def all_instants(
    table: Location, since: str = "", until: str = _END_OF_TIME, *, metadata: bool = True
) -> Iterator[Instant]:
    """Newest first. The archive is opened only if the caller goes that far."""
    active = active_instants(table)
    yield from (instant for instant in reversed(active) if since <= instant.time <= until)
    # An archival that was killed leaves instants in both places.
    seen = {instant.time for instant in active}
    archived = archived_instants(table, since, until, metadata=metadata)
    yield from (instant for instant in archived if instant.time not in seen)


def _archive_files(table: Location, since: str, until: str) -> list[Location]:
    history = timeline_folder(table) / "history"
    if not (history / "_version_").exists():
        return []
    manifest = history / f"manifest_{(history / '_version_').read_text().strip()}"
    names = (file["fileName"] for file in json.loads(manifest.read_text())["files"])
    spans = [
        (match[2], match[1], match[0]) for match in map(_ARCHIVE_NAME.fullmatch, names) if match
    ]
    spans.sort(reverse=True)
    return [history / name for last, first, name in spans if last >= since and first <= until]


@lru_cache(maxsize=256)
def _decode(data: bytes) -> dict[str, Any]:
    record: Any = next(iter(fastavro.reader(io.BytesIO(data))))
    return dict(record)
