"""Lists and resolves conflicts: writes by a source to data that it does not own."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import plain_values, stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.names import KEY
from coexist_platform.core.point import from_ms
from coexist_platform.core.signature import Signature
from coexist_platform.core.values import to_json
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.privacy.matching import SubjectMatcher, blanked, is_concerned
from coexist_platform.project.ownership import Resolution
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import (
    EXISTENCE,
    NUMBER,
    Conflict,
    conflicts_in,
    having,
)
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.writes import edited

_TRIES = 5


@dataclass(frozen=True)
class ConflictView:
    table: str
    number: int
    source: str
    kind: Literal["update", "delete", "unmatched"]
    """An unmatched row is one that the register lacks, from a source that may not add it."""
    key: dict[str, Any]
    theirs: dict[str, Any] | None
    register: dict[str, Any] | None
    """The same columns, as the register had them when the write came."""
    record: str
    at: datetime
    may_be_echo: bool
    """True while the conflict is younger than the table's `echo_wait`."""


def open_conflicts(store: StoredTable) -> tuple[Checkpoint, pa.Table]:
    for _ in range(_TRIES):
        try:
            return (checkpoint := store.checkpoint()), store.conflicts.read(checkpoint)
        except FileNotFoundError:
            continue  # A commit has just replaced it.
    cause = "The file with the table's conflicts is missing."
    raise CoexistError(str(store.journal.folder), cause, "Restore it from a backup.")


def has_waited(spec: TableSpec, conflict: Conflict) -> bool:
    return time.time() - conflict.at_ms / 1000 >= spec.echo_wait.total_seconds()


def shown_conflicts(store: StoredTable) -> list[ConflictView]:
    checkpoint, stored = open_conflicts(store)
    types = {column.name: column.type for column in checkpoint.columns}
    values = {name: plain_values(stored[name], type_) for name, type_ in types.items()}

    def row(number: int, names: Collection[str]) -> dict[str, Any]:
        return {name: to_json(values[name][number], types[name]) for name in names if name}

    def shown(conflict: Conflict) -> ConflictView:
        is_delete = conflict.op == "delete"
        return ConflictView(
            *(store.name, conflict.number, conflict.source),
            "delete" if is_delete else "unmatched" if conflict.lacks_row else "update",
            row(conflict.theirs, [column.name for column in checkpoint.key_columns]),
            None if is_delete else row(conflict.theirs, conflict.columns),
            None
            if conflict.lacks_row
            else row(conflict.ours, types if is_delete else conflict.columns),
            *(conflict.address, from_ms(conflict.at_ms), not has_waited(store.spec, conflict)),
        )

    return sorted(map(shown, conflicts_in(stored)), key=lambda conflict: conflict.number)


def open_numbers(store: StoredTable, numbers: Collection[int] | None) -> set[int]:
    """Those, which have to be open, or else all that are."""
    known = set(open_conflicts(store)[1][NUMBER].to_pylist())
    for number in sorted(set(numbers or ()) - known):
        cause = "It is not open. It may have settled by itself."
        raise UsageError(
            f"Conflict {number} of {store.name}", cause, "`coexist conflicts` lists them."
        )
    return known if numbers is None else set(numbers)


def resolve(
    store: StoredTable,
    numbers: Collection[int],
    kept: Literal["register", "theirs"],
    signature: Signature,
) -> None:
    """Resolve those of these conflicts that are open. No source is written to."""
    with store.locked() as writer:
        checkpoint, stored = open_conflicts(store)
        known = set(stored[NUMBER].to_pylist())
        if not (chosen := sorted(known & set(numbers))):
            return
        is_chosen = having(stored, NUMBER, chosen)
        taken = stored.filter(is_chosen) if kept == "theirs" else stored[:0]
        write = edited(checkpoint, *_taking(store, checkpoint, _unerased(store, taken)), None)
        resolution = Resolution(
            signed=signature, table=store.name, conflicts=tuple(chosen), kept=kept
        )
        store.ledger.decisions.record(resolution)
        store.commit(writer, replace(write, conflicts=stored.filter(pc.invert(is_chosen))))


def _unerased(store: StoredTable, taken: pa.Table) -> pa.Table:
    """Apply the suppression list, since a recorded erasure may not have reached this table yet."""
    if not is_concerned(store.spec, checkpoint := store.checkpoint()):
        return taken
    listed = store.ledger.suppressions.whole()
    found = SubjectMatcher(store.project, store.spec, checkpoint, listed).on(taken)
    doomed = [taken[NUMBER][match.row].as_py() for match in found if match.dooms]
    return blanked(taken, found).filter(pc.invert(having(taken, NUMBER, doomed)))


def _taking(
    store: StoredTable, checkpoint: Checkpoint, taken: pa.Table
) -> tuple[pa.Table, dict[str, tuple[int | None, int | None]]]:
    """Build the edits that apply only the conflicting columns to each current row."""
    schema, keys = stored_schema(checkpoint.columns), taken[KEY].combine_chunks()
    pieces = store.find(keys, checkpoint)
    now = {
        key: len(taken) + n for n, key in enumerate(k for p in pieces for k in p[KEY].to_pylist())
    }
    rows = pa.concat_tables(part.select(schema.names).cast(schema) for part in (taken, *pieces))
    cells, then = Cells(rows, checkpoint.columns), dict[str, int | None](now)
    for conflict in sorted(conflicts_in(taken), key=lambda conflict: conflict.number):
        row, names = then.get(conflict.key), [n for n in conflict.columns if n != EXISTENCE]
        if conflict.op == "delete":
            then[conflict.key] = None
        else:
            then[conflict.key] = (
                conflict.theirs if row is None else cells.overlaid(row, conflict.theirs, names)
            )
    return cells.table(), {
        key: (now.get(key), row) for key, row in then.items() if now.get(key) != row
    }
