"""Finds the tables that have appeared in a source since `propose` last looked."""

from collections.abc import Iterable

from coexist_platform.core.remarks import some_of
from coexist_platform.core.units import count
from coexist_platform.project.project import Project
from coexist_platform.proposals.drafted_files import DraftedFiles
from coexist_platform.sources.databases.catalogue import TableName


def offer_of_new_tables(project: Project, source: str, tables: Iterable[TableName]) -> str | None:
    selection = DraftedFiles(project.root, dry_run=True).selections.get(source)
    if not (selection and (seen := set(selection.seen))):
        return None
    unseen = (table for table in sorted(tables) if str(table) not in seen)
    if not (new := [str(table) for table in unseen if not selection.why_not(table.name, table)]):
        return None
    return (
        f"{source} has {count(len(new), 'new table')}: {some_of(new)}. "
        f"`coexist propose --source {source}` drafts a file for each."
    )
