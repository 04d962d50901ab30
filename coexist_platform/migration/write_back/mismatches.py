"""Records, as conflicts, the values in a target that write-back had not seen and left alone."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from coexist_platform.core.names import KEY
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.migration.write_back.owed import Row, arrow_rows, erased_matcher, rows_by_key
from coexist_platform.table.journal.conflicts import (
    EXISTENCE,
    FOUND_BY_WRITE_BACK,
    Conflict,
    conflict_rows,
    conflicts_in,
)
from coexist_platform.table.stored import StoredTable, Write


class Mismatch(NamedTuple):
    key: str
    row: Row
    """As the register had it."""
    theirs: Row | None
    """The columns that differ. None if the target lacks the row."""


def record_conflicts(store: StoredTable, mismatches: Sequence[Mismatch]) -> None:
    """`store` is through the target. One that is open already is not recorded again."""
    if not mismatches:
        return
    source = store.spec.source_name
    with store.locked() as writer:
        columns = (checkpoint := store.checkpoint()).columns
        keys = pa.array([one.key for one in mismatches], pa.string())
        now = rows_by_key(store.find(keys, checkpoint), columns)
        ours = [now.get(one.key, one.row) for one in mismatches]
        theirs = [row | (one.theirs or {}) for row, one in zip(ours, mismatches, strict=True)]
        new, stored = arrow_rows([*theirs, *ours], columns), store.conflicts.read(checkpoint)
        rows = pa.concat_tables([new, stored.select(new.column_names).cast(new.schema)])
        cells, conflicts = Cells(rows, columns), list(conflicts_in(stored, len(new)))
        matcher, number = erased_matcher(store, checkpoint), checkpoint.conflicts.numbered
        matches = matcher.on(new[: len(keys)].append_column(KEY, keys)) if matcher else ()
        erased = {match.row for match in matches if match.is_exposed}
        for n, one in enumerate(mismatches):
            lacks_row, mine = one.key not in now, len(keys) + n
            names = [EXISTENCE] * (one.theirs is None or lacks_row)
            given = list(one.theirs or ())
            names += given if lacks_row else cells.differing(n, mine, given)
            for known in (c for c in conflicts if (c.key, c.source) == (one.key, source)):
                others = cells.differing(n, known.theirs, filter(None, known.columns))
                names = [name for name in names if name not in known.columns or name in others]
            if names and n not in erased and not (lacks_row and one.theirs is None):
                conflicts.append(
                    Conflict(
                        *(number := number + 1, one.key, source),
                        op="update" if one.theirs else "delete",
                        columns=names,
                        trailing=[],
                        address=FOUND_BY_WRITE_BACK,
                        at_ms=int(time.time() * 1000),
                        lacks_row=lacks_row,
                        theirs=n,
                        ours=mine,
                    )
                )
        if number > checkpoint.conflicts.numbered:
            numbered = checkpoint.but(conflicts=checkpoint.conflicts.but(numbered=number))
            write = replace(Write.progress_only(numbered), conflicts=conflict_rows(conflicts, rows))
            store.commit(writer, write)
