"""Swaps a rebuilt table into place. After a crash, the next lock holder finishes the swap."""

from dataclasses import dataclass
from pathlib import Path

from coexist_platform.io.durability import make_folder, sync
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.leases import FolderLease, Lease
from coexist_platform.io.locations import Location, remove_tree, within
from coexist_platform.io.objects import ObjectPath
from coexist_platform.table.hudi.timeline import properties_path


@dataclass(frozen=True)
class FolderSwap:
    table: Path
    work: Path

    @property
    def building(self) -> Path:
        return self.work / "building"

    @property
    def is_due(self) -> bool:
        return (self.work / "rebuilt").exists()

    @property
    def live_path(self) -> Path:
        return self.work / "rebuilt" if not self.table.exists() and self.is_due else self.table

    def mark_whole(self, lease: Lease) -> None:
        assert isinstance(lease, FolderLease)
        if built := lease.take(self.building):
            built.rename(self.work / "rebuilt")
        sync([self.work])

    def carry_out(self, lease: Lease) -> None:
        assert isinstance(lease, FolderLease)
        old = lease.take(self.table)
        failpoint("rebuild.old_table_gone")
        make_folder(self.table.parent)
        (self.work / "rebuilt").rename(self.table)
        sync([self.table.parent, self.work])
        if old:
            remove_tree(old)

    def clear_up(self, lease: Lease) -> None:
        # Format 1 of the work folder kept the old table as `replaced`.
        for name in ("building", "replaced"):
            lease.remove_tree(self.work / name)


@dataclass(frozen=True)
class ObjectSwap:
    """Swaps by copying, as S3 has no rename. Meanwhile a marker sends readers to the new table."""

    table: ObjectPath
    work: ObjectPath

    @property
    def building(self) -> ObjectPath:
        return self.work / "building"

    @property
    def is_due(self) -> bool:
        return (self.work / "rebuilt").is_file()

    @property
    def live_path(self) -> ObjectPath:
        return self.building if self.is_due else self.table

    def mark_whole(self, lease: Lease) -> None:
        lease.write(self.work / "rebuilt", b"{}")

    def carry_out(self, lease: Lease) -> None:
        """The properties go first and return last, so no engine reads a partial table."""
        lease.remove([properties := properties_path(self.table)])
        lease.remove_tree(self.table)
        failpoint("rebuild.old_table_gone")
        copies = {self.table / str(within(self.building, p)): p for p in self.building.files()}
        for target in sorted(copies, key=lambda target: target == properties):
            copies[target].copy_to(target)
        lease.remove([self.work / "rebuilt"])

    def clear_up(self, lease: Lease) -> None:
        lease.remove_tree(self.building)


Swap = FolderSwap | ObjectSwap


def swap_for(table: Location, work: Location) -> Swap:
    if isinstance(table, Path) and isinstance(work, Path):
        return FolderSwap(table, work)
    assert isinstance(table, ObjectPath)
    assert isinstance(work, ObjectPath)
    return ObjectSwap(table, work)
