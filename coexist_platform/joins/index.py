"""Finds rows by columns other than their key. It is kept in memory, and never stored."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.keys import whole_keys
from coexist_platform.core.masks import equal_pairs
from coexist_platform.core.names import KEY
from coexist_platform.table.hudi.buckets import Hashes, key_hashes

_MOST_ADDED = 100_000
"""Beyond this many, the added rows are sorted in with the rest."""


def _hashes(texts: pa.Array | pa.ChunkedArray) -> Hashes:
    return key_hashes(texts.fill_null(""))


class Sorted:
    """Rows by the hash of a text. A lookup may give others too."""

    def __init__(self, rows: pa.Table, hashes: Hashes) -> None:
        order = np.argsort(hashes, kind="stable")
        self.rows, self.hashes = rows.combine_chunks().take(order), hashes[order]

    @classmethod
    def of(cls, rows: pa.Table, texts: pa.ChunkedArray) -> "Sorted":
        return cls(rows.filter(texts.is_valid()), _hashes(texts.drop_null()))

    def having(self, texts: pa.Array | pa.ChunkedArray) -> pa.Table:
        return self.rows.take(equal_pairs(np.unique(_hashes(texts)), self.hashes)[1])


class KeyIndex:
    """The keys of the rows that have, or once had, some values in these columns."""

    def __init__(self, columns: Sequence[Column], rows: Iterable[pa.Table]) -> None:
        self._columns = columns
        self._parts = [_together([self._sorted(piece) for piece in rows])]

    def add(self, rows: pa.Table) -> None:
        main, *added = self._parts
        recent = _together([*added, self._sorted(rows)])
        is_large = len(recent.hashes) > _MOST_ADDED
        self._parts = [_together([main, recent])] if is_large else [main, recent]

    def keys(self, texts: pa.Array) -> pa.Array:
        return pc.unique(pa.concat_tables(part.having(texts) for part in self._parts)[KEY])

    def _sorted(self, rows: pa.Table) -> Sorted:
        return Sorted.of(rows.select([KEY]), whole_keys(rows, self._columns))


def _together(parts: Sequence[Sorted]) -> Sorted:
    keys = pa.chunked_array([c for part in parts for c in part.rows[KEY].chunks], pa.string())
    hashes = np.concatenate([np.empty(0, np.uint32), *(part.hashes for part in parts)])
    return Sorted(pa.table({KEY: keys}), hashes)
