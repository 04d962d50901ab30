"""Watches each write, sync and rename under a folder, and can undo what was not synced."""

import errno
import io
import os
import shutil
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

_WATCHED = ("rename", "replace", "link", "unlink", "mkdir", "fsync")


class Killed(BaseException):
    """A dead process cleans nothing up, so every later step of its own raises this too."""


class SimulatedDisk:
    def __init__(self, root, graveyard):
        self.root, self._graveyard = root, graveyard
        self.before_step = lambda kind: None
        self.refusal = None
        """"dead" or "full"."""
        self._changes = []
        """Renames that no folder's sync has covered. Creating is one from None."""
        self._replaced = {}
        """For a rename over a file, where that file is kept."""
        self._dirty = set()
        """Files with unsynced content, by inode."""
        self._real = {name: getattr(os, name) for name in _WATCHED}
        graveyard.mkdir(parents=True)

    @contextmanager
    def watching(self):
        with pytest.MonkeyPatch.context() as patch:
            for name in self._real:
                patch.setattr(
                    os, name, getattr(self, "_rename" if name == "replace" else f"_{name}")
                )
            patch.setattr(io, "open", self._open)
            yield self

    def cut_power(self, dice):
        """Each unsynced change of a name survives or not by itself. Unsynced content is torn."""
        share = dice.choice([0, 0.5, 1])
        for source, target in reversed(self._changes):
            if dice.random() < share or not os.path.lexists(target):
                continue
            is_free = source and source.parent.is_dir() and not os.path.lexists(source)
            self._real["rename"](target, source if is_free else self._grave())
            if old := self._replaced.pop((source, target), None):
                self._real["rename"](old, target)
        for path in self.root.rglob("*"):
            if (stat := path.stat()).st_ino in self._dirty and path.is_file():
                os.truncate(path, dice.choice([0, stat.st_size // 2]))
        self._changes.clear(), self._replaced.clear(), self._dirty.clear()
        shutil.rmtree(self._graveyard), self._graveyard.mkdir()

    def _step(self, kind, path):
        """Whether the path is one of those watched."""
        path = Path(path) if isinstance(path, str | Path) else Path()
        if not path.is_relative_to(self.root) or path.suffix == ".lock":
            return False
        if self.refusal is None:
            self.before_step(kind)
        if self.refusal == "dead":
            raise Killed
        if self.refusal == "full" and kind in ("write", "mkdir", "sync file"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return True

    def _open(self, file, mode="r", *more, **named):
        if "w" not in mode or not self._step("write", file):
            return open(file, mode, *more, **named)  # noqa: PTH123
        opened = open(file, mode, *more, **named)  # noqa: PTH123, SIM115
        self._changes.append((None, Path(file)))
        self._dirty.add(os.fstat(opened.fileno()).st_ino)
        return opened

    def _mkdir(self, path, *more, **named):
        is_watched = self._step("mkdir", path)
        self._real["mkdir"](path, *more, **named)
        self._changes += [(None, Path(path))] * is_watched

    def _link(self, source, target):
        is_watched = self._step("link", target)
        self._real["link"](source, target)
        self._changes += [(None, Path(target))] * is_watched

    def _rename(self, source, target):
        if is_watched := self._step("rename", source):
            os.lstat(source)
            if Path(target).is_file():
                grave = self._replaced[Path(source), Path(target)] = self._grave()
                self._real["rename"](target, grave)
        self._real["rename"](source, target)
        self._changes += [(Path(source), Path(target))] * is_watched

    def _unlink(self, path, *, dir_fd=None):
        if self._step("remove", path if dir_fd is None else _path_of(dir_fd) / path) and not dir_fd:
            self._bury(path)
        else:
            self._real["unlink"](path, dir_fd=dir_fd)

    def _fsync(self, descriptor):
        path = _path_of(descriptor)
        if self._step("sync folder" if path.is_dir() else "sync file", path):
            self._dirty.discard(os.fstat(descriptor).st_ino)
            self._changes = self._not_covered_by(path)

    def _not_covered_by(self, folder):
        """A rename that is durable makes the earlier history of its file irrelevant."""
        left, settled = [], set()
        for source, target in reversed(self._changes):
            if target in settled or folder in (target.parent, source and source.parent):
                settled.add(source)
            else:
                left.append((source, target))
        return left[::-1]

    def _bury(self, path):
        self._real["rename"](path, grave := self._grave())
        self._changes.append((Path(path), grave))

    def _grave(self):
        return self._graveyard / uuid.uuid4().hex


def _path_of(descriptor):
    return Path(f"/proc/self/fd/{descriptor}").readlink()
