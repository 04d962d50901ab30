"""Removes a person from a table's history.

A version of theirs becomes a delete if the row has other people's versions too, since those would
otherwise seem to have lasted longer.
"""

from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform, only_key
from coexist_platform.core.masks import Mask, among
from coexist_platform.core.names import KEY
from coexist_platform.erasure.stored_rows import matching_rows
from coexist_platform.io.leases import Lease
from coexist_platform.privacy.matching import Match, SubjectMatcher, blanked
from coexist_platform.table.history import ERA, FACTS, OP, HistoryFile, is_delete
from coexist_platform.table.stored import StoredTable

Row = tuple[int, str]
"""An era, and a stored key in it."""


def redact_history(store: StoredTable, matcher: SubjectMatcher, lease: Lease) -> None:
    history, extent = store.history, store.history.extent()
    exposed, doomed = set[HistoryFile](), set[Row]()
    for file in (files := history.all_files()):
        for rows, *_ in matching_rows(matcher, file, matcher.needed_columns):
            found, its = matcher.on(rows), rows_of(rows)
            exposed.update(file for match in found if match.is_exposed)
            doomed.update(its[match.row] for match in found if match.dooms)
    leaving = doomed - staying(store, matcher, doomed)
    # Newest first. A delete may be known for theirs only by the version that it ends.
    for file in reversed(files):
        pieces = file.read((), _keys(leaving)) if leaving else ()
        if file in exposed or any(leaving.intersection(rows_of(rows)) for rows in pieces):
            parquet, stored = file.open()
            rows = conform(parquet.read(), stored, columns := matcher.checkpoint.columns)
            if not (redacted := _redacted(rows, matcher, leaving)).equals(rows):
                history.save(file.path, redacted, columns, lease)
    if extent and extent.erased_through < (through := store.checkpoint().erased_through):
        history.set_extent(extent.but(erased_through=through), lease)


def staying(store: StoredTable, matcher: SubjectMatcher, among_these: Collection[Row]) -> set[Row]:
    """Those that have a version which an erasure leaves."""
    found = set[Row]()
    for file in store.history.all_files() if among_these else ():
        for piece in file.read(matcher.needed_columns, _keys(among_these)):
            rows = piece.filter(~is_delete())
            found.update(rows_of(rows.filter(~_is_doomed(rows, matcher.on(rows)))))
    return found


def rows_of(versions: pa.Table) -> list[Row]:
    return list(zip(versions[ERA].to_pylist(), versions[KEY].to_pylist(), strict=True))


def _keys(rows: Iterable[Row]) -> pa.Array:
    return pa.array([key for _, key in rows], pa.string())


def _is_doomed(rows: pa.Table, found: Iterable[Match]) -> Mask:
    return among(len(rows), (match.row for match in found if match.dooms))


def _redacted(rows: pa.Table, matcher: SubjectMatcher, leaving: Collection[Row]) -> pa.Table:
    is_doomed = _is_doomed(rows, found := matcher.on(rows))
    kept = [*FACTS.names, *(column.name for column in matcher.checkpoint.key_columns)]
    rows = only_key(blanked(rows, found), kept, is_doomed)
    ops = pc.if_else(is_doomed, "delete", rows[OP])
    rows = rows.set_column(rows.column_names.index(OP), OP, ops)
    for era in {era for era, _ in leaving}:
        keys = _keys(row for row in leaving if row[0] == era)
        rows = rows.filter(~((pc.field(ERA) == era) & pc.field(KEY).isin(keys)))
    return rows
