"""Resolves conflicts. Values that the register keeps are first written over a target's."""

from collections.abc import Collection, Iterator
from typing import Literal

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.signature import Signature
from coexist_platform.migration import conflicts
from coexist_platform.migration.write_back.courier import Courier
from coexist_platform.migration.write_back.owed import (
    Owed,
    OwedReader,
    Row,
    plain_rows,
    rows_by_key,
)
from coexist_platform.migration.write_back.position import delivering, place_of, require_running
from coexist_platform.migration.write_back.running import targets
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import Conflict, conflicts_in

_CHANGED_AGAIN = "The target has changed again, which is another conflict."


def resolve(
    ctx: Context,
    spec: TableSpec,
    numbers: Collection[int] | None,
    kept: Literal["register", "theirs"],
    signature: Signature,
) -> int:
    """All that are open now, if `numbers` is None. Returns how many."""
    chosen = conflicts.open_numbers(ctx.store(spec), numbers)
    for target in targets(ctx, [spec]) if kept == "register" else ():
        _restore(ctx, target, chosen)
    conflicts.resolve(ctx.store(spec), chosen, kept, signature)
    return len(chosen)


def _restore(ctx: Context, spec: TableSpec, numbers: Collection[int]) -> None:
    checkpoint, stored = conflicts.open_conflicts(ctx.store(spec))
    theirs = [c for c in conflicts_in(stored) if c.source == spec.source_name]
    if not (chosen := [conflict for conflict in theirs if conflict.number in numbers]):
        return
    require_running(ctx, spec)
    with delivering(ctx, spec):
        reader = (courier := Courier(ctx, spec)).reader()
        owed = list(_undoing(reader, chosen, plain_rows(stored, checkpoint.columns)))
        courier.send(parcel := courier.pack(reader.unerased(owed)))
    if record := parcel.record("resolution", checkpoint.sequence, checkpoint.sequence):
        ctx.ledger.write_backs.record(spec, record)
    causes = [cause for _, cause, _ in parcel.failures] + [_CHANGED_AGAIN] * parcel.counts[
        "conflicts"
    ]
    for cause in causes:
        cause = f"The register's value cannot be written. {cause}"
        raise CoexistError(place_of(spec), cause, "Mend that, or keep theirs.")


def _undoing(reader: OwedReader, chosen: Collection[Conflict], rows: list[Row]) -> Iterator[Owed]:
    """A row that only the target has stays there."""
    checkpoint, keys = reader.checkpoint, pa.array({one.key for one in chosen}, pa.string())
    ours = rows_by_key(reader.store.find(keys, checkpoint), checkpoint.columns)
    deleted = {conflict.key: conflict for conflict in chosen if conflict.op == "delete"}
    for one in (c for c in chosen if c.key in ours and deleted.get(c.key, c) is c):
        row = ours[one.key]
        names = {
            name for name in one.columns if name in reader.names and reader.is_foreign(name, row)
        }
        if one.op == "delete":
            yield Owed([one.number], one.at_ms, one.key, None, row, set(reader.names))
        elif names:
            before = row | {name: rows[one.theirs][name] for name in names}
            yield Owed([one.number], one.at_ms, one.key, before, row, names)
