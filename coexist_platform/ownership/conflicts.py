"""What a person can do with a table's conflicts."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.ingest.assemble import edited
from coexist_platform.ingest.cells import Cells
from coexist_platform.ingest.claims import Claims, blanked
from coexist_platform.ingest.store import Store
from coexist_platform.ingest.workbench import Workbench
from coexist_platform.journal.conflicts import EXISTENCE, NUMBER, Conflict, conflicts_in, having
from coexist_platform.model.arrow import plain_values, stored_schema
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.errors import CoexistError, UsageError
from coexist_platform.model.names import KEY
from coexist_platform.model.ownership import Resolution
from coexist_platform.model.point import from_ms
from coexist_platform.model.signature import Signature
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.model.values import to_json

_TRIES = 5


@dataclass(frozen=True)
class Shown:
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
    """It is younger than the table's `echo_wait`."""


def open_conflicts(store: Store) -> tuple[Checkpoint, pa.Table]:
    for _ in range(_TRIES):
        try:
            return (checkpoint := store.checkpoint()), store.conflicts.read(checkpoint)
        except FileNotFoundError:
            continue  # A commit has just replaced it.
    cause = "The file with the table's conflicts is missing."
    raise CoexistError(str(store.journal.folder), cause, "Restore it from a backup.")


def has_waited(spec: TableSpec, conflict: Conflict) -> bool:
    return time.time() - conflict.at_ms / 1000 >= spec.echo_wait.total_seconds()


def shown_conflicts(bench: Workbench, spec: TableSpec) -> list[Shown]:
    checkpoint, stored = open_conflicts(bench.store(spec))
    types = {column.name: column.type for column in checkpoint.columns}
    values = {name: plain_values(stored[name], type_) for name, type_ in types.items()}

    def row(number: int, names: Collection[str]) -> dict[str, Any]:
        return {name: to_json(values[name][number], types[name]) for name in names if name}

    def shown(conflict: Conflict) -> Shown:
        is_delete = conflict.op == "delete"
        return Shown(
            *(spec.name, conflict.number, conflict.source),
            "delete" if is_delete else "unmatched" if conflict.lacks_row else "update",
            row(conflict.theirs, [column.name for column in checkpoint.key_columns]),
            None if is_delete else row(conflict.theirs, conflict.columns),
            None
            if conflict.lacks_row
            else row(conflict.ours, types if is_delete else conflict.columns),
            *(conflict.address, from_ms(conflict.at_ms), not has_waited(spec, conflict)),
        )

    return sorted(map(shown, conflicts_in(stored)), key=lambda conflict: conflict.number)


def resolve(
    bench: Workbench,
    spec: TableSpec,
    numbers: Collection[int] | None,
    kept: Literal["register", "theirs"],
    signature: Signature,
) -> int:
    """These conflicts, or else all. Returns how many. Neither database is written to."""
    store = bench.store(spec)
    with store.locked() as writer:
        checkpoint, stored = open_conflicts(store)
        known = set(stored[NUMBER].to_pylist())
        for number in sorted(set(numbers or ()) - known):
            cause = "It is not open. It may have settled by itself."
            raise UsageError(
                f"Conflict {number} of {spec.name}", cause, "`coexist conflicts` lists them."
            )
        if not (chosen := sorted(known if numbers is None else set(numbers))):
            return 0
        is_chosen = having(stored, NUMBER, chosen)
        taken = stored.filter(is_chosen) if kept == "theirs" else stored[:0]
        write = edited(checkpoint, *_taking(store, checkpoint, _unerased(bench, spec, taken)), None)
        resolution = Resolution(
            signed=signature, table=spec.name, conflicts=tuple(chosen), kept=kept
        )
        bench.ledger.decisions.record(resolution)
        store.commit(writer, replace(write, conflicts=stored.filter(pc.invert(is_chosen))))
    return len(chosen)


def _unerased(bench: Workbench, spec: TableSpec, taken: pa.Table) -> pa.Table:
    """An erasure may have been recorded, and not yet have come to this table."""
    if not spec.personal_data:
        return taken
    listed, checkpoint = bench.ledger.suppressions.whole(), bench.store(spec).checkpoint()
    found = Claims(bench.project, spec, checkpoint, listed).on(taken)
    doomed = [taken[NUMBER][claim.row].as_py() for claim in found if claim.dooms]
    return blanked(taken, found).filter(pc.invert(having(taken, NUMBER, doomed)))


def _taking(
    store: Store, checkpoint: Checkpoint, taken: pa.Table
) -> tuple[pa.Table, dict[str, tuple[int | None, int | None]]]:
    """Only the columns in conflict are taken, onto the row as it is now."""
    schema, keys = stored_schema(checkpoint.columns), taken[KEY].combine_chunks()
    pieces = [
        rows.filter(pc.is_in(rows[KEY], keys))
        for rows in (store.scan(checkpoint) if len(keys) else ())
    ]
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
