"""File locks. The kernel releases one when its holder dies, so a leftover file blocks nobody."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, Timeout

from coexist_platform.model.errors import CoexistError


@contextmanager
def holding(lock: BaseFileLock, patience: float, refusal: CoexistError) -> Iterator[None]:
    try:
        held = lock.acquire(timeout=patience)
    except Timeout:
        raise refusal from None
    with held:
        yield


def is_held(lock: BaseFileLock, patience: float = 0) -> bool:
    try:
        with lock.acquire(timeout=patience):
            return False
    except Timeout:
        return True
