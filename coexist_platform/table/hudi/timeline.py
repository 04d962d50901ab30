"""A table's instants, active and archived, read straight from its files."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import fastavro
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.errors import Outage, TableDamaged
from coexist_platform.core.point import instant_moment, instant_time
from coexist_platform.io.locations import Location, entries, open_parquet
from coexist_platform.io.objects import ObjectPath

Folder = TypeVar("Folder", Path, ObjectPath, Location)
State = Literal["requested", "inflight", "completed"]

WRITES = ("deltacommit", "commit", "replacecommit")

_FILE_NAME = re.compile(r"(\d{17})(?:_(\d{17}))?(?:\.(?!inflight)([a-z]+))?(?:\.([a-z]+))?")
_ARCHIVE_NAME = re.compile(r"(\d{17})_(\d{17})_\d+\.parquet")
_ARCHIVE_DAMAGED = "This part of the timeline's archive is missing or damaged."
_END_OF_TIME = "9" * 17
_UNDECODABLE = (EOFError, LookupError, StopIteration, ValueError)
_PROGRESS: tuple[State, ...] = ("requested", "inflight", "completed")


@dataclass(frozen=True)
class Instant:
    time: str
    action: str
    state: State
    completed: str | None
    content: Location | bytes
    """The metadata: a file while the instant is active, and bytes once it is archived."""

    @property
    def is_archived(self) -> bool:
        return isinstance(self.content, bytes)

    @property
    def is_write(self) -> bool:
        return self.action in WRITES

    def metadata(self) -> dict[str, Any]:
        """Empty for the instants that Hudi leaves empty."""
        data = self._read()
        try:
            return _decode(data) if data else {}
        except _UNDECODABLE:
            place = f"Instant {self.time}" if self.is_archived else str(self.content)
            raise TableDamaged(place, "This commit is damaged.") from None

    @property
    def is_readable(self) -> bool:
        try:
            return bool(self.metadata())
        except TableDamaged:
            return False

    def _read(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        try:
            return self.content.read_bytes()
        except FileNotFoundError:
            # It may have been archived since the timeline was listed.
            table = self.content.parent.parent.parent
            for archived in archived_instants(table, self.time, self.time):
                if archived.completed == self.completed:
                    return archived._read()
            raise


class ArchiveFile(NamedTuple):
    last: str
    first: str
    path: Location


def properties_path(table: Folder) -> Folder:
    return table / ".hoodie" / "hoodie.properties"


def timeline_folder(table: Folder) -> Folder:
    return table / ".hoodie" / "timeline"


def instant_files(table: Location) -> Iterator[Instant]:
    """One Instant per timeline file, so one for each state that an instant has reached."""
    return _parsed(timeline_folder(table).glob("[0-9]*"))


def active_instants(table: Location) -> list[Instant]:
    """The active timeline, oldest first, with each instant in its latest state."""
    if isinstance(folder := timeline_folder(table), Path):
        return list(_latest_in(folder, frozenset(entry.name for entry in entries(folder))))
    return _latest(instant_files(table))


@lru_cache(maxsize=256)
def _latest_in(folder: Path, names: frozenset[str]) -> list[Instant]:
    """One commit asks for the timeline many times, and parsing costs far more than listing."""
    return _latest(_parsed(folder / name for name in names))


def _parsed(paths: Iterable[Location]) -> Iterator[Instant]:
    for path in paths:
        match = _FILE_NAME.fullmatch(path.name)
        state = match and ("completed" if match[2] else match[4])
        if match and state in _PROGRESS:
            yield Instant(match[1], match[3] or "commit", state, match[2], path)


def _latest(instants: Iterable[Instant]) -> list[Instant]:
    latest: dict[str, Instant] = {}
    for instant in instants:
        # A savepoint shares its time with the commit that it saves. So, by chance, can a rollback,
        # since a compaction that is run again makes one without the writing lock.
        name = instant.time + (
            instant.action if instant.action in ("savepoint", "rollback") else ""
        )
        known = latest.get(name, instant)
        latest[name] = max(known, instant, key=lambda i: _PROGRESS.index(i.state))
    return [latest[name] for name in sorted(latest)]


def newest_time(instants: Iterable[Instant]) -> str:
    """The latest start or completion time among the instants."""
    return max((max(i.time, i.completed or "") for i in instants), default="")


def next_time(instants: Iterable[Instant]) -> str:
    """The time now, unless the clock is behind these instants. Readers rely on times that rise."""
    now, newest = instant_time(datetime.now(UTC)), newest_time(instants)
    return now if now > newest else instant_time(instant_moment(newest) + timedelta(milliseconds=1))


def archived_instants(
    table: Location, since: str = "", until: str = _END_OF_TIME, *, metadata: bool = True
) -> Iterator[Instant]:
    """Newest first, from `until` back to `since`."""
    columns = ["instantTime", "action", "completionTime", *(["metadata"] if metadata else [])]
    for file in archive_files(table, since, until):
        wanted = (pc.field("instantTime") >= since) & (pc.field("instantTime") <= until)
        try:
            batches = open_parquet(file.path).iter_batches(1024, columns=columns)
            rows = pa.concat_tables(pa.table(batch).filter(wanted) for batch in batches)
        except (FileNotFoundError, pa.ArrowInvalid):
            if file in archive_files(table, since, until):
                raise TableDamaged(str(file.path), _ARCHIVE_DAMAGED) from None
            cause = "Its archive was being merged."
            raise Outage(str(table), cause, "Try again.") from None
        for batch in rows.sort_by([("instantTime", "descending")]).to_batches(256):
            for row in batch.to_pylist():
                time, action, completed = (row[name] for name in columns[:3])
                yield Instant(time, action, "completed", completed, row.get("metadata") or b"")


def all_instants(
    table: Location, since: str = "", until: str = _END_OF_TIME, *, metadata: bool = True
) -> Iterator[Instant]:
    """Newest first. The archive is opened only if iteration reaches it."""
    active = active_instants(table)
    yield from (instant for instant in reversed(active) if since <= instant.time <= until)
    # An archival that was killed leaves instants in both places.
    seen = {instant.time for instant in active}
    archived = archived_instants(table, since, until, metadata=metadata)
    yield from (instant for instant in archived if instant.time not in seen)


def archive_files(table: Location, since: str = "", until: str = _END_OF_TIME) -> list[ArchiveFile]:
    """Newest first."""
    history = timeline_folder(table) / "history"
    if not (manifest := _manifest(history)):
        return []
    try:
        names = [file["fileName"] for file in json.loads(manifest.read_text())["files"]]
    except (FileNotFoundError, ValueError):
        raise TableDamaged(str(manifest), _ARCHIVE_DAMAGED) from None
    matches = filter(None, map(_ARCHIVE_NAME.fullmatch, names))
    files = [ArchiveFile(match[2], match[1], history / match[0]) for match in matches]
    files.sort(key=lambda file: (file.last, file.first, file.path.name), reverse=True)
    return [file for file in files if file.last >= since and file.first <= until]


def _manifest(history: Location) -> Location | None:
    """Falls back to the newest manifest, since Hudi deletes its version file to rewrite it."""
    with suppress(FileNotFoundError, ValueError):
        return history / f"manifest_{int((history / '_version_').read_text())}"
    endings = (path.name.partition("_")[2] for path in history.glob("manifest_*"))
    versions = [int(ending) for ending in endings if ending.isdigit()]
    return history / f"manifest_{max(versions)}" if versions else None


@lru_cache(maxsize=256)
def _decode(data: bytes) -> dict[str, Any]:
    record: Any = next(iter(fastavro.reader(io.BytesIO(data))))
    return dict(record)
