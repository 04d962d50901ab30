"""Keeps a table's Iceberg view registered in the project's catalog."""

from contextlib import suppress

from coexist_platform.core.errors import CoexistError
from coexist_platform.io.atomic import replacing
from coexist_platform.io.locations import Location, is_there
from coexist_platform.table.hudi.file_groups import VIEW_FOLDERS
from coexist_platform.table.stored import StoredTable


def register(store: StoredTable, *, is_dropped: bool = False) -> bool:
    """Points its entry at the newest version, or removes it. Returns whether anything changed."""
    settings, note = store.project.settings.catalog, _note(store)
    is_wanted = _has_view(store) and not is_dropped
    if not (settings and (is_wanted or is_there(note))):
        return False
    # pyiceberg takes a second to load.
    from coexist_platform.table.views.catalog import entry_in

    noted = f'{{"format": 1, "namespace": "{settings.namespace}"}}'.encode()
    was_ours = is_there(note) and note.read_bytes() == noted
    with entry_in(settings, store.name, store.table.path) as entry:
        if not is_wanted:
            entry.remove(was_ours=was_ours)
            note.unlink(missing_ok=True)
            return True
        if is_due := not entry.is_current():
            entry.register(was_ours=was_ours)
    if not was_ours:
        with replacing(note, note.parent / "catalog.draft.json") as out:
            out.write(noted)
    return is_due


def register_if_possible(store: StoredTable) -> None:
    """A catalog's trouble holds up no other work. The `views` check tells of it."""
    with suppress(CoexistError):
        register(store)


def why_unregistered(store: StoredTable) -> str | None:
    if not (settings := store.project.settings.catalog):
        return None
    if not _has_view(store):
        return "The catalog still lists a view that is gone." if is_there(_note(store)) else None
    from coexist_platform.table.views.catalog import entry_in

    try:
        with entry_in(settings, store.name, store.table.path) as entry:
            is_current = entry.is_current()
    except CoexistError as error:
        return f"{error.place}: {error.cause}"
    return None if is_current else "The catalog does not have the Iceberg view's newest version."


def _has_view(store: StoredTable) -> bool:
    return "iceberg" in store.spec.engines and (store.table.path / VIEW_FOLDERS["iceberg"]).is_dir()


def _note(store: StoredTable) -> Location:
    """Says that the catalog has an entry of ours, which may point at a file that has gone."""
    return store.table.work_folder / "catalog.json"
