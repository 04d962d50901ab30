"""File locks. The kernel releases one when its holder dies, so a leftover file blocks nobody."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from coexist_platform.core.errors import CoexistError


class Lock:
    """An exclusive lock. Any thread of the holding process may release it."""

    def __init__(self, path: Path) -> None:
        self._file = FileLock(path, thread_local=False)

    @property
    def is_ours(self) -> bool:
        return self._file.is_locked

    def acquire(self, timeout: float) -> bool:
        try:
            self._file.acquire(timeout=timeout)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._file.release()

    def confirm(self) -> None:
        """Raises if the lock has been lost. A file lock cannot be, but a subclass's can."""

    def is_held(self, timeout: float = 0) -> bool:
        if self.is_ours or not self.acquire(timeout):
            return True
        self.release()
        return False

    @contextmanager
    def holding(self, timeout: float, refusal: CoexistError) -> Iterator[Self]:
        if not self.acquire(timeout):
            raise refusal
        try:
            yield self
        finally:
            self.release()


MakeLock = Callable[[Path], Lock]
