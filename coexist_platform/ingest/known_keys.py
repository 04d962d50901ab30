"""Shows that a snapshot's keys are new, without a scan of the table for each batch."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.names import KEY

_MOST_KEYS = 50_000_000
"""They take eight bytes each."""
_ADMITTED = object()

Scan = Callable[[Checkpoint], Iterable[pa.Table]]


class KnownKeys:
    """The hashes of the table's keys. A collision only makes a new key look known."""

    def __init__(self) -> None:
        self._sorted: NDArray[np.int64] = np.empty(0, np.int64)
        self._as_of: object = None

    def start_batch(self) -> None:
        """Keys admitted for a batch that was given up never reached the table."""
        if self._as_of is _ADMITTED:
            self._as_of = None

    def admit(self, keys: pa.Array, scan: Scan, checkpoint: Checkpoint) -> bool:
        """Adds them, and says whether all are new."""
        if checkpoint.rows >= _MOST_KEYS:
            return False
        if self._as_of != _state(checkpoint):
            stored = (_hashes(rows[KEY]) for rows in scan(checkpoint.but(columns=())))
            self._sorted = np.sort(np.concatenate([self._sorted[:0], *stored]))
            self._as_of = _state(checkpoint)
        new = np.sort(_hashes(keys))
        places = np.searchsorted(self._sorted, new)
        is_new = np.ones(len(new), np.bool_)
        within = places < len(self._sorted)
        is_new[within] = self._sorted[places[within]] != new[within]
        self._sorted, self._as_of = np.insert(self._sorted, places[is_new], new[is_new]), _ADMITTED
        return bool(is_new.all())

    def expect_commit(self, checkpoint: Checkpoint) -> None:
        """The keys just admitted will be in the table as of this checkpoint."""
        if self._as_of is _ADMITTED:
            self._as_of = _state(checkpoint)
        else:
            self._sorted, self._as_of = self._sorted[:0].copy(), None


def _state(checkpoint: Checkpoint) -> object:
    return checkpoint.sequence, checkpoint.key_columns, checkpoint.streams


def _hashes(keys: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    return np.fromiter(map(hash, keys.to_pylist()), np.int64, len(keys))
