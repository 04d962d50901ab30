"""Atomic file writes: a reader, a crash or a power cut never sees a partial file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from coexist_platform.io.durability import make_folder, open_to_group, sync
from coexist_platform.io.objects import ObjectPath


@contextmanager
def replacing(path: Path | ObjectPath, draft: Path | ObjectPath) -> Iterator[BinaryIO]:
    if isinstance(path, ObjectPath):
        with tempfile.TemporaryFile() as content:
            yield content
            path.upload(content)
        return
    assert isinstance(draft, Path)
    make_folder(path.parent)
    with draft.open("wb") as out:
        yield out
        out.flush()
        os.fsync(out.fileno())
    open_to_group(draft, path.parent)
    draft.replace(path)
    sync([path.parent])
