"""The register's rows as salted hashes in a temporary file, so that memory stays bounded."""

import hashlib
import secrets
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.names import KEY
from coexist_platform.ingest.multisource.cells import comparable

Array = np.ndarray[Any, Any]


class Digests:
    def __init__(self, pieces: Iterable[pa.Table], columns: Sequence[Column], folder: Path) -> None:
        self._columns = columns
        self._salt = secrets.token_bytes(16)
        folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryFile(dir=folder) as hashes,
            tempfile.TemporaryFile(dir=folder) as marks,
        ):
            hashes.write(b"\xff" * 16)  # So that every search ends on an entry.
            for rows in pieces:
                hashes.write(self._of(rows).tobytes())
            hashes.flush()
            self._sorted = np.memmap(hashes, "S16", "r+")
            self._is_matched = np.memmap(marks, np.bool_, "w+", shape=len(self._sorted))
        self._sorted.sort()

    def match(self, rows: pa.Table) -> Array:
        """For each source row, whether the register has an identical one not yet matched."""
        wanted = self._of(rows)
        at = self._sorted.searchsorted(wanted)
        is_same: Array = (self._sorted[at] == wanted) & ~self._is_matched[at]
        # Two source rows with one key must not both pass.
        same = np.flatnonzero(is_same)
        is_same[np.setdiff1d(same, same[np.unique(at[same], return_index=True)[1]])] = False
        self._is_matched[at[is_same]] = True
        return is_same

    @property
    def unmatched(self) -> int:
        return len(self._sorted) - 1 - int(np.count_nonzero(self._is_matched))

    def were_matched(self, rows: pa.Table) -> Array:
        matched: Array = self._is_matched[self._sorted.searchsorted(self._of(rows))]
        return matched

    def _of(self, rows: pa.Table) -> Array:
        values = (comparable(rows[column.name], column) for column in self._columns)
        hashes = (
            hashlib.blake2b(repr(row).encode(), digest_size=16, salt=self._salt).digest()
            for row in zip(rows[KEY].to_pylist(), *values, strict=True)
        )
        return np.frombuffer(b"".join(hashes), "S16")
