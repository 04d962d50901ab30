"""Shows whether a run is draining Kafka, in a way that a killed run cannot leave behind."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from coexist_platform.config.locks import is_held
from coexist_platform.model.project import Project


class DrainLock:
    def __init__(self, project: Project) -> None:
        folder = project.state_folder / "run"
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / "drain.lock")
        self._stop_request = FileLock(folder / "drain-stop.lock")

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Gives False if another run has it."""
        try:
            self._lock.acquire(timeout=2)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            self._lock.release()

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
