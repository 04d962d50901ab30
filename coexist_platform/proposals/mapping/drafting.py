"""Adds a second source to the files of the register tables that it has copies of."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.names import safe_name
from coexist_platform.core.text import decode_text
from coexist_platform.core.units import count
from coexist_platform.project.approval import Proposal
from coexist_platform.project.table_source import TableSource
from coexist_platform.proposals.drafted_files import DraftedFiles
from coexist_platform.proposals.drafts import source_settings
from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.mapping.likeness import Values
from coexist_platform.proposals.mapping.matching import RegisterTable, TableMatch, best_match
from coexist_platform.proposals.mapping.table_text import with_source
from coexist_platform.table.join_extent import has_rows_yet


@dataclass(frozen=True)
class DraftedMapping:
    table: str
    file: str
    source_table: str
    settings: Mapping[str, Any]
    """As they stand under the source's name."""
    evidence: Sequence[str]
    warnings: Sequence[str]


def find_mappings(
    ctx: Context, source: str, tables: Sequence[Evidence], files: DraftedFiles
) -> list[DraftedMapping]:
    """For the tables that are new. A mapping that a person has removed is not drafted again."""
    written = ctx.project.written.values()
    known = {*files.topics, *(s.topic for spec in written for s in spec.sources.values())}
    register = list(_without(ctx, source))
    found = [best_match(one, register) for one in tables if one.topic not in known]
    # A register table takes one table from each source.
    ranked = sorted(filter(None, found), key=lambda match: match.score)
    matches = list({match.table.store.name: match for match in ranked}.values())
    drafts = (_drafted(source, *_with_references(match, matches)) for match in matches)
    return sorted(drafts, key=lambda draft: draft.table)


def add_mappings(
    ctx: Context, source: str, mappings: Sequence[DraftedMapping], files: DraftedFiles
) -> Context:
    """Returns the project with them, as proposals."""
    project = ctx.project
    for mapping in mappings:
        text = decode_text((project.root / mapping.file).read_bytes())
        files.amend(mapping.file, with_mapping(text, source, mapping))
        files.topics[mapping.settings["topic"]] = mapping.table
        spec, added = project.written[mapping.table], TableSource.model_validate(mapping.settings)
        proposal = Proposal(spec.but(sources=spec.sources | {source: added}), {}, (), is_new=False)
        project = replace(project, proposals={**project.proposals, spec.name: proposal})
    return replace(ctx, project=project)


def with_mapping(text: str, source: str, mapping: DraftedMapping) -> str:
    notes = [*mapping.evidence, *(f"WARNING: {warning}" for warning in mapping.warnings)]
    return with_source(text, mapping.file, source, mapping.settings, notes)


def _without(ctx: Context, source: str) -> Iterator[RegisterTable]:
    """The tables that have rows, a key, and nothing from this source."""
    project = ctx.project
    for name, spec in project.tables.items():
        if (
            spec.key
            and source not in project.written[name].sources
            and name not in project.fallbacks
        ):
            with suppress(CoexistError):
                if has_rows_yet((store := ctx.store(spec)).checkpoint()):
                    yield RegisterTable(store)


def _has_own_key(match: TableMatch) -> bool:
    return set(match.link) != set(match.evidence.key.columns)


def _with_references(
    match: TableMatch, matches: Sequence[TableMatch]
) -> tuple[TableMatch, dict[str, str]]:
    """A foreign key to a table with an `own_key` is compared as the register's key of that row."""
    parents = {m.evidence.table: m for m in matches if m is not match and _has_own_key(m)}
    translated, tables = dict[str, Values](), dict[str, str]()
    for foreign in (one for one in match.evidence.foreign_keys if len(one.columns) == 1):
        parent, [name] = parents.get(foreign.table), foreign.columns
        if (
            parent
            and foreign.referred == parent.evidence.key.columns
            and name in match.sample.columns
        ):
            values = parent.sample.values
            keys = dict(zip(values[foreign.referred[0]], values[parent.link[0]], strict=True))
            translated[name] = [keys.get(value) for value in match.sample.values[name]]
            tables[name] = parent.table.store.name
    return replace(match, translated=translated), tables


def _drafted(source: str, match: TableMatch, referred: Mapping[str, str]) -> DraftedMapping:
    evidence, spec = match.evidence, match.table.store.spec
    ours = [column.name for column in match.table.store.checkpoint().columns]
    columns = dict(zip((c.name for c in match.table.key), match.link, strict=True))
    rows = count(len(match.sample.rows), "sampled row")
    lines = [
        f"{evidence.table} matches {spec.name}. Its ({', '.join(match.link)}) is the key: "
        f"{match.found:,} of {rows} are in the register."
    ]
    for pair in sorted(match.pairs, key=lambda pair: ours.index(pair.ours)):
        columns[pair.ours] = pair.theirs
        lines.append(f"`{pair.ours}` is its `{pair.theirs}`: {pair.why}.")
    # Under its own name, such a column would write the register's, or stand for the wrong thing.
    own_key = evidence.key.columns if _has_own_key(match) else ()
    unpaired = [name for name in evidence.columns if name not in columns.values()]
    for name in unpaired:
        is_taken = safe_name(name).lower() in map(str.lower, ours)
        if is_taken or (name in own_key and not name.lower().startswith(source.lower())):
            columns[apart := safe_name(f"{source}_{name}", [*ours, *columns])] = name
            lines += [f"Its `{name}` is not the register's, and becomes `{apart}`."] * is_taken
    stored_as = {theirs: name for name, theirs in columns.items()}
    if new := [name for name in unpaired if name not in stored_as and name not in own_key]:
        lines.append(f"These match no column, and are added: {', '.join(new)}.")
    settings = {
        "topic": evidence.topic,
        "columns": {name: theirs for name, theirs in columns.items() if name != theirs},
        "own_key": [stored_as.get(name, safe_name(name)) for name in own_key],
        "references": {stored_as.get(n, safe_name(n)): table for n, table in referred.items()},
    }
    for extra in (extras := source_settings(evidence)):
        settings[extra.setting] = extra.value
        lines += extra.evidence
    warnings = [warning for extra in extras for warning in extra.warnings]
    if not match.is_shown_by_values:
        warnings.append("Only the names and types show this. Check each column, and the key.")
    given = {name: value for name, value in settings.items() if value}
    return DraftedMapping(spec.name, spec.file, str(evidence.table), given, lines, warnings)
