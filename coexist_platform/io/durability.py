"""Makes local files survive a power cut. A bucket's objects are durable once they are written."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def sync(paths: Iterable[Path]) -> None:
    """Fsyncs files or folders in the order given, skipping any that have been removed."""
    for path in dict.fromkeys(paths):
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def sync_files(files: Iterable[Path], root: Path) -> None:
    """Fsyncs the files, then their parent folders up to `root`."""
    files = list(files)
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    sync([*files, *sorted(folders, reverse=True)])


def sync_tree(root: Path, *, folders_only: bool = False) -> None:
    """Syncing the folders alone makes removals and renames durable."""
    for folder, _, names in os.walk(root, topdown=False):
        sync([*(Path(folder, name) for name in names if not folders_only), Path(folder)])
    sync([root.parent])


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        open_to_group(folder, folder.parent)
        sync([folder.parent])
    sync_name(folder)


def sync_name(path: Path) -> None:
    """Call before relying on a path: whoever made it may have been killed before syncing it."""
    _sync_name_once(path, path.stat().st_ino)


@lru_cache(maxsize=4096)
def _sync_name_once(path: Path, _inode: int) -> None:
    with suppress(OSError):  # Its folder may be another user's, or on read-only media.
        sync([path.parent])


def open_to_group(path: Path, folder: Path) -> None:
    """Makes the path group-readable if its folder is setgid, regardless of the umask."""
    if folder.stat().st_mode & stat.S_ISGID:
        wanted, mode = stat.S_IRGRP | (stat.S_IXGRP if path.is_dir() else 0), path.stat().st_mode
        if mode & wanted != wanted:
            path.chmod(stat.S_IMODE(mode) | wanted)
