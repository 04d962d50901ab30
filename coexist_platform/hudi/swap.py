"""Puts a rebuilt table in the old one's place. After a kill, the lock's next holder goes on."""

from dataclasses import dataclass
from pathlib import Path

from coexist_platform.config.failure_points import passing
from coexist_platform.storage.locations import Location, remove_tree, within
from coexist_platform.storage.objects import ObjectPath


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

    def mark_whole(self) -> None:
        self.building.rename(self.work / "rebuilt")

    def carry_out(self) -> None:
        if self.table.exists():
            self.table.rename(self.work / "replaced")
        passing("rebuild.old_table_gone")
        (self.work / "rebuilt").rename(self.table)

    def clear_up(self) -> None:
        for name in ("building", "replaced"):
            remove_tree(self.work / name)


@dataclass(frozen=True)
class ObjectSwap:
    """A bucket cannot rename. While the files are copied, a marker sends readers to the new."""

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

    def mark_whole(self) -> None:
        (self.work / "rebuilt").touch()

    def carry_out(self) -> None:
        """Without its properties it is no table, so other engines fail rather than read a part."""
        properties = self.table / ".hoodie" / "hoodie.properties"
        properties.unlink(missing_ok=True)
        remove_tree(self.table)
        passing("rebuild.old_table_gone")
        copies = {self.table / str(within(self.building, p)): p for p in self.building.files()}
        for target in sorted(copies, key=lambda target: target == properties):
            copies[target].copy_to(target)
        (self.work / "rebuilt").unlink()

    def clear_up(self) -> None:
        remove_tree(self.building)


Swap = FolderSwap | ObjectSwap


def swap_for(table: Location, work: Location) -> Swap:
    if isinstance(table, Path) and isinstance(work, Path):
        return FolderSwap(table, work)
    assert isinstance(table, ObjectPath)
    assert isinstance(work, ObjectPath)
    return ObjectSwap(table, work)
