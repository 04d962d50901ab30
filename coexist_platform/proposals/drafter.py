"""Drafts table files. Those that a person has edited or approved are only checked for drift."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.project.defaults import DEFAULTS_FILE, read_defaults, with_defaults
from coexist_platform.project.table_files import read_table
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.project.yaml_file import YamlFile
from coexist_platform.proposals.compaction_cost import Load, daily_compaction
from coexist_platform.proposals.connector import Captured
from coexist_platform.proposals.drafted_files import DraftedFiles
from coexist_platform.proposals.drafts import (
    defaults_text,
    shared_settings,
    table_decisions,
    table_text,
    without_usual,
)
from coexist_platform.proposals.drift import drift, oversights
from coexist_platform.proposals.evidence import DraftedDecision, Evidence
from coexist_platform.proposals.from_database import Survey
from coexist_platform.proposals.from_register import stored_load
from coexist_platform.proposals.keys import key_decision
from coexist_platform.proposals.links import find_links
from coexist_platform.proposals.machinery import machinery
from coexist_platform.proposals.outcome import SourceOutcome, TableOutcome
from coexist_platform.proposals.people import People
from coexist_platform.proposals.selection import Selection, names_any
from coexist_platform.proposals.sizing import GB
from coexist_platform.proposals.typed_references import find_references
from coexist_platform.sources.databases.catalogue import TableName


@dataclass(frozen=True)
class ProposalRequest:
    tables: Sequence[str] = ()
    """Names or patterns."""
    exclude: Sequence[str] = ()
    events: Path | None = None
    watch: float = 0
    price: float | None = None
    """The price of writing one GB."""
    dry_run: bool = False
    apart: bool = False
    """Whether each table gets a file of its own, even if the register has its rows."""
    stands_alone: bool = False
    """Whether each draft states all its settings, so that no defaults are drafted."""


class Drafter:
    def __init__(
        self,
        ctx: Context,
        source: str,
        request: ProposalRequest,
        files: DraftedFiles,
        tables: Mapping[str, Evidence],
        survey: Survey,
    ) -> None:
        self._ctx, self._source, self._request, self._files = ctx, source, request, files
        self._tables, self._survey, project = tables, survey, ctx.project
        self._specs = {n: s for n, s in project.written.items() if source in s.topic_sources}
        self._kept = {
            name: spec
            for name, spec in self._specs.items()
            if name in project.approvals or not files.is_untouched(spec.file)
        }
        self._removed = {*files.topics.values()} - {*project.names}
        has_defaults = (project.root / DEFAULTS_FILE).exists()
        self._has_own_defaults = has_defaults and not files.is_untouched(DEFAULTS_FILE)
        links = find_links(tables)
        references = find_references(tables)
        self._machinery = machinery(tables, links, references)
        self._left_out = self._choose()
        for name in self._left_out.keys() & self._specs.keys():
            files.topics.pop(self._specs[name].sources[source].topic, None)
            files.withdraw(self._specs.pop(name).file)
        self._chosen = sorted({*tables, *self._specs} - {*self._left_out, *self._removed})
        others = (spec for spec in project.written.values() if source not in spec.sources)
        taken = {
            rule.subject: f"{source}_{rule.subject}" for s in others for rule in s.personal_data
        }
        # Machinery would make false subjects. Any other table may lie on a path to a person.
        idle = self._machinery.keys() - {*self._chosen}
        used = {name: table for name, table in tables.items() if name not in idle}
        links = {name: [link for link in links[name] if link.table in used] for name in used}
        self._people = People(used, links, references, self._kept, set(self._chosen), taken)

    def outcomes(self, outcome: SourceOutcome) -> Iterator[TableOutcome]:
        for name in sorted(self._removed & self._tables.keys()):
            why = f"Its file was removed. `coexist propose {name}` drafts it again."
            outcome.skipped[str(self._tables[name].table)] = why
        outcome.left_out = {n: why for n, why in self._left_out.items() if n not in self._removed}
        project, referred = self._ctx.project, list(self._tables.values())
        faulty = {*project.fallbacks, *(project.broken.keys() - self._specs.keys())}
        outcome.problems += (project.file_errors[n] for n in self._chosen if n in faulty)
        sound = [name for name in self._chosen if name not in faulty]
        decided = {name: self._decided(name, referred) for name in sound if name in self._tables}
        defaults = self._defaults([decisions for _, decisions in decided.values()], outcome)
        for name in (name for name in sound if name not in self._kept or self._is_asked(name)):
            if name in decided:
                yield self._drafted(name, *decided[name], defaults)
            elif load := stored_load(self._ctx.store(self._specs[name]), None):
                yield self._outcome(self._specs[name], load, is_kept=True)

    def captured(self) -> dict[TableName, Captured] | None:
        """The tables to capture, as approved. None if a file is broken or its table was skipped."""
        project, skipped = self._ctx.project, self._survey.skipped
        running = {n: s for n, s in project.tables.items() if self._source in s.topic_sources}
        specs = {name: running.get(name, spec) for name, spec in self._specs.items()}
        theirs = {name: spec.sources[self._source] for name, spec in specs.items()}
        if project.broken or any(
            ".".join(map(str, s.relation)) in skipped for s in theirs.values()
        ):
            return None
        seen = {evidence.topic: evidence.table for evidence in self._tables.values()}
        return {
            seen[source.topic]: Captured(
                specs[name].key, source.exclude, self._specs[name].has_several_sources
            )
            for name, source in sorted(theirs.items())
            if source.topic in seen
        }

    def _is_asked(self, name: str) -> bool:
        asked = self._request.tables
        return not asked or any(names_any(pattern, self._names(name)) for pattern in asked)

    def _names(self, name: str) -> tuple[str, ...]:
        """What a person may call the table."""
        evidence = self._tables.get(name)
        return (name, evidence.table.name, str(evidence.table)) if evidence else (name,)

    def _choose(self) -> dict[str, str]:
        """Why each of the other tables is left out. One that a person has made their own is not."""
        request, files = self._request, self._files
        names = {name: self._names(name) for name in self._tables}
        for asked in (*request.tables, *request.exclude):
            if asked not in self._specs and not any(
                names_any(asked, its) for its in names.values()
            ):
                cause = self._survey.skipped.get(asked, f"{self._source} has no such table.")
                raise UsageError(asked, cause, suggest(asked, {*names, *self._specs}))
        self._removed -= {name for name, its in names.items() if {*its} & {*request.tables}}
        selection = files.selections.get(self._source, Selection()).amended(
            request.tables, request.exclude, self._specs
        )
        seen = {*map(str, self._survey.relations), *self._survey.skipped}
        seen |= set(map(str, self._survey.traits.partitions))
        files.selections[self._source] = selection.but(seen=tuple(sorted(seen)) or selection.seen)
        whys = {
            name: selection.why_not(name, table.table, self._machinery.get(name))
            for name, table in self._tables.items()
            if name not in self._kept
            and name not in self._ctx.project.file_errors.keys() - {*self._specs}
        }
        return {name: why for name, why in whys.items() if why}

    def _defaults(
        self, drafts: Sequence[Sequence[DraftedDecision]], outcome: SourceOutcome
    ) -> YamlFile:
        """They are drafted only while that can change no table that a person has made their own."""
        project = self._ctx.project
        is_free = not self._kept and {*project.names} <= {*self._specs, *self._left_out}
        if is_free and not self._request.stands_alone and (shared := shared_settings(drafts)):
            text = defaults_text(shared)
            if self._files.write(DEFAULTS_FILE, text):
                outcome.files[DEFAULTS_FILE] = "drafted"
                return YamlFile.of_text(text, DEFAULTS_FILE)
        return read_defaults(project.root)

    def _decided(self, name: str, tables: Sequence[Evidence]) -> tuple[Load, list[DraftedDecision]]:
        evidence = self._tables[name]
        size = evidence.rows, evidence.row_size, len(evidence.columns)
        load = Load(*size, evidence.traffic, self._ctx.project.settings.storage.is_bucket)
        if kept := self._kept.get(name):
            load = stored_load(self._ctx.store(kept), load) or load
        found = [key_decision(evidence, tables), *self._people.decisions(name)]
        return load, table_decisions(self._source, evidence, found, load, self._request.price)

    def _drafted(
        self, name: str, load: Load, decisions: Sequence[DraftedDecision], defaults: YamlFile
    ) -> TableOutcome:
        evidence, kept = self._tables[name], self._kept.get(name)
        stated = without_usual(decisions) if self._has_own_defaults else decisions
        text, file = table_text(name, evidence, stated, defaults.document), f"assets/{name}.yaml"
        if not kept:
            drafted = with_defaults(YamlFile.of_text(text, file), defaults)
            self._specs[name] = read_table(name, drafted, self._ctx.project.settings)
            self._files.topics[evidence.topic] = name
            self._files.write(file, text)
        outcome = self._outcome(self._specs[name], load, is_kept=bool(kept))
        # For a file that a person has edited or approved, repeat only the key's warnings.
        told = [d for d in decisions if not kept or (d.setting, d.value) == ("key", list(kept.key))]
        missed = oversights(kept.through(self._source), evidence, decisions) if kept else ()
        return replace(
            outcome,
            warnings=[warning for decision in told for warning in decision.warnings],
            differences=[*outcome.differences, *missed],
            columns=list(evidence.columns),
            alternative_keys=evidence.key.alternatives,
            personal_columns=self._people.columns(name),
            decisions=decisions,
            secrets=[
                c for c in self._specs[name].sources[self._source].exclude if c in evidence.secrets
            ],
            text=text,
        )

    def _outcome(self, spec: TableSpec, load: Load, *, is_kept: bool) -> TableOutcome:
        cost, price = daily_compaction(spec, load), self._request.price
        return TableOutcome(
            spec.name,
            spec.file,
            spec.sources[self._source].topic,
            "kept" if is_kept else "drafted",
            spec.key,
            load.rows,
            None if load.rows is None else round(load.size),
            round(load.traffic.changes_per_day) if load.traffic else None,
            cost,
            None if cost is None or price is None else cost / GB * price,
            spec.promise,
            differences=list(drift(spec, load, price)) if is_kept else [],
            subject=self._people.subject(spec.name),
            erased_with=list(dict.fromkeys(rule.subject for rule in spec.personal_data)),
            legal_hold=spec.legal_hold.term.written() if spec.legal_hold else None,
        )
