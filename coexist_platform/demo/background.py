"""Keeps a made-up system busy while the demo does something else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread


@contextmanager
def in_background(name: str, work: Callable[[Event], None]) -> Iterator[None]:
    """`work` has to return once its event is set."""
    ending = Event()
    thread = Thread(target=work, args=(ending,), name=name)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
