"""A small disk that can be filled, and whose power can be cut."""

import fcntl
import os
import struct
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

_SIZE = 400 * 2**20
# ext4 is told to keep no more than it must: it commits only when asked, and orders no data.
_OPTIONS = "loop,data=writeback,noauto_da_alloc,commit=600"
_SHUT_DOWN, _WITHOUT_FLUSHING = 0x8004587D, 2


class Disk:
    def __init__(self, folder):
        self.folder = folder
        self._images = (folder.with_name(f"{folder.name}-{n}.ext4") for n in count())
        self._image = next(self._images)

    @property
    def is_mounted(self):
        return self.folder.is_mount()

    @contextmanager
    def powered_off(self, *, with_names):
        """Drops what was not synced. `with_names`: the files stay, and only their contents go."""
        if with_names:
            with (self.folder / "other").open("wb") as other:  # Any sync commits ext4's journal.
                os.fsync(other.fileno())
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            assert os.fstat(folder).st_dev != self.folder.parent.stat().st_dev
            fcntl.ioctl(folder, _SHUT_DOWN, struct.pack("I", _WITHOUT_FLUSHING))
        finally:
            os.close(folder)
        yield
        # A copy, since Linux would reuse the dead file system while any file of it is open.
        dead, self._image = self._image, next(self._images)
        _run("cp", "--sparse=always", dead, self._image)
        _run("umount", "--lazy", self.folder), dead.unlink()
        self._mount()

    def _mount(self):
        _run("mount", "-o", _OPTIONS, self._image, self.folder)


@contextmanager
def small_disk(folder):
    """Where mounting is not allowed it is a plain folder. Its files outlast it."""
    folder.mkdir()
    disk = Disk(folder)
    with suppress(FileNotFoundError, subprocess.CalledProcessError):
        with disk._image.open("wb") as image:
            image.truncate(_SIZE)
        _run("mkfs.ext4", "-q", "-m", "0", "-i", "4096", disk._image), disk._mount()
    try:
        yield disk
    finally:
        if disk.is_mounted:
            _run("cp", "-a", folder, kept := folder.with_name("kept"))
            _run("umount", "--lazy", folder)
            folder.rmdir(), kept.rename(folder)
        disk._image.unlink()


def _run(*command):
    subprocess.run(command, capture_output=True, check=True)
