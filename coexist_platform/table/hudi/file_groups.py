"""A table's committed data files, arranged as Hudi does: file groups, made of slices."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from coexist_platform.io.locations import Entry, Location, entries
from coexist_platform.table.hudi.timeline import Instant, active_instants, archived_instants

VIEW_FOLDERS = {"iceberg": "metadata", "delta": "_delta_log"}
"""Iceberg's and Delta's metadata folders within a table's folder. Hudi's readers skip both."""

PARTITION_METADATA = ".hoodie_partition_metadata"

_NAMES_KEPT = 2**16
_BASE = re.compile(r"[^._][^_]*_[\d-]+_(?P<instant>\d{17})\.parquet")
_LOG = re.compile(r"\.[^_]+_(?P<instant>\d{17})\.log\.\d+_[\d-]+(?:\.cdc)?")
_DATED_TOKEN = re.compile(r"_(\d{8})-(\d{6})-(\d{3})(?:_\d{17}\.parquet)?$")

DIRECT_TOKEN = "0-0-0"
"""Hudi puts a Spark task's numbers in a file's name. The direct writer has one try at a file."""


class GroupId(NamedTuple):
    partition: str
    file_id: str


@dataclass(frozen=True)
class DataFile:
    path: Location
    group: GroupId
    instant: str
    size: int
    is_base: bool
    is_cdc: bool

    @property
    def name(self) -> str:
        """Its path in the table's folder, as commits give it."""
        return f"{self.group.partition}/{self.path.name}".lstrip("/")

    @property
    def since(self) -> str:
        return since_of(self.path.name)

    @property
    def is_direct(self) -> bool:
        return self.path.name.endswith(f"_{DIRECT_TOKEN}") or self.since != self.instant


@dataclass
class Slice:
    """One version of a file group: a base file, if it has one yet, and the logs on top of it."""

    base: DataFile | None = None
    logs: list[DataFile] = field(default_factory=list)
    twins: list[DataFile] = field(default_factory=list)
    """Duplicate base files from a retried task. Names do not show which was committed."""
    superseded_by: str | None = None
    superseded_at: str | None = None
    """The completion time of the instant that superseded it."""

    @property
    def files(self) -> list[DataFile]:
        return [*filter(None, [self.base]), *self.twins, *self.logs]

    @property
    def is_ours(self) -> bool:
        """Only Hudi's own merge can be trusted with what another writer has put in a log."""
        return bool(self.base) and not self.twins and all(log.is_direct for log in self.logs)

    @property
    def base_size(self) -> int:
        return self.base.size if self.base else 0

    @property
    def log_size(self) -> int:
        return sum(log.size for log in self.logs)


@dataclass(frozen=True)
class FileView:
    current: Mapping[GroupId, Slice]
    superseded: Sequence[Slice]
    cdc_files: Sequence[DataFile]
    instants: Sequence[Instant]
    """The active timeline from which this view was built."""

    def groups_with_rows_of(self, paths: Iterable[str]) -> set[GroupId]:
        """Those in which any of these files is yet to be compacted, even if it has been merged."""
        return {
            group
            for path in paths
            if (slice_ := self.current.get(group := parse_name(path)[0])) and not is_cdc(path)
            if any(file.since <= (instant_of(path) or "") for file in slice_.files)
        }


def file_view(table: Location, *, is_shared: bool) -> FileView:
    # The timeline is read first: a file that comes later then counts as uncommitted.
    instants = active_instants(table)
    writes = [instant for instant in instants if instant.is_write or instant.action == "compaction"]
    completions = {instant.time: instant.completed for instant in writes}
    files = [
        file
        for file in data_files(table)
        if completions.setdefault(file.instant, _if_archived(file.instant, writes))
    ]
    if is_shared and files:
        # Only a concurrent writer's log can complete after a compaction that began later.
        archived = archived_instants(table, min(file.instant for file in files), metadata=False)
        completions |= {instant.time: instant.completed for instant in archived}

    groups = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.instant, file.since)):
        if not file.is_cdc:
            groups[file.group].append(file)
    replacements, current, superseded = _replacements(writes), {}, []
    for group, members in groups.items():
        *older, latest = _slices(members, completions)
        superseded += [slice_ for slice_ in older if slice_.files]
        if replacement := replacements.get(group):
            latest.superseded_by, latest.superseded_at = replacement.time, replacement.completed
            superseded.append(latest)
        else:
            current[group] = latest
    return FileView(current, superseded, [file for file in files if file.is_cdc], instants)


def _if_archived(time: str, writes: Sequence[Instant]) -> str | None:
    """Hudi takes whatever precedes the active timeline to be committed."""
    return time if writes and time < writes[0].time else None


def _slices(files: Sequence[DataFile], completions: Mapping[str, str | None]) -> list[Slice]:
    slices = [Slice()]
    for base in (file for file in files if file.is_base):
        if slices[-1].base and slices[-1].base.instant == base.instant:
            slices[-1].twins.append(base)
            continue
        slices[-1].superseded_by = base.instant
        slices[-1].superseded_at = completions[base.instant]
        slices.append(Slice(base))
    starts = [slice_.base.instant for slice_ in slices if slice_.base]
    for log in (file for file in files if not file.is_base):
        # A log merge writes a base file and its logs in one instant.
        by_completion = bisect_left(starts, completions[log.instant] or log.instant)
        slices[max(by_completion, bisect_right(starts, log.instant))].logs.append(log)
    return slices


def _replacements(writes: Sequence[Instant]) -> dict[GroupId, Instant]:
    return {
        GroupId(partition, file_id): instant
        for instant in writes
        if instant.action == "replacecommit" and instant.completed
        for partition, ids in (instant.metadata().get("partitionToReplaceFileIds") or {}).items()
        for file_id in ids
    }


@lru_cache(_NAMES_KEPT)
def parse_name(path: str) -> tuple[GroupId, bool]:
    """The file group of a path in a commit, and whether the path is a base file."""
    partition, _, name = path.rpartition("/")
    return GroupId(partition, name.lstrip(".").partition("_")[0]), not name.startswith(".")


@lru_cache(_NAMES_KEPT)
def instant_of(path: str) -> str | None:
    """The instant that wrote this file, or None if it is not named as a data file is."""
    name = path.rpartition("/")[2]
    match = _BASE.fullmatch(name) or _LOG.fullmatch(name)
    return match["instant"] if match else None


@lru_cache(_NAMES_KEPT)
def since_of(path: str) -> str:
    """The instant that first wrote the oldest of this file's content."""
    dated = _DATED_TOKEN.search(path)
    return "".join(dated.groups()) if dated else instant_of(path) or ""


def dated_token(since: str) -> str:
    """For the names of a log merge's files, since deadlines run from when a row was written."""
    return f"{since[:8]}-{since[8:14]}-{since[14:]}"


def data_entries(table: Location, prefix: str = "") -> dict[str, Entry]:
    """By path within the table. It costs little for each file, since every commit lists them."""
    found = {}
    for entry in entries(table / prefix):
        if instant_of(path := prefix + entry.name):
            found[path] = entry
        elif entry.is_dir() and not entry.name.startswith((".", "_")):
            found |= data_entries(table, f"{path}/")
    return found


def data_files(table: Location) -> Iterator[DataFile]:
    for path, entry in data_entries(table).items():
        with suppress(FileNotFoundError):  # It has just been cleaned.
            (group, is_base), size = parse_name(path), entry.stat().st_size
            instant = instant_of(path) or ""
            yield DataFile(table / path, group, instant, size, is_base, is_cdc(path))


def is_cdc(path: str) -> bool:
    return path.endswith(".cdc")
