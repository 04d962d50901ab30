"""Finds rows by key in a table with a bucket index, without a scan.

It opens only the keys' buckets, and decodes only the row groups and logs that have a key's hash.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache
from numpy.typing import NDArray

from coexist_platform.core.masks import Numbers, equal_pairs, grouped, to_mask
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.io.locations import Location
from coexist_platform.table.hudi.buckets import Hashes, buckets_of, by_bucket, key_hashes
from coexist_platform.table.hudi.columns import BOOKKEEPING, DELETED
from coexist_platform.table.hudi.file_groups import GroupId, parse_name, since_of
from coexist_platform.table.hudi.inventory import Inventory
from coexist_platform.table.hudi.row_versions import versions, winners

_CACHE_SIZE = 256 * 2**20
"""In bytes, of which a stored row takes eight."""
_ENTRY_SIZE = 600
_INDEXED = pa.schema(map(BOOKKEEPING.field, (KEY, SEQUENCE)))


@dataclass(frozen=True)
class _FileIndex:
    """Of a file's rows and deletes. It holds no key or value, and is never stored."""

    hashes: Hashes
    """Sorted."""
    numbers: NDArray[np.uint32]
    """For each hash, its row's place in the file."""
    highest_sequence: int

    def find(self, wanted: Hashes) -> tuple[Numbers, Numbers]:
        """Which of these sorted hashes are here, and the rows that have them."""
        if len(wanted) > len(self.hashes):
            at, which = equal_pairs(self.hashes, wanted)
        else:
            which, at = equal_pairs(wanted, self.hashes)
        return which, self.numbers[at].astype(np.int64)


_Indexes = Mapping[str, _FileIndex]
"""A file group's, by path and newest first. A data file never changes."""

_cache = LRUCache[tuple[Location, GroupId], _Indexes](
    _CACHE_SIZE, lambda indexes: sum(_ENTRY_SIZE + 8 * len(i.hashes) for i in indexes.values())
)
_cache_lock = Lock()


def find_rows(
    table: Location, files: Inventory, buckets: int, keys: pa.Array, schema: pa.Schema
) -> Iterator[pa.Table]:
    """Raises ValueError for files that only Hudi's own merge can be trusted with."""
    paths = _newest_first(files)
    if (groups := by_bucket(paths)) is None:
        raise ValueError("Not a bucket index's file groups")
    hashes = key_hashes(keys := pc.unique(keys).drop_null())
    order = np.argsort(hashes)
    numbers = buckets_of(hashes[order], buckets)
    wanted = {int(numbers[its[0]]): order[its] for its in grouped(numbers)}
    for (_, number), group in groups.items():
        if (its := wanted.get(number)) is not None:
            indexes = _indexes(table, group, paths[group])
            yield from _merged(table, indexes, keys.take(its), hashes[its], schema)


def _newest_first(files: Inventory) -> Mapping[GroupId, Sequence[str]]:
    paths: dict[GroupId, list[str]] = {}
    for path in sorted(files, key=lambda p: (not parse_name(p)[1], files[p].completed))[::-1]:
        paths.setdefault(parse_name(path)[0], []).append(path)
    return paths


def _merged(
    table: Location, indexes: _Indexes, keys: pa.Array, hashes: Hashes, schema: pa.Schema
) -> Iterator[pa.Table]:
    highest, found = np.full(len(keys), -1), []
    flagged = schema.append(BOOKKEEPING.field(DELETED))
    for path, index in indexes.items():
        which, numbers = index.find(hashes)
        is_open = highest[which] < index.highest_sequence
        if not is_open.any():
            continue
        which, numbers = np.unique(which[is_open]), np.unique(numbers[is_open])
        rows = pa.concat_tables(versions(table / path, flagged, numbers))
        among = pc.index_in(rows[KEY], keys.take(which))
        rows, owners = rows.filter(among.is_valid()), which[among.drop_null().to_numpy()]
        np.maximum.at(highest, owners, rows[SEQUENCE].to_numpy())
        found.append((rows, owners))
    if found:
        pieces, all_owners = zip(*reversed(found), strict=True)
        rows = pa.concat_tables(pieces)
        won = winners(rows, np.concatenate(all_owners))
        yield rows.take(won[~to_mask(rows[DELETED])[won]]).select(schema.names)


def _indexes(table: Location, group: GroupId, paths: Sequence[str]) -> _Indexes:
    """Those of files that have been compacted away leave the cache here."""
    with _cache_lock:
        known = _cache.pop((table, group), {})
    if known and _is_same_base(base := list(known)[-1], paths[-1]):
        known = {**known, paths[-1]: known[base]}
    indexes = {path: known.get(path) or _index(table / path) for path in paths}
    with _cache_lock, suppress(ValueError):  # It is larger than the whole cache.
        _cache[table, group] = indexes
    return indexes


def _is_same_base(one: str, other: str) -> bool:
    """A log merge gives the base file a new name."""
    return parse_name(one)[1] and parse_name(other)[1] and since_of(one) == since_of(other)


def _index(path: Location) -> _FileIndex:
    parts, highest = [np.empty(0, np.uint32)], -1
    for rows in filter(len, versions(path, _INDEXED)):
        # Hudi gives a delete with no ordering value, or with 0, a rule of its own.
        if rows[SEQUENCE].null_count or pc.min(rows[SEQUENCE]).as_py() <= 0:
            raise ValueError("Not a row that ingest wrote")
        parts.append(key_hashes(rows[KEY]))
        highest = max(highest, pc.max(rows[SEQUENCE]).as_py())
    order = np.argsort(hashes := np.concatenate(parts))
    return _FileIndex(hashes[order], order.astype(np.uint32), highest)
