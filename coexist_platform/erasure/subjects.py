"""Finds the tables with data on one kind of data subject, such as a customer."""

from collections.abc import Iterable
from datetime import timedelta
from graphlib import TopologicalSorter

from coexist_platform.core.errors import UsageError, suggest
from coexist_platform.core.receipt import Receipt
from coexist_platform.ledger.suppressions import SuppressionList
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.privacy.mentions import mentioning_tables
from coexist_platform.project.join_links import all_inputs
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable, layout_stop


def subject_tables(project: Project, subject: str) -> list[TableSpec]:
    """The subject's tables, parents before the tables that refer to them."""

    def holds_them(spec: TableSpec) -> bool:
        inputs = all_inputs(project.tables, spec) & project.tables.keys()
        return any(one.rules_for(subject) for one in (spec, *map(project.table, inputs)))

    project.require_running(holds_them, f"the erasure of each {subject}")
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


def matcher_for(store: StoredTable, listed: SuppressionList) -> SubjectMatcher | None:
    """None for a table that has never had a row."""
    checkpoint = store.checkpoint()
    if not (checkpoint.sequence and checkpoint.columns):
        return None
    if checkpoint.layout.key != store.spec.key:
        raise layout_stop(store.spec, checkpoint.layout)
    return SubjectMatcher(store.project, store.spec, checkpoint, listed)


def erasure_tables(project: Project, subject: str, listed: SuppressionList) -> list[TableSpec]:
    """The subject's tables, and then the others that mention one of these people."""
    mentioning = mentioning_tables(listed)
    project.require_running(lambda spec: spec.name in mentioning, f"the erasure of a {subject}")
    others = (s for n, s in project.tables.items() if n in mentioning and not s.rules_for(subject))
    return [*subject_tables(project, subject), *others]


def concerns(receipt: Receipt, spec: TableSpec) -> bool:
    account = receipt.tables.get(spec.name)
    return bool(spec.rules_for(receipt.subject) or (account and account.mentions))


def deadline_of(specs: Iterable[TableSpec]) -> timedelta:
    """A table that only mentions the person has no say."""
    return min(spec.deadline for spec in specs if spec.personal_data)
