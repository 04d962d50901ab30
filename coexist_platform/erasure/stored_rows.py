"""Finds a few rows in a table's files, column by column.

The columns that decide are decoded for every row, and the others only where a row is wanted.
So no row is passed over on the word of an index or of statistics.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import Numbers, chosen_rows, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.erasure.journal_matches import (
    image_names,
    image_rows,
    in_images,
    present_columns,
)
from coexist_platform.erasure.search_cache import for_file, is_absent
from coexist_platform.io.locations import Location
from coexist_platform.io.parquet_rows import read_rows
from coexist_platform.io.threads import side_by_side
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.table.history import HistoryFile, versions_in
from coexist_platform.table.hudi.columns import BOOKKEEPING, DELETED
from coexist_platform.table.hudi.row_versions import versions
from coexist_platform.table.journal.files import IMAGES, WRITTEN, JournalFile
from coexist_platform.table.stored import StoredTable

_FACTS = ["sequence", "op", "key", "source", "source_time_ms", "erased", WRITTEN]


class Choice(NamedTuple):
    deciding: Sequence[Column]
    choose: Callable[[pa.Table], Numbers]
    """Is given the deciding columns."""
    wanted: Sequence[Column]


class Found(NamedTuple):
    rows: pa.Table
    """With their stored key. Those of the history have their op and time too."""
    entries: pa.Table | None = None
    """For the journal: the entry that each row is an image of."""
    image: str = ""


RowFile = Location | JournalFile | HistoryFile


def row_files(store: StoredTable) -> list[RowFile]:
    """Every version of every file group, the journal and the history."""
    view = store.files()
    slices = (*view.current.values(), *view.superseded)
    data = (file.path for one in slices for file in one.files)
    return [*store.journal.all_files(), *store.history.all_files(), *data]


def path_of(file: RowFile) -> Location:
    return file.path if isinstance(file, JournalFile | HistoryFile) else file


def rows_in(file: RowFile, choice: Choice) -> Iterator[Found]:
    if isinstance(file, HistoryFile):
        return _in_history(file, choice)
    return _in_journal(file, choice) if isinstance(file, JournalFile) else _in_data(file, choice)


def current_rows(
    store: StoredTable, matcher: SubjectMatcher, columns: Sequence[Column]
) -> Iterator[pa.Table]:
    """Pieces of the table, which have every row that matches."""
    checkpoint = matcher.checkpoint.but(columns=tuple(columns))
    if store.table.finds_keys:
        # A file has just gone, or is not one that ingest wrote. The scan copes, or says why not.
        with suppress(OSError, ValueError, pa.ArrowException):
            paths = [store.table.swap.live_path / name for name in store.table.require_intact()]
            found = side_by_side(lambda path: list(matching_rows(matcher, path, ())), paths)
            chunks = [chunk for its in found for one in its for chunk in one.rows[KEY].chunks]
            keys = pa.chunked_array(chunks, pa.string())
            return iter(store.find(keys.combine_chunks(), checkpoint))
    return iter(store.scan(checkpoint))


def past_rows(
    store: StoredTable, matcher: SubjectMatcher, columns: Sequence[Column]
) -> Iterator[Found]:
    """Pieces of all files, which have every version that matches."""
    done: set[RowFile] = set()
    while files := [file for file in row_files(store) if file not in done]:
        for file in files:
            done.add(file)
            with suppress(FileNotFoundError):  # Maintenance has put its rows in a new file.
                yield from matching_rows(matcher, file, columns)


def matching_rows(
    matcher: SubjectMatcher, file: RowFile, wanted: Sequence[Column]
) -> Iterator[Found]:
    if not is_absent(matcher, path_of(file)):
        matcher = for_file(matcher, path_of(file))
        yield from rows_in(file, Choice(matcher.telling_columns, matcher.suspects, wanted))


def _in_data(path: Location, choice: Choice) -> Iterator[Found]:
    def choose(rows: pa.Table) -> Numbers:
        numbers = choice.choose(rows)
        return numbers[~to_mask(rows[DELETED].take(numbers))]

    deciding = stored_schema(choice.deciding).append(BOOKKEEPING.field(DELETED))
    if len(numbers := chosen_rows(versions(path, deciding), choose)):
        wanted = stored_schema(choice.wanted).append(BOOKKEEPING.field(KEY))
        yield from map(Found, filter(len, versions(path, wanted, numbers)))


def _in_history(file: HistoryFile, choice: Choice) -> Iterator[Found]:
    parquet, _ = file.open()
    numbers = chosen_rows(versions_in(parquet, choice.deciding), choice.choose)
    return map(Found, filter(len, versions_in(parquet, choice.wanted, numbers)))


def _in_journal(file: JournalFile, choice: Choice) -> Iterator[Found]:
    parquet, stored = file.open()
    deciding, wanted = (present_columns(stored, its) for its in (choice.deciding, choice.wanted))

    def choose(entries: pa.Table) -> Numbers:
        return np.flatnonzero(in_images(entries, deciding, choice.deciding, choice.choose))

    with file.decoding():
        numbers = chosen_rows(read_rows(parquet, image_names(deciding)), choose)
        for entries in read_rows(parquet, [*_FACTS, *image_names(wanted)], numbers):
            for image in IMAGES:
                if len(its := entries.filter(pc.is_valid(entries[image]))):
                    rows = image_rows(its, image, wanted, choice.wanted)
                    yield Found(rows.append_column(KEY, its["key"]), its.select(_FACTS), image)
