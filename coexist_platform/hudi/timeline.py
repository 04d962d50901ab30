"""A table's instants, active and archived, read straight from its files."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import fastavro
import pyarrow.parquet as pq

from coexist_platform.model.errors import CoexistError

State = Literal["requested", "inflight", "completed"]

WRITES = ("deltacommit", "commit", "replacecommit")

_FILE_NAME = re.compile(r"(\d{17})(?:_(\d{17}))?(?:\.(?!inflight)([a-z]+))?(?:\.([a-z]+))?")
_ARCHIVE_NAME = re.compile(r"(\d{17})_(\d{17})_\d+\.parquet")
_PROGRESS: tuple[State, ...] = ("requested", "inflight", "completed")


@dataclass(frozen=True)
class Instant:
    time: str
    action: str
    state: State
    completed: str | None
    content: Path | bytes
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


def timeline_folder(table: Path) -> Path:
    return table / ".hoodie" / "timeline"


def active_instants(table: Path) -> list[Instant]:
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


def archived_instants(table: Path, since: str = "", *, metadata: bool = True) -> Iterator[Instant]:
    """Newest first, as far back as `since`."""
    columns = ["instantTime", "action", "completionTime", *(["metadata"] if metadata else [])]
    for path in _archive_files(table, since):
        rows = pq.ParquetFile(path).read(columns).sort_by([("instantTime", "descending")])
        for batch in rows.to_batches(256):
            for row in batch.to_pylist():
                if row["instantTime"] >= since:
                    time, action, completed = (row[name] for name in columns[:3])
                    yield Instant(time, action, "completed", completed, row.get("metadata") or b"")


def all_instants(table: Path) -> Iterator[Instant]:
    """Newest first. The archive is opened only if the caller goes that far."""
    active = active_instants(table)
    yield from reversed(active)
    # An archival that was killed leaves instants in both places.
    seen = {instant.time for instant in active}
    yield from (instant for instant in archived_instants(table) if instant.time not in seen)


def instant_moment(time: str) -> datetime:
    return datetime.strptime(f"{time}000", "%Y%m%d%H%M%S%f").replace(tzinfo=UTC)


def instant_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y%m%d%H%M%S%f")[:-3]


def _archive_files(table: Path, since: str) -> list[Path]:
    history = timeline_folder(table) / "history"
    if not (history / "_version_").exists():
        return []
    manifest = history / f"manifest_{(history / '_version_').read_text().strip()}"
    names = (file["fileName"] for file in json.loads(manifest.read_text())["files"])
    spans = [(match[2], name) for name in names if (match := _ARCHIVE_NAME.fullmatch(name))]
    return [history / name for last, name in sorted(spans, reverse=True) if last >= since]


@lru_cache(maxsize=256)
def _decode(data: bytes) -> dict[str, Any]:
    record: Any = next(iter(fastavro.reader(io.BytesIO(data))))
    return dict(record)
