"""Detects and rolls back writes that a power cut left incomplete (torn).

Spark completes a commit before it can be fsynced, so the in-flight marker stays until then. Empty
or truncated files that a marker covers are recovered. Any others are damage, left to an operator.
"""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from coexist_platform.core.errors import TableDamaged
from coexist_platform.io.durability import make_folder, sync_tree
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, matching, remove_tree, stamp_of
from coexist_platform.table.hudi.commits import written_files
from coexist_platform.table.hudi.file_groups import data_files
from coexist_platform.table.hudi.inventory import inventory
from coexist_platform.table.hudi.markers import Marker
from coexist_platform.table.hudi.query_indexes import forget_indexes
from coexist_platform.table.hudi.syncing import sync_commit
from coexist_platform.table.hudi.timeline import (
    Instant,
    active_instants,
    all_instants,
    instant_files,
    properties_path,
    timeline_folder,
)

# Hudi leaves these empty.
_WITHOUT_CONTENT = {("compaction", "inflight"), ("rollback", "inflight")}


def torn_commits(
    table: Location, active: Sequence[Instant], markers: Sequence[Marker]
) -> list[Instant]:
    """The commits to roll back. Intact in-flight commits are fsynced as a side effect."""
    commits = [instant for instant in active if instant.is_write and instant.completed]
    in_flight = [c for c in commits if any(marker.covers(c.time) for marker in markers)]
    torn = [c for c in in_flight if isinstance(table, Path) and not _is_made_durable(table, c)]
    newest = max(commits, key=lambda commit: commit.completed or "", default=None)
    # An unreadable newest commit can be dropped: its offsets go too, so ingest rereads them.
    is_lost = newest and newest not in torn and not newest.is_readable
    return [*torn, newest] if newest and is_lost else torn


def roll_back(commits: Sequence[Instant], lease: Lease) -> None:
    """Marks the commits unfinished, so that Hudi removes their files on the next write."""
    lease.remove(i.content for i in commits if not isinstance(i.content, bytes))


def recover_from(table: Location, marker: Marker, lease: Lease) -> None:
    """Repairs a local table after an interrupted Spark call, which must have stopped by now."""
    if not isinstance(table, Path):
        return
    if marker.properties and not _text_of(properties_path(table)).endswith("\n"):
        lease.write(properties_path(table), marker.properties.encode("latin-1"))
    active = active_instants(table)
    roll_back([c for c in torn_commits(table, active, [marker]) if marker.covers(c.time)], lease)
    _clear_torn_plans(table, lease)
    files = list(data_files(table))
    times = {instant.time for instant in active_instants(table)}
    orphans = {f.instant for f in files if marker.covers(f.instant) and f.instant not in times}
    orphans = {time for time in orphans if not any(all_instants(table, time, time, metadata=False))}
    lease.remove(file.path for file in files if file.instant in orphans)
    if _is_torn(table / ".hoodie" / "metadata"):
        _remove_metadata_table(table, lease)
    sync_tree(table)


@contextmanager
def timeline_backup(table: Location, backup: Location) -> Iterator[None]:
    """Backs up the timeline during archiving, which deletes instants before syncing copies."""
    if isinstance(table, Path) and isinstance(backup, Path):
        for folder, _, names in os.walk(timeline_folder(table)):
            _link(Path(folder), backup / Path(folder).relative_to(timeline_folder(table)), names)
        sync_tree(backup, folders_only=True)
    yield
    remove_tree(backup)


def restore_timeline(table: Location, backup: Location, lease: Lease) -> None:
    """Restores the backup if interrupted archiving damaged the archive or lost a commit."""
    if not (isinstance(table, Path) and isinstance(backup, Path) and backup.is_dir()):
        return
    timeline, names = timeline_folder(table), [path.name for path in backup.glob("[0-9]*")]
    completed = {name[:17] for name in names if name[17] == "_"}
    try:
        is_whole = completed <= {instant.time for instant in all_instants(table)}
    except TableDamaged:
        is_whole = False
    # The newest commits are never archived. Without them, the table was restored or recreated.
    is_its_own = any((timeline / n).exists() and (timeline / n).samefile(backup / n) for n in names)
    if is_its_own and not is_whole:
        lease.remove_tree(timeline / "history")
        kept = [path.name for path in (backup / "history").glob("*")]
        _link(backup / "history", timeline / "history", kept)
        _link(backup, timeline, [name for name in names if name[:17] in completed])
        sync_tree(timeline)
    lease.remove_tree(backup)


def _is_made_durable(table: Path, commit: Instant) -> bool:
    assert isinstance(commit.content, Path)
    return _synced_if_whole(table, commit, stamp_of(commit.content))


@lru_cache(maxsize=256)
def _synced_if_whole(table: Path, commit: Instant, _stamp: Hashable) -> bool:
    if is_whole := _is_whole(table, commit):
        sync_commit(table, commit)
    return is_whole


def _is_whole(table: Path, commit: Instant) -> bool:
    return commit.is_readable and all(
        (table / name).is_file() and (table / name).stat().st_size == size
        for name, size in written_files(commit).items()
    )


def _clear_torn_plans(table: Path, lease: Lease) -> None:
    """Clears undecodable timeline files: Hudi fails on those, but recreates missing ones."""
    for instant in list(instant_files(table)):
        path = instant.content
        assert isinstance(path, Path)
        with suppress(FileNotFoundError):  # The other lock's holder has removed it.
            if (instant.action, instant.state) in _WITHOUT_CONTENT or instant.is_readable:
                continue
            if instant.is_write:
                if not instant.completed and path.stat().st_size:
                    lease.write(path, b"")
            elif instant.action in ("clean", "rollback", "compaction"):
                is_plan = instant.state == "requested"
                lease.remove(matching(path.parent, f"{instant.time}[._]*") if is_plan else [path])


def _is_torn(metadata_table: Path) -> bool:
    if not metadata_table.is_dir():
        return False
    active = active_instants(metadata_table)
    try:
        sizes = {name: file.size for name, file in inventory(metadata_table, active).items()}
        is_whole = all((metadata_table / n).stat().st_size == size for n, size in sizes.items())
    except (FileNotFoundError, TableDamaged):
        return True
    records = (i for i in active if i.completed or i.action in ("clean", "compaction"))
    is_whole &= all(i.is_readable for i in records if (i.action, i.state) not in _WITHOUT_CONTENT)
    return not (is_whole and _text_of(properties_path(metadata_table)).endswith("\n"))


def _remove_metadata_table(table: Path, lease: Lease) -> None:
    """Hudi rebuilds it once the table's properties no longer list its partitions."""
    properties = properties_path(table)
    kept = re.sub(r"(?m)^(hoodie\.table\.metadata\.partitions.*?=).*", r"\1", _text_of(properties))
    lease.write(properties, kept.encode("latin-1"))
    forget_indexes(table)
    lease.remove_tree(table / ".hoodie" / "metadata")


def _text_of(path: Path) -> str:
    return path.read_text("latin-1") if path.exists() else ""


def _link(source: Path, target: Path, names: Sequence[str]) -> None:
    make_folder(target)
    for name in names:
        with suppress(FileExistsError, FileNotFoundError):
            os.link(source / name, target / name)
