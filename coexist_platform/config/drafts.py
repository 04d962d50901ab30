"""Writes a file so that a reader, or a kill, finds it whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, draft: Path, *, sync: bool = False) -> Iterator[BinaryIO]:
    """With `sync`, its content is on the disk before it takes the old one's place."""
    with draft.open("wb") as out:
        yield out
        if sync:
            out.flush()
            os.fsync(out.fileno())
    draft.replace(path)
