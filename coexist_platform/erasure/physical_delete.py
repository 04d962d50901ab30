"""Physical delete: removes the files in which a search has found a logically deleted person."""

from collections.abc import Collection

from coexist_platform.context import Context
from coexist_platform.erasure.proof.findings import Findings, Place
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.locations import remove_tree, within
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.maintenance.compaction import compact_at_once
from coexist_platform.maintenance.deadlines import renew_metadata_table
from coexist_platform.maintenance.publication import publish
from coexist_platform.maintenance.rewriting import rewrite_groups
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.file_groups import DataFile, FileView, GroupId
from coexist_platform.table.hudi.query_indexes import has_metadata_table
from coexist_platform.table.hudi.timeline import WRITES
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.publishing import files_in_views

HUDIS_FILES = ("base_files", "footers", "log_blocks", "delete_blocks", "change_files")
"""Removed by scheduled maintenance unless urgent. Other kinds are cheap, and removed at once."""
_LETTER_ERASED = (
    "A dead letter was erased before it was applied. If it changed a row that stays, "
    "`coexist resnapshot {}` brings that up to date."
)


def doomed_files(
    store: StoredTable, places: Collection[Place], *, current_too: bool
) -> list[DataFile]:
    """All versions of the affected file groups, since a slice cannot be read in part."""
    view, paths = store.files(), {place.path for place in places}
    groups = _groups(view, places)
    slices = [*view.superseded, *(view.current.values() if current_too else ())]
    files = [file for slice_ in slices for file in slice_.files if file.group in groups]
    return files + [file for file in view.cdc_files if file.group in groups or file.path in paths]


def delete_physically(
    ctx: Context, spec: TableSpec, findings: Findings, urgent: Collection[int]
) -> bool:
    """Returns whether anything was done. After a kill, a new search shows what is left."""
    store = ctx.store(spec)
    places = {p for found in findings.traces.values() for p in found if p.table == spec.name}
    pressing = {p for p in findings.places(urgent) & places if p.kind in HUDIS_FILES}
    doubts = {doubt.place for doubt in findings.doubts if doubt.place.table == spec.name}
    has_leftovers = any(place.kind == "leftovers" for place in places | doubts)
    if has_leftovers:
        _remove_leftovers(store)
    if views := {place.path.parent for place in doubts if place.kind == "views"}:
        with store.locked():
            for folder in views:
                remove_tree(folder)
        publish(ctx.store(spec))
    if pressing:
        _compact_and_clean(ctx, spec, pressing)
        failpoint("erasure.purged")
    # Rebuild the metadata table only once the files are gone, or it would index them again.
    are_files_left = any(p.kind in HUDIS_FILES and p.path.exists() for p in places)
    is_indexed = pressing or any(place.kind == "metadata_table" for place in places)
    if renews := bool(is_indexed) and not are_files_left and has_metadata_table(store.table.path):
        renew_metadata_table(store, spec)
    return bool(has_leftovers or views or pressing or renews)


def delete_from_ledger(ledger: Ledger, findings: Findings) -> bool:
    ledger.dead_letters.close(findings.letters, "erased")
    for table in set(findings.letters.values()):
        ledger.notices.add(table, [_LETTER_ERASED.format(table)])
    for table, key in findings.assigned:
        ledger.write_backs.unassign(table, [key])
    has_residue = any(doubt.place[:2] == ("", "ledger") for doubt in findings.doubts)
    if has_residue := has_residue or bool(findings.assigned):
        ledger.database.wipe()
    return bool(findings.letters) or has_residue


def delete_exports(findings: Findings) -> bool:
    folders = {p.path for found in findings.traces.values() for p in found if p.kind == "exports"}
    for folder in folders:
        remove_tree(folder)
    return bool(folders)


def _groups(view: FileView, places: Collection[Place]) -> set[GroupId]:
    paths = {place.path for place in places}
    slices = (*view.current.values(), *view.superseded)
    return {file.group for slice_ in slices for file in slice_.files if file.path in paths}


def _compact_and_clean(ctx: Context, spec: TableSpec, places: Collection[Place]) -> None:
    store = ctx.store(spec)
    paths = (str(within(store.table.path, place.path)) for place in places)
    groups = store.files().groups_with_rows_of(paths)
    compact_at_once(ctx, spec, groups - rewrite_groups(store, groups))
    with store.locked() as writer:
        if store.table.pending("clean"):
            writer.clean([], "")
        spared, view = files_in_views(store.table), store.files()
        files = [f for f in doomed_files(store, places, current_too=False) if f.path not in spared]
        ends = (s.superseded_by or "" for s in view.superseded if set(s.files) & set(files))
        if files:
            writer.clean_at_once(files, max([*ends, *(file.instant for file in files)]))


def _remove_leftovers(store: StoredTable) -> None:
    """Taking the lock clears what a killed write or rebuild left in the work folder."""
    with store.locked() as writer:
        if store.table.pending(*WRITES) or store.table.last_commit() is None:
            writer.clean([], "")
