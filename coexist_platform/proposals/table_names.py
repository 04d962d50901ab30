"""Pairs a source's tables with the project's files, and names those that have none."""

from collections import Counter
from collections.abc import Mapping, Sequence

from coexist_platform.core.names import safe_name
from coexist_platform.project.project import Project
from coexist_platform.proposals.evidence import Evidence

_USUAL_SCHEMAS = ("public", "dbo", "main")
_LONGEST_NAME = 90


def name_tables(
    project: Project, source: str, tables: Sequence[Evidence], drafted_as: Mapping[str, str]
) -> dict[str, Evidence]:
    written = project.written
    known = {t: name for t, name in drafted_as.items() if name not in written} | {
        spec.sources[source].topic: name
        for name, spec in written.items()
        if source in spec.topic_sources
    }
    uses = Counter(evidence.table.name.lower() for evidence in tables)
    named = {known[evidence.topic]: evidence for evidence in tables if evidence.topic in known}
    for evidence in (evidence for evidence in tables if evidence.topic not in known):
        schema, name = evidence.table
        if uses[name.lower()] > 1 and schema not in _USUAL_SCHEMAS:
            name = f"{schema}_{name}"
        taken = [*named, *written, *known.values()]
        if _file_name(name, ()).lower() in map(str.lower, written):
            name = f"{source}_{name}"
        named[_file_name(name, taken)] = evidence
    return dict(sorted(named.items()))


def _file_name(name: str, taken: Sequence[str]) -> str:
    return safe_name(safe_name(name).lstrip("_")[:_LONGEST_NAME], taken)
