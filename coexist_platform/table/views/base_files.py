"""The base files that together show a table as of one commit.

File groups are compacted separately, so their newest base files may reflect different commits.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from coexist_platform.core.point import AskedTime, instant_moment
from coexist_platform.io.locations import Location
from coexist_platform.table.hudi.commits import commit_at, last_commit, written_paths
from coexist_platform.table.hudi.file_groups import DataFile, FileView, Slice
from coexist_platform.table.hudi.timeline import Instant, all_instants

_END_OF_TIME = "9" * 17


class BaseFiles(NamedTuple):
    commit: str
    files: list[DataFile]


def whole_commit(table: Location, view: FileView) -> BaseFiles | None:
    """Base files as of the last commit before any uncompacted log. None if unavailable."""
    slices = sorted((*view.superseded, *view.current.values()), key=_start)
    if not (times := [file.instant for slice_ in slices for file in slice_.files]):
        commit = last_commit(table)
        return BaseFiles(commit.instant, []) if commit else None
    instants = all_instants(table, min(times), metadata=False)
    writes = {i.time: i for i in instants if i.is_write and i.completed}
    logs = [log for slice_ in view.current.values() for log in slice_.logs]
    cut = min((_place(log, writes) for log in logs), default=_END_OF_TIME)
    files, by_group = [], defaultdict(list)
    for slice_ in slices:
        by_group[slice_.files[0].group].append(slice_)
    for versions in map(by_group.__getitem__, view.current):
        earlier = [s for s in versions if s.base is None or _place(s.base, writes) < cut]
        if not earlier and not _starts_its_group(table, versions[0]):
            return None  # The version of that time has been cleaned.
        if earlier and any(_place(log, writes) < cut for log in earlier[-1].logs):
            return None  # It has been compacted since, along with later changes.
        files += _base_of(table, earlier[-1]) if earlier else []
    before = instant_moment(cut) - timedelta(milliseconds=1) if logs else None
    commit = commit_at(table, AskedTime(before)) if before else last_commit(table)
    return BaseFiles(commit.instant, files) if commit else None


def _start(slice_: Slice) -> str:
    return slice_.base.instant if slice_.base else ""


def _place(file: DataFile, writes: Mapping[str, Instant]) -> str:
    """A file's position in time. A compaction includes writes completed before its planning."""
    write = writes.get(file.instant)
    is_change = write and write.action == "deltacommit"
    return write.completed or "" if write and is_change else file.instant


def _starts_its_group(table: Location, oldest: Slice) -> bool:
    base = oldest.files[0]
    for instant in all_instants(table, base.instant, base.instant):
        stats = (instant.metadata().get("partitionToWriteStats") or {}).get(
            base.group.partition, ()
        )
        is_new = (s["prevCommit"] in (None, "null") for s in stats if s["path"] == base.name)
        return instant.action == "deltacommit" and any(is_new)
    return False


def _base_of(table: Location, slice_: Slice) -> list[DataFile]:
    bases = [*filter(None, [slice_.base]), *slice_.twins]
    if not slice_.twins:
        return bases
    written = written_paths(table, bases[0].instant)
    return [base for base in bases if base.name in written]
