"""The tables that hold one kind of person."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

from coexist_platform.ingest.claims import Claims
from coexist_platform.ingest.reshape import layout_stop
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.ledger.suppressions import SuppressionList
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.project import Project
from coexist_platform.model.table_spec import TableSpec


def subject_tables(project: Project, subject: str) -> list[TableSpec]:
    """Each after the tables that it depends on."""
    project.require_running(lambda spec: spec.rules_for(subject), f"the erasure of each {subject}")
    parents = {
        name: [rule.through for rule in rules if rule.through]
        for name, spec in project.tables.items()
        if (rules := spec.rules_for(subject))
    }
    if not parents:
        known = {rule.subject for spec in project.tables.values() for rule in spec.personal_data}
        remedy = suggest(subject, known) if known else "Add `personal_data` to the table files."
        raise UsageError("assets/", f"No table declares data of a `{subject}`.", remedy)
    return [project.tables[name] for name in TopologicalSorter(parents).static_order()]


def claims_of(bench: Workbench, spec: TableSpec, listed: SuppressionList) -> Claims | None:
    """None for a table that has never had a row."""
    checkpoint = bench.store(spec).checkpoint()
    if not (checkpoint.sequence and checkpoint.columns):
        return None
    if checkpoint.layout.key != spec.key:
        raise layout_stop(spec, checkpoint.layout)
    return Claims(bench.project, spec, checkpoint, listed)


def stored_claims(bench: Workbench, subject: str, listed: SuppressionList) -> Iterator[Claims]:
    specs = subject_tables(bench.project, subject)
    return filter(None, (claims_of(bench, spec, listed) for spec in specs))
