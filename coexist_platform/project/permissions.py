"""Sets permissions that hide a project's state and local tables from other OS users.

Only the top-level folders are restricted, which covers whatever any program writes inside them.
"""

import grp
import os
import stat
from contextlib import suppress
from pathlib import Path

from coexist_platform.core.errors import UsageError
from coexist_platform.io.durability import make_folder
from coexist_platform.project.locations import spills_folder, storage_of
from coexist_platform.project.project import Project

TABLE_FOLDERS = ("register", "journal", "work")
_OWNERS_ALONE = ("logs", "run", "receipts", "settings")
_PRIVATE, _READ_BY_GROUP, _WRITTEN_BY_GROUP = 0o700, 0o2750, 0o2770


def protect(project: Project) -> None:
    state, storage, group = project.state_folder, storage_of(project), _group_id(project)
    tables = [storage / name for name in TABLE_FOLDERS] if isinstance(storage, Path) else []
    if group is None:
        for folder in (state, *tables):
            _set(folder, _PRIVATE)
        return
    # Restrict the subfolders before opening their parent to the group.
    if not state.exists():
        _set(state, _PRIVATE)
    others = {state / name for name in _OWNERS_ALONE} | set(filter(Path.is_dir, state.iterdir()))
    for folder in others - {spills_folder(project), *tables, *(t.parent for t in tables)}:
        _set(folder, _PRIVATE)
    # A Spark server of the user's own may run as another user.
    mode = _WRITTEN_BY_GROUP if project.settings.spark.remote else _READ_BY_GROUP
    for folder in tables:
        _share(folder, mode, group)
    _share(spills_folder(project), _WRITTEN_BY_GROUP, group)
    _set(state, 0o710, group)


def private_folder(folder: Path) -> Path:
    _set(folder, _PRIVATE)
    return folder


def _share(folder: Path, mode: int, group: int) -> None:
    """Share a folder with the group. The setgid bit makes new files inherit that group."""
    make_folder(folder)
    if (facts := folder.stat()).st_gid != group or not facts.st_mode & stat.S_ISGID:
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                more = _READ_BY_GROUP if path.is_dir() else stat.S_IRGRP
                _set(path, stat.S_IMODE(path.stat().st_mode) | more, group)
    _set(folder, mode, group)


def _set(path: Path, mode: int, group: int | None = None) -> None:
    if not path.exists():
        make_folder(path)
    if (facts := path.stat()).st_uid != os.geteuid():
        return  # Only its owner can change it, and that user's commands do.
    try:
        if group not in (None, facts.st_gid):
            os.chown(path, -1, group or 0)
        if stat.S_IMODE(facts.st_mode) != mode:
            path.chmod(mode)
    except PermissionError:
        remedy = "Keep it on a file system that has them, and be a member of `storage.group`."
        raise UsageError(str(path), "Its permissions cannot be set.", remedy) from None


def _group_id(project: Project) -> int | None:
    if (name := project.settings.storage.group) is None:
        return None
    try:
        return grp.getgrnam(name).gr_gid
    except KeyError:
        cause = f"This machine has no group `{name}`."
        raise UsageError("`storage.group`", cause, "Name one from `id -Gn`.") from None
