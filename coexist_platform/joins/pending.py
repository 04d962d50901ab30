"""The entries in some ranges of the inputs' journals, without their rows."""

import time
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import Mask, Numbers, codes, to_mask
from coexist_platform.sources.debezium.origin import Origin
from coexist_platform.table.journal.files import ENTRY_SCHEMA, WRITTEN
from coexist_platform.table.stored import StoredTable

_OTHER_LOG_MS = 3_600_000
"""A change this much older than one at a lower position is from before a failover."""
_FIELDS = ("sequence", "source", "transaction", "position", "source_time_ms", "snapshot", "offset")
_SCHEMA = pa.schema([*map(ENTRY_SCHEMA.field, _FIELDS), (WRITTEN, pa.int64())])


class Pending:
    def __init__(
        self, stores: Sequence[StoredTable], starts: Sequence[int], ends: Sequence[int]
    ) -> None:
        self.stores, self.starts, self.ends = stores, list(starts), list(ends)
        pieces = (
            piece.select(_SCHEMA.names)
            for store, start, end in zip(stores, starts, ends, strict=True)
            for piece in store.journal.between(start, end, _SCHEMA.names)
        )
        self._entries = entries = pa.concat_tables([_SCHEMA.empty_table(), *pieces])
        self._inputs = np.repeat(np.arange(len(stores)), np.subtract(ends, starts))
        self.places = entries["sequence"].to_numpy() - np.array(starts)[self._inputs] - 1
        """In each one's own range, from 0."""
        self.times_ms = entries["source_time_ms"].fill_null(0).to_numpy()
        self._is_streamed = ~to_mask(entries["snapshot"]) & to_mask(entries["offset"].is_valid())
        # Without an id, the changes of one transaction may at least share a position.
        self._names = pc.coalesce(entries["transaction"], entries["position"])
        self._is_named = self._is_streamed & to_mask(self._names.is_valid())
        named = pc.binary_join_element_wise(entries["source"], self._names, "/")
        self._transactions = codes(named.combine_chunks())

    def __len__(self) -> int:
        return len(self._entries)

    def before(self, is_held: Mask) -> list[int]:
        """The sequences to stop at. An entry holds back its transaction, and those after it."""
        while True:
            counts = np.subtract(self.ends, self.starts)
            np.minimum.at(counts, self._inputs[is_held], self.places[is_held])
            is_later = self.places >= counts[self._inputs]
            unfinished = self._transactions[is_later & self._is_named]
            is_held = is_later | (self._is_named & np.isin(self._transactions, unfinished))
            if (is_held == is_later).all():
                return [int(sequence) for sequence in counts + self.starts]

    def of(self, source: str) -> Mask:
        """The changes that came from its log."""
        return self._is_streamed & to_mask(pc.equal(self._entries["source"], source))

    def records_of(self, number: int) -> Mask:
        """One entry for each record of that input. A change that moves a row has two."""
        offsets = self._entries["offset"].fill_null(-1).to_numpy()
        is_first: Mask = (np.diff(offsets, prepend=-1) != 0) | (self.places == 0)
        return is_first & np.equal(self._inputs, number)

    def places_among(self, transactions: Sequence[str | None]) -> Numbers:
        """Where each entry's transaction is in that list, or else the list's length."""
        found = pc.index_in(self._names, pa.array(transactions, pa.string()), skip_nulls=True)
        return np.asarray(found.fill_null(len(transactions)), np.int64)

    def written_within(self, ms: int) -> Mask:
        return to_mask(
            pc.less(pc.abs(pc.subtract(self._entries[WRITTEN], time.time_ns() // 10**6)), ms)
        )

    def not_before(self, source: str, change: Origin) -> Mask:
        """The entries of that change's transaction, and of later ones."""
        positions = self._entries["position"]
        is_later = to_mask(pc.greater_equal(positions, pa.scalar(change.position, pa.string())))
        is_later &= self.times_ms >= (change.time_ms or 0) - _OTHER_LOG_MS
        # Another server's positions start with its name, and cannot be compared.
        is_later &= ~to_mask(pc.match_substring(positions, "/"))
        is_later |= self.places_among([change.transaction]) == 0
        return self.of(source) & is_later
