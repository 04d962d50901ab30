"""A project: its tables, its settings, and where its files go."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.names import is_pattern, matches
from coexist_platform.project.approval import Approval, Drop, Proposal
from coexist_platform.project.settings import Settings, SourceSettings
from coexist_platform.project.table_spec import TableSpec


class Fallback(NamedTuple):
    """A table whose file is broken, and which runs under its last approved decisions."""

    error: UsageError
    has_settings: bool
    """Whether its last valid unsigned settings are known. Only ingest needs them."""


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    tables: Mapping[str, TableSpec]
    """The tables that may run, each under its last approved decisions."""
    broken: Mapping[str, UsageError] = field(default_factory=dict)
    """Tables that cannot run, not even as they were last approved."""
    proposals: Mapping[str, Proposal] = field(default_factory=dict)
    approvals: Mapping[str, Approval] = field(default_factory=dict)

    fallbacks: Mapping[str, Fallback] = field(default_factory=dict)
    drops: Mapping[str, Drop] = field(default_factory=dict)
    unsigned: Sequence[UsageError] = ()
    """Edits to the signers, the record or resources/ that do not count."""

    @property
    def file_errors(self) -> dict[str, UsageError]:
        return {name: fallback.error for name, fallback in self.fallbacks.items()} | {**self.broken}

    def require_running(self, concerns: Callable[[TableSpec], object], what: str) -> None:
        """Raise if a broken table, as approved or as proposed, satisfies `concerns`."""
        for name, error in self.broken.items():
            if approval := self.approvals.get(name):
                files = [TableSpec.model_validate(approval.decisions | {"name": name})]
                files += [self.proposals[name].spec] if name in self.proposals else []
                if any(map(concerns, files)):
                    cause = f"{error.cause} This holds up {what}, which the table is part of."
                    raise UsageError(error.place, cause, error.remedy)

    @cached_property
    def unapproved(self) -> dict[str, TableSpec]:
        """New tables, which can be shown and must not run."""
        new = (p.spec for p in self.proposals.values() if p.is_new)
        return {spec.name: spec for spec in new if spec.name not in self.broken}

    @property
    def written(self) -> dict[str, TableSpec]:
        """The tables as their files currently define them, approved or not."""
        return {**self.tables, **{name: p.spec for name, p in self.proposals.items()}}

    @property
    def names(self) -> list[str]:
        """The name of every table, including unapproved and broken ones."""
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
            remedy = f"Run `{self.proposals[name].command}`."
            raise UsageError(spec.file, "Nobody has approved it.", remedy)
        if name not in self.tables:
            raise self._unknown(name)
        return self.tables[name]

    def known(self, asked: Sequence[str]) -> list[str]:
        """The tables of these names or patterns, whether or not they can run."""
        found, names = self.matching(asked), set(self.names)
        if unknown := [name for name in found if name not in names]:
            raise self._unknown(unknown[0])
        return found

    def _unknown(self, name: str) -> UsageError:
        remedy = suggest(name, self.names) if self.names else f"Add assets/{name}.yaml."
        return UsageError(str(self.root / "assets"), f"There is no table `{name}`.", remedy)

    def group(self, name: str) -> list[TableSpec]:
        return [s for s in self.tables.values() if self.settings.ingest.group_of(s.name) == name]

    def matching(self, asked: Sequence[str], among: Iterable[str] | None = None) -> list[str]:
        """These names, with each pattern replaced by the tables that it matches."""
        names, found = sorted(self.names if among is None else among), list[str]()
        for one in asked:
            if not (its := [n for n in names if matches(one, n)] if is_pattern(one) else [one]):
                raise UsageError(one, "It matches no table.", suggest(one, names))
            found += its
        return list(dict.fromkeys(found))

    def select(self, names: Sequence[str] | None) -> list[TableSpec]:
        """The named tables, or all of them."""
        return list(map(self.table, self.matching(names, self.tables) if names else self.tables))
