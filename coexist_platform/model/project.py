"""A project: its tables, its settings, and where its files go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from coexist_platform.model.approval import Approval, Proposal
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.settings import Settings, SourceSettings
from coexist_platform.model.table_spec import TableSpec


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    tables: Mapping[str, TableSpec]
    """Those that may run, each under its last approved decisions."""
    broken: Mapping[str, UsageError] = field(default_factory=dict)
    """Table files that could not be read. They hold up no other table."""
    proposals: Mapping[str, Proposal] = field(default_factory=dict)
    approvals: Mapping[str, Approval] = field(default_factory=dict)

    @property
    def unapproved(self) -> dict[str, TableSpec]:
        """New tables, which can be shown and must not run."""
        new = (p.spec for p in self.proposals.values() if p.is_new)
        return {spec.name: spec for spec in new if spec.name not in self.broken}

    @property
    def written(self) -> dict[str, TableSpec]:
        """As their files now stand, approved or not."""
        return {**self.tables, **{name: p.spec for name, p in self.proposals.items()}}

    @property
    def names(self) -> list[str]:
        """Of every table file."""
        return [*self.tables, *self.unapproved, *self.broken]

    @property
    def state_folder(self) -> Path:
        return self.root / ".coexist"

    def source(self, name: str) -> SourceSettings:
        return self.settings.sources.get(name, SourceSettings())

    def with_source(self, name: str, source: SourceSettings) -> Self:
        settings = self.settings.but(sources={**self.settings.sources, name: source})
        return replace(self, settings=settings)

    def table(self, name: str) -> TableSpec:
        if name in self.broken:
            raise self.broken[name]
        if spec := self.unapproved.get(name):
            cause, remedy = "Nobody has approved it.", f"Run `coexist approve {name} --by NAME`."
            raise UsageError(spec.file, cause, remedy)
        if name not in self.tables:
            remedy = suggest(name, self.names) if self.names else f"Add assets/{name}.yaml."
            raise UsageError(str(self.root / "assets"), f"There is no table `{name}`.", remedy)
        return self.tables[name]

    def group(self, name: str) -> list[TableSpec]:
        return [s for s in self.tables.values() if self.settings.ingest.group_of(s.name) == name]

    def select(self, names: Sequence[str] | None) -> list[TableSpec]:
        """The named tables, or all of them."""
        return [self.table(name) for name in dict.fromkeys(names or self.tables)]
