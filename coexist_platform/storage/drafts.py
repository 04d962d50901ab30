"""Writes a file so that a reader, or a kill, finds it whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from coexist_platform.storage.objects import ObjectPath


@contextmanager
def replacing(
    path: Path | ObjectPath, draft: Path | ObjectPath, *, sync: bool = False
) -> Iterator[BinaryIO]:
    """With `sync`, its content is on the disk before it takes the old one's place."""
    if isinstance(path, ObjectPath):
        with tempfile.TemporaryFile() as content:
            yield content
            path.upload(content)
        return
    assert isinstance(draft, Path)
    with draft.open("wb") as out:
        yield out
        if sync:
            out.flush()
            os.fsync(out.fileno())
    draft.replace(path)
