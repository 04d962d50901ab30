"""Spares one run from decoding a file again, if it had nothing of the person and is unchanged."""

from collections.abc import Hashable
from pathlib import Path

from coexist_platform.ingest.claims import Claims

Stamp = tuple[int, int, int]


def stamp_of(path: Path) -> Stamp:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def note_for(claims: Claims, path: Path) -> Hashable:
    """Names this version of the file, as searched by these columns, in `absent_from`."""
    return path, stamp_of(path), claims.spec.personal_data, tuple(claims.telling_columns)
