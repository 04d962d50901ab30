"""Lists the files that a table should have, according to its commits.

Hudi's readers list folders instead, so they do not notice a missing or emptied file.
"""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, stamp_of
from coexist_platform.table.hudi.commits import author, written_files
from coexist_platform.table.hudi.file_groups import GroupId, parse_name
from coexist_platform.table.hudi.timeline import Instant, active_instants, archived_instants

_FORMAT = 1


class NamedFile(NamedTuple):
    size: int
    instant: str
    completed: str


Inventory = Mapping[str, NamedFile]
"""Keyed by path within the table's folder."""


class _Summary(NamedTuple):
    """The inventory of all commits before an instant."""

    before: str
    files: Inventory


def summary_path(table: Location) -> Location:
    """A cache of the archived commits' inventory. It can always be rebuilt from the archive."""
    return table / ".hoodie" / "coexist" / "inventory.json"


def inventory(table: Location, active: Sequence[Instant]) -> Inventory:
    return _with_commits(_of_archive(table, active).files, active)


def save_summary(table: Location, lease: Lease) -> None:
    summary = _of_archive(table, active_instants(table))
    document = {"format": _FORMAT, **summary._asdict()}
    lease.write(summary_path(table), json.dumps(document).encode())


def base_instants(files: Inventory) -> dict[GroupId, str]:
    """The instant of each file group's newest base file."""
    newest: dict[GroupId, str] = {}
    for path, file in files.items():
        group, is_base = parse_name(path)
        if is_base:
            newest[group] = max(file.instant, newest.get(group, ""))
    return newest


def misread_groups(files: Inventory, archived_before: str) -> set[GroupId]:
    """File groups that hudi-rs would read incompletely once earlier commits are archived.

    hudi-rs orders logs by completion time, which it knows only from the active timeline. That
    matters in a group with no base file, and for a log that was under way during a compaction.
    """
    bases = base_instants(files)
    return {
        group
        for path, file in files.items()
        if file.instant < archived_before
        and ((group := parse_name(path)[0]) not in bases or file.instant < bases[group])
    }


def _of_archive(table: Location, active: Sequence[Instant]) -> _Summary:
    first = next((instant.time for instant in active if instant.is_write), "")
    return _summarized(table, first) if first else _Summary("", {})


@lru_cache(maxsize=256)
def _summarized(table: Location, first_active: str) -> _Summary:
    """The archive is append-only, so the first active instant is a sufficient cache key."""
    before, files = _saved(table, first_active)
    later = (i for i in archived_instants(table, before) if i.time < first_active)
    return _Summary(first_active, _with_commits(files, later))


def _saved(table: Location, first_active: str) -> _Summary:
    with suppress(FileNotFoundError, ValueError):
        document = json.loads(summary_path(table).read_bytes())
        if document["format"] == _FORMAT and document["before"] <= first_active:
            files = {path: NamedFile(*file) for path, file in document["files"].items()}
            return _Summary(document["before"], files)
    return _Summary("", {})


def _with_commits(files: Inventory, instants: Iterable[Instant]) -> Inventory:
    """Applies commits to an inventory, in any order."""
    files, replaced = dict(files), dict[GroupId, str]()
    for instant in (i for i in instants if i.is_write and i.completed):
        written, groups = _effect(instant)
        files |= written
        replaced |= {group: max(instant.time, replaced.get(group, "")) for group in groups}
    bases, current = base_instants(files), {}
    for path, file in files.items():
        group, is_base = parse_name(path)
        base = bases.get(group, "")
        is_newest = file.instant == base if is_base else file.completed > base
        if is_newest and file.instant >= replaced.get(group, ""):
            current[path] = file
    return current


def _effect(commit: Instant) -> tuple[Inventory, list[GroupId]]:
    if not isinstance(commit.content, bytes):
        with suppress(FileNotFoundError):  # It has just been archived.
            return _cached_effect(commit, stamp_of(commit.content))
    return _read_effect(commit)


def _read_effect(commit: Instant) -> tuple[Inventory, list[GroupId]]:
    author(commit)  # Raises if the commit is damaged.
    written = {
        path: NamedFile(size, commit.time, commit.completed or "")
        for path, size in written_files(commit).items()
    }
    replaced = (commit.metadata().get("partitionToReplaceFileIds") or {}).items()
    return written, [GroupId(partition, id_) for partition, ids in replaced for id_ in ids]


@lru_cache(maxsize=10_000)
def _cached_effect(commit: Instant, _stamp: Hashable) -> tuple[Inventory, list[GroupId]]:
    return _read_effect(commit)
