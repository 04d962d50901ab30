"""Publishes a table's Iceberg and Delta views, and works out how stale they are."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

import pyarrow as pa

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.point import instant_moment
from coexist_platform.io.durability import sync_tree
from coexist_platform.io.locations import Location, remove_tree, walk
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.file_groups import VIEW_FOLDERS, DataFile, FileView, file_view
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.views.base_files import whole_commit
from coexist_platform.table.views.listing import Listing


class _Format(Protocol):
    def read(self, table: Location) -> Listing | None: ...

    def write(self, table: Location, wanted: Listing, schema: pa.Schema) -> None: ...


@dataclass(frozen=True)
class View:
    engine: str
    is_published: bool
    lacks_since: datetime | None
    """The time of the first commit that the view may lack. None if it is up to date."""
    due_since: datetime | None
    """The time of the oldest base file that publishing would add."""
    is_due: bool
    lost_files: int
    commit: str | None
    """The Hudi instant that the view reflects."""
    needs_compaction: bool
    """The view cannot catch up until every file group has been compacted."""


def views_of(table: HudiTable, spec: TableSpec) -> list[View]:
    """Empty until the table has columns."""
    if not spec.engines or not (state := _state(table)):
        return []
    checkpoint, files = state
    wanted = _wanted(table, checkpoint, files)
    return [_view(table, engine, files, wanted) for engine in spec.engines]


def is_publishing_due(table: HudiTable, spec: TableSpec) -> bool:
    try:
        return bool(_unwanted(table, spec)) or any(view.is_due for view in views_of(table, spec))
    except CoexistError:  # Publishing will say what is wrong.
        return True


def lacks_a_view(table: HudiTable, spec: TableSpec) -> bool:
    """Whether a declared view has no folder yet. Cheap enough to call after each commit."""
    return not all((table.path / VIEW_FOLDERS[engine]).is_dir() for engine in spec.engines)


def publish_views(table: HudiTable, spec: TableSpec) -> list[str]:
    """Call under the writing lock, which excludes cleaning. Returns the engines updated."""
    for folder in _unwanted(table, spec):
        remove_tree(folder)
    if not spec.engines or not (state := _state(table)):
        return []
    wanted, schema = _wanted(table, *state), stored_schema(state[0].columns)
    published = []

    def publish(engine: str) -> None:
        if wanted and not wanted.shows_the_same_as(_listing(table, engine)):
            table.require_intact()
            with _format(table, engine, "written") as format_:
                format_.write(table.path, wanted, schema)
            if isinstance(table.path, Path):
                sync_tree(table.path / VIEW_FOLDERS[engine])
            published.append(engine)

    with ExitStack() as regardless_of_failures:
        for engine in reversed(spec.engines):
            regardless_of_failures.callback(publish, engine)
    return published


def files_in_views(table: HudiTable) -> set[Location]:
    """The base files that cleaning must keep: all of them if a view is unreadable."""
    try:
        listings = [_listing(table, engine) for engine in VIEW_FOLDERS]
    except CoexistError:
        return {path for path in walk(table.path) if path.suffix == ".parquet"}
    return {table.path / name for listing in listings if listing for name in listing.files}


def _state(table: HudiTable) -> tuple[Checkpoint, FileView] | None:
    commit = table.last_commit()
    if commit is None or not commit.checkpoint.columns:
        return None
    return commit.checkpoint, file_view(table.path, is_shared=commit.checkpoint.layout.is_shared)


def _wanted(table: HudiTable, checkpoint: Checkpoint, files: FileView) -> Listing | None:
    """None if the base files match no single commit. The views then stay as they are."""
    if (whole := whole_commit(table.path, files)) is None:
        return None
    columns = tuple(column.name for column in checkpoint.columns)
    return Listing(frozenset(file.name for file in whole.files), columns, whole.commit)


def _view(table: HudiTable, engine: str, files: FileView, wanted: Listing | None) -> View:
    shown = _listing(table, engine)
    names = shown.files if shown else frozenset()
    slices = (*files.superseded, *files.current.values())
    stored = {file.name: file for slice_ in slices for file in slice_.files}
    reached = {file.group: file.instant for name, file in stored.items() if name in names}
    logs = [log for slice_ in files.current.values() for log in slice_.logs]
    lacking = [*logs, *(f for f in stored.values() if f.instant > reached.get(f.group, ""))]
    unlisted = [stored[name] for name in (wanted.files if wanted else names) - names]
    lost = sum(not (table.path / name).exists() for name in names)
    is_due = bool(wanted and not wanted.shows_the_same_as(shown))
    current = {slice_.base.name for slice_ in files.current.values() if slice_.base}
    is_stuck = not wanted or not wanted.files <= current
    commit = shown.commit or None if shown else None
    ages = _oldest(lacking), _oldest(unlisted)
    return View(engine, bool(shown), *ages, is_due, lost, commit, is_stuck)


def _oldest(files: list[DataFile]) -> datetime | None:
    return instant_moment(min(file.instant for file in files)) if files else None


def _unwanted(table: HudiTable, spec: TableSpec) -> list[Location]:
    folders = (
        table.path / name for engine, name in VIEW_FOLDERS.items() if engine not in spec.engines
    )
    return [folder for folder in folders if folder.is_dir()]


def _listing(table: HudiTable, engine: str) -> Listing | None:
    if not (table.path / VIEW_FOLDERS[engine]).is_dir():
        return None
    with _format(table, engine, "read") as format_:
        return format_.read(table.path)


@contextmanager
def _format(table: HudiTable, engine: str, verb: str) -> Iterator[_Format]:
    """Each library takes a second to load, so only a table with that view loads it."""
    try:
        yield cast(_Format, import_module(f"{__package__}.{engine}"))
    except Exception as error:
        detail = getattr(error, "strerror", None) or type(error).__name__
        cause = f"The {engine} view cannot be {verb} ({detail})."
        remedy = f"Remove this folder, and run `coexist publish {table.name}` to make it anew."
        raise CoexistError(str(table.path / VIEW_FOLDERS[engine]), cause, remedy) from error
