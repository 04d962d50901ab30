"""Links each change of a batch to the one before it on the same row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.masks import NO_ROW, Mask, Numbers, codes, differ, pick, to_mask
from coexist_platform.ingest.lookup import Earlier
from coexist_platform.ingest.pool import RowPool
from coexist_platform.sources.debezium.changes import ChangeBatch


class Chains:
    """Rows are told apart by their identity, which is their key in the source.

    `also` pairs more keys with identities. An identity that has several keys, or shares one,
    cannot be followed a column at a time.
    """

    def __init__(
        self,
        changes: ChangeBatch,
        earlier: Earlier,
        pool: RowPool,
        *also: tuple[pa.Array, pa.Array],
    ) -> None:
        count, self._earlier = len(changes), earlier
        pairs = [
            (changes["key"], changes["identity"]),
            (earlier.keys, pool.identities_of(earlier.rows)),
            *also,
        ]
        keys, identities = (pa.concat_arrays(side) for side in zip(*pairs, strict=True))
        self._identities, all_codes = identities, codes(identities)
        self._all_codes = all_codes
        self._codes, self._stored_codes = all_codes[:count], all_codes[count:][: len(earlier.rows)]
        is_rekeyed = changes.has("old_identity") & differ(
            changes["old_identity"], changes["identity"]
        )
        self._tangled = self._codes[is_rekeyed]
        self._old_identities = changes["old_identity"]
        if not keys.equals(identities):
            has_key = to_mask(keys.is_valid())
            ours, theirs = codes(keys)[has_key], all_codes[has_key]
            is_tangled = _has_several(ours, theirs) | _has_several(theirs, ours)
            self._tangled = np.append(self._tangled, theirs[is_tangled])

        self._order = np.argsort(self._codes, kind="stable")
        self._starts = np.diff(self._codes[self._order], prepend=-1) != 0
        self.previous = np.empty(count, np.int64)
        """For each change, the one before it with its identity."""
        self.previous[self._order] = np.where(self._starts, NO_ROW, np.roll(self._order, 1))
        by_code = np.full(len(all_codes), NO_ROW)
        by_code[self._stored_codes] = earlier.rows
        self.stored = by_code[self._codes]
        """For each change, the pool's row that had its identity before the batch."""

    def before(self, afters: Numbers) -> Numbers:
        """Given each change's row afterwards, its row before."""
        return pick(afters, self.previous, self.stored)

    def carried(self, rows: Numbers, is_set: Mask) -> Numbers:
        """Each change's row afterwards, where only some changes set it."""
        places = np.arange(len(rows))
        last = self._order[
            np.maximum.accumulate(np.where(is_set[self._order] | self._starts, places, 0))
        ]
        carried = np.empty_like(rows)
        carried[self._order] = np.where(is_set, rows, self.stored)[last]
        return carried

    def affected(
        self, is_unusual: Mask, identities: pa.Array | None = None
    ) -> tuple[Mask, dict[str, int]]:
        """All changes to the rows that unusual ones touch, and those rows as stored, by key."""
        is_affected = np.zeros(len(self._all_codes), np.bool_)
        is_affected[self._tangled] = is_affected[self._codes[is_unusual]] = True
        named = self._old_identities.filter(is_affected[self._codes]).drop_null()
        if len(named := named if identities is None else pa.concat_arrays([named, identities])):
            is_affected[self._all_codes[to_mask(pc.is_in(self._identities, named))]] = True
        is_stored = is_affected[self._stored_codes]
        stored = zip(
            self._earlier.keys.filter(is_stored).to_pylist(),
            self._earlier.rows[is_stored].tolist(),
            strict=True,
        )
        return is_affected[self._codes], dict(stored)


def _has_several(ours: Numbers, theirs: Numbers) -> Mask:
    """For each pair, whether its first code is paired with more than one second."""
    some = np.empty(ours.max(initial=0) + 1, np.int64)
    some[ours] = theirs
    return np.isin(ours, ours[some[ours] != theirs])
