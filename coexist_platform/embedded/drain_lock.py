"""The lock that an ingest run takes on its group of tables. It is released if the run is killed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coexist_platform.io.locks import Lock, MakeLock
from coexist_platform.project.project import Project

_RUN_TIMEOUT = 600
"""Long, because a run that is already ending keeps the lock while it reports."""
_COMMIT_TIMEOUT = 20


class DrainLock:
    """Allows one ingest run for a group of tables, and one successor waiting."""

    def __init__(self, project: Project, group: str, make_lock: MakeLock) -> None:
        self._path = _folder(project) / f"drain-{group}.lock"
        self._queue = _folder(project) / f"next-{group}.lock"
        self._make_lock = make_lock
        self._lock = make_lock(self._path)
        self._stop_request = _stop_request(project)

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Take over from the current run. Yields False on timeout, or if another run is waiting."""
        if is_ours := (next_in_line := self._make_lock(self._queue)).acquire(2):
            try:
                is_ours = self._lock.acquire(_RUN_TIMEOUT)
            finally:
                next_in_line.release()
        try:
            yield is_ours
        finally:
            self._lock.release()

    def hand_over(self) -> None:
        """Let the next run start while this one finishes. The lock is kept if none waits."""
        if self.has_successor:
            self._lock.release()

    def is_with_another_run(self) -> bool:
        """Whether another run has or awaits the lock. Retakes a free one, to not look dead."""
        return not self._lock.is_ours and (self.has_successor or not self._lock.acquire(0))

    @property
    def has_successor(self) -> bool:
        return self._make_lock(self._queue).is_held()

    @property
    def is_taken(self) -> bool:
        return self._make_lock(self._path).is_held()

    @property
    def is_asked_to_stop(self) -> bool:
        return self._stop_request.is_held(timeout=0.2)


@contextmanager
def drains_stopped(project: Project) -> Iterator[None]:
    """Let this machine's runs finish their commits and end, rather than be killed with Dagster."""
    (request := _stop_request(project)).acquire(math.inf)
    try:
        running = [
            lock for lock in map(Lock, _folder(project).glob("drain-*.lock")) if lock.is_held()
        ]
        if running and not any(lock.is_held(_COMMIT_TIMEOUT) for lock in running):
            time.sleep(1)  # Give the runs time to report their success to Dagster.
        yield
    finally:
        request.release()


def _stop_request(project: Project) -> Lock:
    return Lock(_folder(project) / "stop.lock")


def _folder(project: Project) -> Path:
    return project.state_folder / "run"
