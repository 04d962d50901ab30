"""Finds erased people in a table's journal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.names import KEY
from coexist_platform.ledger.suppressions import SuppressedKey
from coexist_platform.privacy.matching import Match, SubjectMatcher
from coexist_platform.table.journal.files import IMAGES, JournalFile


@dataclass(frozen=True)
class JournalMatches:
    entries: pa.Table
    rows: dict[str, pa.Table]
    """For each image, the columns needed for matching."""
    on: dict[str, list[Match]]
    bare_keys: dict[int, list[SuppressedKey]]
    """Matched keys of `unchanged` entries, which have no image, by row number."""
    notices: list[int]
    """Row numbers of the key-only deletes that tell consumers of any erasure."""

    @property
    def is_exposed(self) -> bool:
        return any(match.is_exposed for matcher in self.on.values() for match in matcher)


def judge_file(matcher: SubjectMatcher, file: JournalFile) -> Iterator[JournalMatches]:
    """Matches a journal file in batches, reading only the columns needed."""
    parquet, columns = file.open()
    needed = {column.name for column in matcher.needed_columns}
    wanted = [column for column in columns if column.name in needed] or columns[:1]
    names = ["sequence", "op", "key", "source", "source_key", "erased"]
    names += [f"{image}.{column.name}" for image in IMAGES for column in wanted]
    for batch in parquet.iter_batches(2**17, columns=names):
        yield judge_entries(matcher, pa.table(batch), wanted)


def judge_entries(
    matcher: SubjectMatcher, entries: pa.Table, columns: Sequence[Column]
) -> JournalMatches:
    is_notice = pc.and_(pc.equal(entries["op"], "delete"), pc.fill_null(entries["erased"], False))
    notices = set(_numbers(is_notice))
    rows = {name: _rows(matcher, entries, name, columns) for name in IMAGES}
    # A snapshot's entries have no before images at all.
    found = {n: matcher.on(rows[n]) if entries[n].null_count < len(entries) else [] for n in IMAGES}
    on = {name: [match for match in found[name] if match.row not in notices] for name in IMAGES}
    return JournalMatches(entries, rows, on, _bare_keys(matcher, entries), sorted(notices))


def _bare_keys(matcher: SubjectMatcher, entries: pa.Table) -> dict[int, list[SuppressedKey]]:
    found: dict[int, list[SuppressedKey]] = {}
    for source in matcher.checkpoint.streams:
        is_bare = pc.and_(pc.equal(entries["op"], "unchanged"), pc.equal(entries["source"], source))
        bare, listed = _numbers(is_bare), defaultdict(list)
        names = pc.coalesce(entries["source_key"], entries["key"]).take(pa.array(bare, pa.int64()))
        for key in set(matcher.on_source_keys(source, names)):
            listed[key.text].append(key)
        texts = zip(bare, names.to_pylist(), strict=True) if listed else ()
        found |= {number: listed[text] for number, text in texts if text in listed}
    return found


def _rows(
    matcher: SubjectMatcher, entries: pa.Table, image: str, columns: Sequence[Column]
) -> pa.Table:
    wanted = matcher.needed_columns
    rows = pa.Table.from_struct_array(entries[image]) if columns else entries.select([])
    keys = pc.if_else(entries[image].is_valid(), entries["key"], pa.scalar(None, pa.string()))
    old = [column for column in columns if column.name in {c.name for c in wanted}]
    rows = pa.table({KEY: keys, **{column.name: rows[column.name] for column in old}})
    return conform(rows, old, wanted)


def _numbers(mask: pa.ChunkedArray) -> list[int]:
    numbers: list[int] = pc.indices_nonzero(mask).to_pylist()
    return numbers
