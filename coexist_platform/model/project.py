"""A project: its tables, its settings, and where its files go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.settings import Settings, SourceSettings
from coexist_platform.model.table_spec import TableSpec


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    tables: Mapping[str, TableSpec]
    broken: Mapping[str, UsageError] = field(default_factory=dict)
    """Table files that could not be read. They hold up no other table."""

    @property
    def state_folder(self) -> Path:
        return self.root / ".coexist"

    @property
    def storage_folder(self) -> Path:
        return self.root / self.settings.storage.path

    def source(self, name: str) -> SourceSettings:
        return self.settings.sources.get(name, SourceSettings())

    def table(self, name: str) -> TableSpec:
        if name in self.broken:
            raise self.broken[name]
        if name not in self.tables:
            remedy = suggest(name, self.tables) if self.tables else f"Add assets/{name}.yaml."
            raise UsageError(str(self.root / "assets"), f"There is no table `{name}`.", remedy)
        return self.tables[name]

    def select(self, names: Sequence[str] | None) -> list[TableSpec]:
        """The named tables, or all of them."""
        return [self.table(name) for name in dict.fromkeys(names or self.tables)]
