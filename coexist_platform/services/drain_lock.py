"""Shows whether a run is draining Kafka, in a way that a killed run cannot leave behind."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from coexist_platform.config.locks import is_held
from coexist_platform.model.project import Project

_PATIENCE_WITH_RUN = 600
"""One that is ending anyway keeps the lock while it reports."""


class DrainLock:
    def __init__(self, project: Project) -> None:
        folder = project.state_folder / "run"
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / "drain.lock")
        self._stop_request = FileLock(folder / "drain-stop.lock")
        self._next_in_line = FileLock(folder / "drain-next.lock")

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Asks the run that has it to hand over. Gives False if it does not, or another waits."""
        try:
            with self._next_in_line.acquire(timeout=2):
                self._lock.acquire(timeout=_PATIENCE_WITH_RUN)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            self._lock.release()

    def hand_over(self) -> None:
        """Let the next run start while this one finishes. The lock is kept if none waits."""
        if self.has_successor:
            self._lock.release()

    def is_with_another_run(self) -> bool:
        """If it has come free, this run takes it back, or it would be taken for dead."""
        if not (self._lock.is_locked or self.has_successor):
            with suppress(Timeout):
                self._lock.acquire(timeout=0)
        return not self._lock.is_locked

    @property
    def has_successor(self) -> bool:
        return is_held(self._next_in_line)

    @property
    def is_taken(self) -> bool:
        return is_held(self._lock)

    @property
    def is_asked_to_stop(self) -> bool:
        return is_held(self._stop_request, patience=0.05)

    @contextmanager
    def stopped(self, patience: float = 20) -> Iterator[None]:
        """Let a run finish its commits and end well, rather than be killed with Dagster."""
        with self._stop_request:
            if self.is_taken and not is_held(self._lock, patience):
                time.sleep(1)  # It has yet to tell Dagster that it succeeded.
            yield
