"""Drafts table files. Those that a person has edited or approved are only checked for drift."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coexist_platform.context import Context
from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.project.table_files import read_table
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.project.yaml_file import YamlFile
from coexist_platform.proposals.compaction_cost import Load, daily_compaction
from coexist_platform.proposals.connector import Captured
from coexist_platform.proposals.drafted_files import DraftedFiles
from coexist_platform.proposals.drafts import table_decisions, table_text
from coexist_platform.proposals.drift import drift, oversights
from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.from_database import Survey
from coexist_platform.proposals.from_register import stored_load
from coexist_platform.proposals.keys import key_decision
from coexist_platform.proposals.outcome import SourceOutcome, TableOutcome
from coexist_platform.proposals.sizing import GB
from coexist_platform.proposals.subjects import People
from coexist_platform.sources.databases.catalogue import TableName


@dataclass(frozen=True)
class ProposalRequest:
    tables: Sequence[str] = ()
    events: Path | None = None
    watch: float = 0
    price: float | None = None
    """The price of writing one GB."""
    dry_run: bool = False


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
        self._specs = {n: s for n, s in project.written.items() if source in s.sources}
        self._kept = {
            name: spec
            for name, spec in self._specs.items()
            if name in project.approvals or not files.is_untouched(spec.file)
        }
        self._removed = {*files.topics.values()} - {*project.names}
        self._chosen = self._choose()
        others = (spec for spec in project.written.values() if source not in spec.sources)
        taken = {
            rule.subject: f"{source}_{rule.subject}" for s in others for rule in s.personal_data
        }
        self._people = People(tables, self._kept, {*self._chosen, *self._specs}, taken)
        self._is_running = any(ctx.store(spec).table.last_commit() for spec in self._kept.values())

    def outcomes(self, outcome: SourceOutcome) -> Iterator[TableOutcome]:
        for name in sorted(self._removed & self._tables.keys() - {*self._chosen}):
            why = f"Its file was removed. `coexist propose {name}` drafts it again."
            outcome.skipped[str(self._tables[name].table)] = why
        project = self._ctx.project
        for name in self._chosen:
            if name in project.fallbacks or (name in project.broken and name not in self._specs):
                outcome.problems.append(project.file_errors[name])
            elif name in self._tables:
                yield self._drafted(name, self._tables[name])
            elif load := stored_load(self._ctx.store(self._specs[name]), None):
                yield self._outcome(self._specs[name], load, is_kept=True)

    def captured(self) -> dict[TableName, Captured] | None:
        """The tables to capture, as approved. None if a file is broken or its table was skipped."""
        project, skipped = self._ctx.project, self._survey.skipped
        specs = {name: project.tables.get(name, spec) for name, spec in self._specs.items()}
        theirs = {n: s.sources[self._source] for n, s in specs.items() if self._source in s.sources}
        if project.broken or any(
            ".".join(map(str, s.relation)) in skipped for s in theirs.values()
        ):
            return None
        seen = {evidence.topic: evidence.table for evidence in self._tables.values()}
        return {
            seen[source.topic]: Captured(specs[name].key, source.exclude)
            for name, source in sorted(theirs.items())
            if source.topic in seen
        }

    def _choose(self) -> list[str]:
        names = {name: name for name in sorted({*self._tables, *self._specs})}
        if not self._request.tables:
            return [name for name in names if name not in self._removed]
        names |= {str(evidence.table): name for name, evidence in self._tables.items()}
        for asked in (asked for asked in self._request.tables if asked not in names):
            cause = self._survey.skipped.get(asked, f"{self._source} has no such table.")
            raise UsageError(asked, cause, suggest(asked, {*names.values()}))
        return sorted({names[asked] for asked in self._request.tables})

    def _drafted(self, name: str, evidence: Evidence) -> TableOutcome:
        if self._is_running and name not in self._kept and self._survey.lacks_topic(evidence):
            late = f"A running connector sends no old rows, so run `coexist resnapshot {name}`."
            evidence = replace(evidence, warnings=[*evidence.warnings, late])
        size = evidence.rows, evidence.row_size, len(evidence.columns)
        load = Load(*size, evidence.traffic, self._ctx.project.settings.storage.is_bucket)
        if kept := self._kept.get(name):
            load = stored_load(self._ctx.store(kept), load) or load
        found = [key_decision(evidence, list(self._tables.values())), *self._people.decisions(name)]
        decisions = table_decisions(self._source, evidence, found, load, self._request.price)
        text, file = table_text(name, evidence, decisions), f"assets/{name}.yaml"
        if not kept:
            settings = self._ctx.project.settings
            self._specs[name] = read_table(name, YamlFile.of_text(text, file), settings)
            self._files.topics[evidence.topic] = name
            self._files.write(file, text)
        outcome = self._outcome(self._specs[name], load, is_kept=bool(kept))
        # For a file that a person has edited or approved, repeat only the key's warnings.
        told = [d for d in decisions if not kept or (d.setting, d.value) == ("key", list(kept.key))]
        return replace(
            outcome,
            warnings=[warning for decision in told for warning in decision.warnings],
            differences=[*outcome.differences, *(oversights(kept, decisions) if kept else ())],
            columns=list(evidence.columns),
            alternative_keys=evidence.key.alternatives,
            personal_columns=self._people.columns(name),
            decisions=decisions,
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
        )
