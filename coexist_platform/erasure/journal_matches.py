"""Finds erased people in a table's journal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import Mask, Numbers, chosen_rows, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.io.parquet_rows import read_rows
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


def judge_file(
    matcher: SubjectMatcher, file: JournalFile, *, thorough: bool = False
) -> Iterator[JournalMatches]:
    """Unless `thorough`, it decodes the other needed columns only where the telling ones match."""
    parquet, columns = file.open()
    telling = present_columns(columns, matcher.telling_columns)

    def suspects(entries: pa.Table) -> Numbers:
        is_bare = to_mask(pc.and_(*(entries[image].is_null() for image in IMAGES)))
        is_theirs = in_images(entries, telling, matcher.telling_columns, matcher.suspects)
        return np.flatnonzero(is_theirs | is_bare | to_mask(entries["erased"]))

    first_look = read_rows(parquet, ["erased", *image_names(telling)])
    numbers = None if thorough else chosen_rows(first_look, suspects)
    needed = present_columns(columns, matcher.needed_columns)
    names = ["sequence", "op", "key", "source", "source_key", "erased", *image_names(needed)]
    for entries in read_rows(parquet, names, numbers):
        yield judge_entries(matcher, entries, needed)


def present_columns(stored: Sequence[Column], wanted: Sequence[Column]) -> list[Column]:
    """At least one of a file's columns, or an absent image could not be told from an empty one."""
    names = {column.name for column in wanted}
    return [column for column in stored if column.name in names] or list(stored[:1])


def image_names(columns: Sequence[Column]) -> list[str]:
    return [f"{image}.{column.name}" for image in IMAGES for column in columns]


def image_rows(
    entries: pa.Table, image: str, read: Sequence[Column], wanted: Sequence[Column]
) -> pa.Table:
    rows = pa.Table.from_struct_array(entries[image]) if read else entries.select([])
    return conform(rows, read, wanted) if wanted else rows.select([])


def in_images(
    entries: pa.Table,
    read: Sequence[Column],
    wanted: Sequence[Column],
    choose: Callable[[pa.Table], Numbers],
) -> Mask:
    """The entries in which either image is chosen."""
    is_chosen = np.zeros(len(entries), np.bool_)
    for image in (image for image in IMAGES if read and entries[image].null_count < len(entries)):
        its, is_there = entries.select([image]), to_mask(entries[image].is_valid())
        its = its if is_there.all() else its.filter(is_there)
        is_chosen[np.flatnonzero(is_there)[choose(image_rows(its, image, read, wanted))]] = True
    return is_chosen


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
    keys = pc.if_else(entries[image].is_valid(), entries["key"], pa.scalar(None, pa.string()))
    return image_rows(entries, image, columns, matcher.needed_columns).append_column(KEY, keys)


def _numbers(mask: pa.ChunkedArray) -> list[int]:
    numbers: list[int] = pc.indices_nonzero(mask).to_pylist()
    return numbers
