"""Seeded damage for the parsers that this project has written itself."""

import sys
import tracemalloc
from contextlib import contextmanager

_PATCHES = [b"", b"\0", b"\xff" * 4, b"\x7f\xff\xff\xff", b"\xff" * 11, b"\xfe\xff\xff\xff\x0f"]


def damaged(dice, data):
    patched, at = bytearray(data), dice.randrange(len(data))
    patch = dice.choice([dice.randbytes(1), dice.randbytes(1), dice.choice(_PATCHES)])
    patched[at : at + dice.choice([0, len(patch), len(patch), 9, len(data)])] = patch
    return bytes(patched)


@contextmanager
def bounded(calls=200_000, memory=20 * 10**6):
    """Work is counted in function calls, which do not depend on the machine as seconds do."""
    left = calls

    def count(*_):
        nonlocal left
        left -= 1
        assert left, "It takes too many steps."

    tracemalloc.start(), sys.setprofile(count)
    try:
        yield
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < memory, "It takes too much memory."
