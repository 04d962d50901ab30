"""One table on storage, read with hudi-rs."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import CoexistError, Outage, TableDamaged
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import AskedTime, instant_moment, instant_time
from coexist_platform.io.locations import Location, for_rust, is_there, matching, remove_tree
from coexist_platform.io.spills import new_spill
from coexist_platform.project.locations import spills_folder, storage_of
from coexist_platform.project.project import Project
from coexist_platform.table.hudi.commits import Commit, commit_at, last_commit, written_paths
from coexist_platform.table.hudi.file_groups import GroupId, data_files, parse_name
from coexist_platform.table.hudi.integrity import damage, is_first_write
from coexist_platform.table.hudi.inventory import Inventory, inventory, misread_groups
from coexist_platform.table.hudi.key_lookup import find_rows
from coexist_platform.table.hudi.locks import SPARK_ROLES, Role
from coexist_platform.table.hudi.markers import Marker
from coexist_platform.table.hudi.query_indexes import has_metadata_table
from coexist_platform.table.hudi.recovery import torn_commits
from coexist_platform.table.hudi.swap import Swap, swap_for
from coexist_platform.table.hudi.timeline import (
    Instant,
    active_instants,
    all_instants,
    newest_time,
    timeline_folder,
)

_LOOKS = 4


@dataclass(frozen=True)
class HudiTable:
    storage: Location
    name: str
    spills: Path
    """Where hudi-rs puts a merge that is too large for memory."""

    @classmethod
    def of(cls, project: Project, name: str) -> Self:
        return cls(storage_of(project), name, spills_folder(project))

    @cached_property
    def path(self) -> Location:
        return self.storage / "register" / self.name

    @cached_property
    def work_folder(self) -> Location:
        """For staged rows, markers, leases and rebuilds in progress."""
        return self.storage / "work" / self.name

    @cached_property
    def swap(self) -> Swap:
        return swap_for(self.path, self.work_folder)

    @property
    def creation_marker(self) -> Location:
        """While this exists, table and journal files belong to an unfinished first write."""
        return self.work_folder / "creating"

    @property
    def erasure_marker(self) -> Location:
        """Records the last erasure applied, outside the table so that it survives a restore."""
        return self.work_folder / "erased.json"

    def marker_path(self, role: Role) -> Location:
        return self.work_folder / f"{role}.json"

    def markers(self) -> list[Marker]:
        found = (Marker.read(self.marker_path(role)) for role in SPARK_ROLES)
        return [marker for marker in found if marker]

    def torn_commits(self) -> list[Instant]:
        # A marker is removed only after its commit is synced, so read markers after the timeline.
        active = active_instants(path := self.swap.live_path)
        return torn_commits(path, active, self.markers())

    def last_commit(self) -> Commit | None:
        """Ingest's newest commit. None only if the table has never had one."""
        for _ in range(_LOOKS):
            with suppress(FileNotFoundError):  # A rebuild or a rollback has just moved it.
                torn = {instant.time for instant in self.torn_commits()}
                commit = last_commit(self.swap.live_path, torn)
                if commit or not self._has_unexplained_files():
                    return commit
        raise TableDamaged(
            str(timeline_folder(self.path)),
            "It has no commit, though the table or its journal has files. A copy may have left "
            "out the folder .hoodie.",
        )

    def cached(self) -> "HudiTable":
        """The table with a `last_commit` that stays as it was first read."""
        return _CachedTable(self.storage, self.name, self.spills)

    def require_intact(self) -> Inventory:
        """Returns the table's current files. Raises if damage persists over repeated checks."""
        found: list[CoexistError] = []
        while len(found) < _LOOKS and not (found[1:] and str(found[-1]) == str(found[-2])):
            try:
                return self._verified()
            except (TableDamaged, Outage) as finding:
                found.append(finding)
            except FileNotFoundError as gone:
                found.append(Outage(str(gone.filename), "It keeps changing.", "Try again."))
            time.sleep(0.05)
        if isinstance(error := found[-1], TableDamaged) and self.markers():
            remedy = f"A write was cut short, which `coexist ingest {self.name}` may put right."
            raise TableDamaged(error.place, error.cause, f"{remedy} If not: {error.remedy}")
        raise error

    def groups_misread_by_hudi_rs(self, commits_left_active: int | None = None) -> set[GroupId]:
        """File groups that hudi-rs misreads now, or would with that many commits unarchived."""
        active = active_instants(path := self.swap.live_path)
        times = [instant.time for instant in active if instant.is_write]
        left = times[-commits_left_active:] if commits_left_active else times
        return misread_groups(inventory(path, active), left[0]) if left else set()

    def group_sizes(self, touched_by: Commit | None = None) -> list[list[int]]:
        """The current files' sizes, in each file group or in those that a commit wrote to."""
        path, sizes = self.swap.live_path, defaultdict(list)
        for name, file in inventory(path, active_instants(path)).items():
            sizes[parse_name(name)[0]].append(file.size)
        if touched_by is None:
            return list(sizes.values())
        written = written_paths(path, touched_by.instant)
        return [sizes[group] for group in {parse_name(name)[0] for name in written}]

    def takes_direct_commits(self) -> bool:
        """Not if Hudi has left something that only its own writer keeps up or finishes."""
        unfinished = self.pending("rollback", "replacecommit", "restore")
        return not (unfinished or has_metadata_table(self.path))

    def commit_at(self, asked: AskedTime) -> Commit | None:
        return commit_at(self.swap.live_path, asked)

    def first_commit_since(self, moment: datetime) -> Commit | None:
        since = all_instants(self.swap.live_path, instant_time(moment), metadata=False)
        for began in sorted(i.time for i in since if i.is_write and i.completed):
            commit = self.commit_at(AskedTime(instant_moment(began), is_instant=True))
            if commit and commit.instant == began:
                return commit
        return None

    def pending(self, *actions: str) -> list[Instant]:
        return [i for i in active_instants(self.path) if i.action in actions and not i.completed]

    def has_replaced_groups(self) -> bool:
        return any(i.action == "replacecommit" and i.completed for i in active_instants(self.path))

    def scan(self, columns: Sequence[Column]) -> Iterator[pa.Table]:
        """Streams the current rows in pieces, each row with its key and sequence number."""
        from hudi import HudiReadOptions
        from hudi import HudiTable as NativeTable

        self.require_intact()
        if self.groups_misread_by_hudi_rs():
            cause = "hudi-rs would miss the rows of a file group whose first commits are archived."
            raise Outage(f"Table {self.name}", cause, f"Run `coexist compact --all {self.name}`.")
        schema = _scanned(columns)
        options = HudiReadOptions(projection=schema.names).with_batch_size(32_768)
        path, spill = self.swap.live_path, new_spill(self.spills)
        settings = for_rust(path) | {"hoodie.memory.spillable.map.path": str(spill)}
        with self._native_errors():
            batches = NativeTable(str(path), settings).read_stream(options)
        return self._pieces(batches, schema, spill)

    def find(self, keys: pa.Array, columns: Sequence[Column]) -> list[pa.Table]:
        """Like `scan`, but only the rows with these keys."""
        if buckets := self._own_buckets():
            files, path = self.require_intact(), self.swap.live_path
            # Another program has written, or a file has just gone. The scan copes, or says why not.
            with suppress(OSError, ValueError, pa.ArrowException):
                if self._own_buckets() == buckets:  # Or it has just been rebuilt.
                    return list(find_rows(path, files, buckets, keys, _scanned(columns)))
        return [piece.filter(pc.is_in(piece[KEY], keys)) for piece in self.scan(columns)]

    @property
    def finds_keys(self) -> bool:
        """Whether `find` is quicker than a scan."""
        return bool(self._own_buckets())

    def _own_buckets(self) -> int | None:
        """Their number, if the table has a bucket index and no other writer."""
        layout = commit.checkpoint.layout if (commit := self.last_commit()) else None
        has_own = layout and layout.index.type == "bucket" and not layout.is_shared
        return layout.index.buckets if layout and has_own else None

    def _pieces(self, batches: Any, schema: pa.Schema, spill: Path) -> Iterator[pa.Table]:
        try:
            with self._native_errors():
                for batch in filter(len, batches):
                    yield pa.Table.from_batches([batch]).select(schema.names).cast(schema)
        finally:
            remove_tree(spill)

    def _verified(self) -> Inventory:
        active = active_instants(path := self.swap.live_path)
        markers = self.markers()
        for commit in torn_commits(path, active, markers):
            cause = "This commit was cut short, as by a power cut."
            remedy = f"`coexist ingest {self.name}` rolls it back, and takes its changes again."
            raise TableDamaged(str(commit.content), cause, remedy)
        if self.last_commit() is None:
            return {}
        files = inventory(path, active)
        for finding in damage(path, active, files, markers):
            if newest_time(active_instants(path)) == newest_time(active):
                raise finding
            raise Outage(f"Table {self.name}", "It keeps changing.", "Try again.")
        return files

    def _has_unexplained_files(self) -> bool:
        journal = self.storage / "journal" / self.name
        has_files = any(data_files(self.path)) or any(matching(journal, "[!.]*"))
        if not has_files or is_there(self.creation_marker):
            return False
        # A torn first commit can be redone, unless a journal horizon shows earlier commits.
        is_young = is_first_write(self.path) and not any(matching(journal, "*.json"))
        return not (is_young and self.torn_commits())

    @contextmanager
    def _native_errors(self) -> Iterator[None]:
        try:
            yield
        except (GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Rust is not an Exception.
            raise CoexistError(
                str(self.path),
                f"hudi-rs cannot read the table ({type(error).__name__}).",
                "Try again; if it goes on, check that no file has been changed or removed.",
            ) from None


class _CachedTable(HudiTable):
    def last_commit(self) -> Commit | None:
        return self._last_commit

    @cached_property
    def _last_commit(self) -> Commit | None:
        return super().last_commit()


def _scanned(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64()), *stored_schema(columns)])
