"""Fsyncs what Spark has written to a local table. Hudi itself syncs only log file contents."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coexist_platform.io.durability import sync, sync_files, sync_tree
from coexist_platform.io.locations import Location, stamp_of
from coexist_platform.table.hudi.file_groups import PARTITION_METADATA
from coexist_platform.table.hudi.timeline import Instant, active_instants, properties_path


@contextmanager
def syncing(table: Location) -> Iterator[None]:
    """Wraps a Spark call, then fsyncs its data files before the timeline that names them."""
    if not isinstance(table, Path):
        yield
        return
    before = _stamps(table / ".hoodie")
    yield
    after = _stamps(table / ".hoodie")
    changed = {path for path, stamp in after.items() if before.get(path) != stamp}
    completed = [i for i in active_instants(table) if i.completed and i.content in changed]
    sync_files(_data_files(table, completed), table.parent)
    if not all(instant.is_write for instant in completed):
        sync_tree(table, folders_only=True)  # A rollback or a clean has removed files.
    sync_files(sorted(changed), table.parent)
    sync(path.parent for path in before.keys() - after.keys())


def sync_commit(table: Path, commit: Instant) -> None:
    assert isinstance(commit.content, Path)
    sync_files(_data_files(table, [commit]), table.parent)
    sync_files([properties_path(table), commit.content], table.parent)


def _data_files(table: Path, instants: Iterable[Instant]) -> Iterator[Path]:
    for instant in (instant for instant in instants if instant.is_write):
        for stats in (instant.metadata().get("partitionToWriteStats") or {}).values():
            for file in stats:
                for name in filter(None, [file["path"], *(file.get("cdcStats") or ())]):
                    yield table / name
                    yield (table / name).with_name(PARTITION_METADATA)


def _stamps(folder: Path) -> dict[Path, Hashable]:
    stamps = {}
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                stamps[path] = stamp_of(path)
    return stamps
