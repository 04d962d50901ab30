"""What a stretch of the journal owes a target, in the register's own terms."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import plain_type, plain_values, stored_schema, stored_type
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.names import KEY
from coexist_platform.core.values import to_text
from coexist_platform.ingest.multisource.owners import Owners
from coexist_platform.migration.write_back.change import is_same
from coexist_platform.privacy.matching import SubjectMatcher, is_concerned
from coexist_platform.table.journal.conflicts import EXISTENCE
from coexist_platform.table.journal.files import IMAGES, WRITTEN, is_change
from coexist_platform.table.stored import StoredTable

RENUMBERED = "write-back"
"""The journal's `topic` for the entries that give a row the number which a target gave it."""
Row = dict[str, Any]
"""Plain values, by the register's names."""
_FIELDS = ("sequence", "op", "key", "source", "topic", "position", "snapshot", "erased")


@dataclass(repr=False, slots=True)
class Owed:
    """One entry, or the net effect of several on one row."""

    sequences: list[int]
    written_ms: int
    key: str
    before: Row | None
    after: Row | None
    columns: set[str]
    """The columns to write, or for a delete those to compare."""
    also_seen: dict[str, list[Any]] = field(default_factory=dict)
    origin: object = None
    """Equal for the delete and the insert that one change of key makes."""
    is_rekeyed: bool = False

    @property
    def row(self) -> Row:
        return self.after or self.before or {}

    def followed_by(self, later: "Owed") -> "Owed":
        before = self.before
        if before and self.after and later.before:
            before = later.before | {name: before[name] for name in self.columns}
        sequences, columns = self.sequences + later.sequences, self.columns | later.columns
        seen = later.also_seen | self.also_seen
        facts = (sequences, later.written_ms, later.key, before, later.after, columns, seen)
        return Owed(*facts, is_rekeyed=self.is_rekeyed or later.is_rekeyed)


def is_owed_to(source: str, loaded_through: int | None = 0) -> pc.Expression:
    """The first load's rows are no change, and an erasure is not the owner's."""
    is_others = pc.coalesce(pc.field("source") != source, True)
    is_load = pc.coalesce(pc.field("snapshot"), False) & (pc.field("op") == "insert")
    if loaded_through is not None:
        is_load &= pc.field("sequence") <= loaded_through
    return is_change() & is_others & ~is_load & ~pc.coalesce(pc.field("erased"), False)


def plain_rows(rows: pa.Table, columns: Sequence[Column]) -> list[Row]:
    names = [column.name for column in columns]
    values = (plain_values(rows[column.name], column.type) for column in columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]


def rows_by_key(pieces: Iterable[pa.Table], columns: Sequence[Column]) -> dict[str, Row]:
    keyed = (zip(rows[KEY].to_pylist(), plain_rows(rows, columns), strict=True) for rows in pieces)
    return dict(chain.from_iterable(keyed))


def erased_matcher(store: StoredTable, checkpoint: Checkpoint) -> SubjectMatcher | None:
    """None if no erasure so far can concern the table."""
    if not (store.ledger.erasures.last_id() and is_concerned(store.spec, checkpoint)):
        return None
    return SubjectMatcher(store.project, store.spec, checkpoint, store.ledger.suppressions.whole())


def arrow_rows(rows: Sequence[Row], columns: Sequence[Column]) -> pa.Table:
    arrays = (
        pa.array([row.get(c.name) for row in rows], plain_type(c.type)).cast(stored_type(c.type))
        for c in columns
    )
    return pa.Table.from_arrays(list(arrays), schema=stored_schema(columns))


@dataclass(frozen=True)
class OwedReader:
    store: StoredTable
    """Through the target."""
    checkpoint: Checkpoint
    owners: Owners
    names: Collection[str]
    """The register columns that the target has."""
    matcher: SubjectMatcher | None

    def between(self, after: int, through: int, loaded_through: int | None) -> list[Owed]:
        return self._read(after, through, is_owed_to(self.store.spec.source_name, loaded_through))

    def _read(self, after: int, through: int, where: pc.Expression) -> list[Owed]:
        pieces = self.store.journal.between(
            after,
            through,
            [*_FIELDS, WRITTEN, *IMAGES],
            where,
            self.checkpoint.columns,
        )
        found = [owed for entries in pieces for owed in self._of(entries)]
        for old, new in pairwise(found):
            if not (old.after or new.before) and old.origin and old.origin == new.origin:
                old.is_rekeyed = new.is_rekeyed = True
        return found

    def again(self, sequences: Collection[int]) -> list[Owed]:
        """Those that the journal still has, and that have not been erased."""
        horizon = self.store.journal.horizon().sequence
        kept = [
            sequence for sequence in sequences if horizon < sequence <= self.checkpoint.sequence
        ]
        if not kept:
            return []
        where = is_owed_to(self.store.spec.source_name) & pc.field("sequence").isin(kept)
        return self._read(min(kept) - 1, max(kept), where)

    def unerased(self, entries: Sequence[Owed]) -> list[Owed]:
        """For those that did not come from the journal just now."""
        if not (self.matcher and entries):
            return list(entries)
        rows = arrow_rows([one.row for one in entries], self.checkpoint.columns)
        keys = pa.array([one.key for one in entries], pa.string())
        touched = {match.row for match in self.matcher.on(rows.append_column(KEY, keys))}
        return [one for number, one in enumerate(entries) if number not in touched]

    def is_foreign(self, name: str, row: Row) -> bool:
        """Whether another source than the target owns that value now."""
        return self.owners.of(name, self._texts(row)) != self.store.spec.source_name

    def _texts(self, row: Row) -> Callable[[str], str | None]:
        def text(name: str) -> str | None:
            column, value = self.checkpoint.column(name), row.get(name)
            return to_text(value, column.type).rstrip(" ") if column and value is not None else None

        return text

    def _of(self, entries: pa.Table) -> Iterator[Owed]:
        befores, afters = (self._rows(entries[name]) for name in IMAGES)
        erased, names = self._erased(entries), self.names
        facts = ("sequence", WRITTEN, "key", "topic", "source", "position")
        listed = zip(befores, afters, *(entries[name].to_pylist() for name in facts), strict=True)
        for number, (before, after, sequence, ms, key, topic, source, position) in enumerate(
            listed
        ):
            if not (row := after or before) or EXISTENCE in (hidden := erased.get(number, ())):
                continue
            if before and after:
                columns = {n for n in names if before[n] != after[n]}
                columns = {n for n in columns if not is_same(before[n], after[n])}
            else:
                columns = {
                    n for n in names if self.is_foreign(n, row) or (after and row[n] is not None)
                }
            # Without a source, it is a person's resolution, which may be of the target's own value.
            if source is None and topic != RENUMBERED:
                columns = {
                    n for n in columns if not (before and after) or self.is_foreign(n, before)
                }
                if not (before and after) and not self.is_foreign(EXISTENCE, row):
                    continue
            columns.difference_update(hidden)
            if columns or not (before and after):
                # A join gives one position to all that a transaction has changed.
                is_placed = position and source in self.store.spec.topic_sources
                origin = (source, position) if is_placed and not (before and after) else None
                yield Owed([sequence], ms, key, before, after, columns, origin=origin)

    def _rows(self, images: pa.ChunkedArray) -> list[Row | None]:
        rows = iter(
            plain_rows(pa.Table.from_struct_array(images.drop_null()), self.checkpoint.columns)
            if images.null_count < len(images)
            else ()
        )
        return [next(rows) if is_there else None for is_there in images.is_valid().to_pylist()]

    def _erased(self, entries: pa.Table) -> dict[int, set[str]]:
        """For an entry, the columns that an erasure takes, though it may not have come here yet."""
        found: dict[int, set[str]] = {}
        if (matcher := self.matcher) is None:
            return found
        for name in IMAGES:
            keys = pc.if_else(entries[name].is_valid(), entries["key"], None)
            rows = pa.Table.from_struct_array(entries[name]).append_column(KEY, keys)
            for match in matcher.on(rows):
                found.setdefault(match.row, set()).update(match.blank or [EXISTENCE])
        # A row that passes to an erased person is journaled as a delete, and its key is listed.
        listed = {k.text for k in matcher.on_keys(entries["key"]) if matcher.deletes_for(k.erasure)}
        is_passed = pc.and_(
            entries["after"].is_null(), pc.is_in(entries["key"], pa.array(listed, pa.string()))
        )
        return found | {number: {EXISTENCE} for number in pc.indices_nonzero(is_passed).to_pylist()}


def netted(
    entries: Iterable[Owed], identity: Callable[[Owed], object], is_whole: Callable[[object], bool]
) -> list[Owed]:
    """The entries of a row that `is_whole` become one. So does a delete that an insert follows."""
    merged: list[Owed | None] = []
    places: dict[object, int] = {}
    for one in entries:
        place = places.get(row := identity(one))
        if place is not None and (earlier := merged[place]):
            is_move = (
                not (earlier.after or one.before) and one.sequences[0] == earlier.sequences[-1] + 1
            )
            if is_move or is_whole(row):
                # An insert keeps its place, since later rows may refer to it.
                if earlier.before is None:
                    merged[place] = earlier.followed_by(one)
                    continue
                one, merged[place] = earlier.followed_by(one), None
        places[row] = len(merged)
        merged.append(one)
    return [one for one in merged if one and (one.before or one.after)]
