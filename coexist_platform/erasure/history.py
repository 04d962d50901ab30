"""Removes a person from a table's history.

A version of theirs becomes a delete if the row has other people's versions too, since those would
otherwise seem to have lasted longer.
"""

from collections.abc import Collection, Iterable

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import conform, only_key
from coexist_platform.core.masks import among, to_mask
from coexist_platform.core.names import KEY
from coexist_platform.erasure.stored_rows import matching_rows
from coexist_platform.io.leases import Lease
from coexist_platform.privacy.matching import SubjectMatcher, blanked
from coexist_platform.table.history import FACTS, IS_DELETE, OP, HistoryFile
from coexist_platform.table.stored import StoredTable


def redact_history(store: StoredTable, matcher: SubjectMatcher, lease: Lease) -> None:
    keys: dict[HistoryFile, set[str]] = {}
    for file in store.history.all_files():
        for rows, *_ in matching_rows(matcher, file.path, matcher.needed_columns):
            exposed = (match.row for match in matcher.on(rows) if match.is_exposed)
            keys.setdefault(file, set()).update(rows[KEY][row].as_py() for row in exposed)
    staying = staying_keys(store, matcher, set().union(*keys.values()))
    for file in (file for file, its in keys.items() if its):
        parquet, stored = file.open()
        rows = conform(parquet.read(), stored, columns := matcher.checkpoint.columns)
        redacted = _redacted(rows, matcher, staying)
        if not redacted.equals(rows):
            store.history.save(file.path, redacted, columns, lease)


def staying_keys(store: StoredTable, matcher: SubjectMatcher, keys: Collection[str]) -> set[str]:
    """Those that have a version which an erasure leaves."""
    asked, staying = pa.array(list(keys), pa.string()), set()
    for file in store.history.all_files() if keys else ():
        for rows in (rows.filter(~IS_DELETE) for rows in file.read(matcher.needed_columns, asked)):
            is_doomed = among(len(rows), _doomed(matcher, rows))
            staying.update(rows[KEY].filter(~is_doomed).to_pylist())
    return staying


def _doomed(matcher: SubjectMatcher, rows: pa.Table) -> Iterable[int]:
    return (match.row for match in matcher.on(rows) if match.dooms)


def _redacted(rows: pa.Table, matcher: SubjectMatcher, staying: Collection[str]) -> pa.Table:
    found = matcher.on(rows)
    is_doomed = among(len(rows), (match.row for match in found if match.dooms))
    kept = [*FACTS.names, *(column.name for column in matcher.checkpoint.key_columns)]
    rows = only_key(blanked(rows, found), kept, is_doomed)
    rows = rows.set_column(
        rows.column_names.index(OP), OP, pc.if_else(is_doomed, "delete", rows[OP])
    )
    stays = to_mask(pc.is_in(rows[KEY], pa.array(list(staying), pa.string())))
    return rows.filter(~is_doomed | stays)
