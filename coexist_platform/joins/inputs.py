"""One input of a join, before and after a stretch of its journal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import values_differ
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.keys import whole_keys
from coexist_platform.core.masks import among, codes, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.core.point import Point
from coexist_platform.joins.index import KeyIndex
from coexist_platform.joins.plan import all_rows
from coexist_platform.read.undo import rows_at
from coexist_platform.table.journal.files import IMAGES, image, is_change, is_erased_delete
from coexist_platform.table.stored import StoredTable

TIME = "_coexist_time_ms"


def rows_through(
    store: StoredTable, sequence: int, columns: Sequence[Column], keys: pa.Array | None = None
) -> Iterator[pa.Table]:
    return rows_at(store, Point(instant="", sequence=sequence, width=0), columns, keys)


class Versions(NamedTuple):
    old: pa.Table
    new: pa.Table


@dataclass
class Indexes:
    """An input's, by their columns. They know every row version from one sequence on."""

    through: int = -1
    by_columns: dict[tuple[Column, ...], KeyIndex] = field(default_factory=dict)


class Stretch:
    def __init__(
        self,
        store: StoredTable,
        columns: Sequence[Column],
        after: int,
        through: int,
        indexes: Indexes,
    ) -> None:
        self._store, self._columns, self._through, self._indexes = store, columns, through, indexes
        self._key = store.checkpoint().key_columns
        names = ["sequence", "op", "erased", "key", "source_time_ms", *IMAGES]
        wanted = is_change() & ~is_erased_delete()
        nothing = image(all_rows((), columns).drop_columns(KEY), pa.array([], pa.bool_()))
        empty = {"key": pa.array([], pa.string()), "source_time_ms": pa.array([], pa.int64())}
        self._entries = pa.concat_tables(
            [
                pa.table(empty | dict.fromkeys(IMAGES, nothing)),
                *(
                    e.select([*empty, *IMAGES])
                    for e in store.journal.between(after, through, names, wanted, columns)
                ),
            ]
        ).combine_chunks()
        self._keys = self._entries["key"].combine_chunks()
        is_first = among(len(self._keys), np.unique(codes(self._keys), return_index=True)[1])
        self._befores = self._images(self._entries.filter(is_first), "before")
        self._keep_indexes(after)

    def changed(self, columns: Sequence[Column]) -> pa.Table:
        """Both images of each change to one of these columns, with the source's time."""
        entries = self._altering(columns)
        return pa.concat_tables(self._images(entries, name) for name in IMAGES)

    def having(self, columns: Sequence[Column], texts: pa.Array | pa.ChunkedArray) -> Versions:
        """The rows that have one of these texts in these columns."""
        keys = texts = pc.unique(texts).drop_null()
        if len(texts) and list(columns) != self._key:
            keys = self._index(tuple(columns)).keys(texts)
        return Versions(
            *(r.filter(pc.is_in(whole_keys(r, columns), texts)) for r in self._around(keys))
        )

    def with_keys(self, keys: pa.Array) -> Versions:
        return Versions(*(rows.filter(pc.is_in(rows[KEY], keys)) for rows in self._around(keys)))

    def _around(self, keys: pa.Array) -> Versions:
        """At least the rows with these keys, and those that have been changed since."""
        pieces = rows_through(self._store, self._through, self._columns, keys) if len(keys) else ()
        new = all_rows(pieces, self._columns)
        untouched = new.filter(pc.invert(pc.is_in(new[KEY], self._keys)))
        return Versions(all_rows([untouched, self._befores], self._columns), new)

    def _altering(self, columns: Sequence[Column]) -> pa.Table:
        before, after = (self._entries[name] for name in IMAGES)
        is_altered = to_mask(pc.or_(before.is_null(), after.is_null()))
        for column in columns:
            pair = (pc.struct_field(side, [column.name]) for side in (before, after))
            is_altered |= values_differ(*pair, column.type)  # type: ignore[call-arg]
        return self._entries.filter(is_altered)

    def _images(self, entries: pa.Table, name: str) -> pa.Table:
        entries = entries.filter(entries[name].is_valid())
        arrays = {c.name: pc.struct_field(entries[name], [c.name]) for c in self._columns}
        return pa.table(arrays | {KEY: entries["key"], TIME: entries["source_time_ms"]})

    def _index(self, columns: tuple[Column, ...]) -> KeyIndex:
        known = self._indexes.by_columns
        if columns not in known:
            known[columns] = KeyIndex(columns, rows_through(self._store, self._through, columns))
        return known[columns]

    def _keep_indexes(self, after: int) -> None:
        indexes = self._indexes
        if indexes.through < after:  # Another process has taken the changes in between.
            indexes.by_columns.clear()
        for columns in list(indexes.by_columns):
            if set(columns) <= set(self._columns):
                indexes.by_columns[columns].add(self._images(self._altering(columns), "after"))
            else:
                del indexes.by_columns[columns]
        indexes.through = self._through
