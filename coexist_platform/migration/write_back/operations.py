"""What a person asks of write-back: a dry run, a catch-up, a discard or a resolution."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError, UsageError
from coexist_platform.core.names import KEY
from coexist_platform.core.signature import Signature
from coexist_platform.ledger.write_backs import Delivery, Sending
from coexist_platform.migration import conflicts
from coexist_platform.migration.write_back.courier import Courier
from coexist_platform.migration.write_back.delivery import BATCH, Deliverer
from coexist_platform.migration.write_back.drift import Drift, drifted, require_comparable
from coexist_platform.migration.write_back.owed import Owed, plain_rows
from coexist_platform.migration.write_back.position import (
    cursor_of,
    delivering,
    held_back,
    moved_to,
    place_of,
    require_in_journal,
    why_lost,
)
from coexist_platform.migration.write_back.running import targets
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import conflicts_in

_TIMEOUT = 60


def plan(ctx: Context, spec: TableSpec) -> tuple[Counter[str], list[str]]:
    """What is waiting, and the target's columns that it would write."""
    deliverer, counts, columns = Deliverer(ctx, spec), Counter[str](), set[str]()
    require_in_journal(ctx, spec, cursor := cursor_of(ctx, spec))
    end = ctx.store(spec).checkpoint().sequence
    for after in range(cursor.sequence, end, BATCH):
        parcel, _ = deliverer.packed(after, Sending(through=min(end, after + BATCH)), ())
        counts.update(
            {
                "inserted": parcel.count("insert"),
                "updated": parcel.count("update"),
                "deleted": parcel.count("delete"),
            }
        )
        columns.update(parcel.columns)
    return counts, sorted(columns)


def catch_up(ctx: Context, spec: TableSpec) -> tuple[Counter[str], Drift, Counter[str]]:
    """Makes the target equal to the register. Also gives the causes of the rows that failed."""
    _require_running(ctx, spec)
    require_comparable(ctx, spec)
    deliverer, counts, drift, causes = Deliverer(ctx, spec), Counter[str](), Drift(), Counter[str]()
    with delivering(ctx, spec, _TIMEOUT) as lock:
        ledger, end = ctx.ledger.write_backs, ctx.store(spec).checkpoint().sequence
        if why_lost(ctx, spec, cursor := cursor_of(ctx, spec)):
            cursor = moved_to(ctx, spec, cursor, end)
        # A change that came later, from a value that has been written over, would be a conflict.
        while cursor.sending or cursor.sequence < end:
            counts.update(deliverer.step(lock, end))
            cursor = cursor_of(ctx, spec)
        # All is read before anything is written, or a row that is written might be read again.
        owed = [one for batch in drifted(ctx, spec, end, drift) for one in batch]
        written = {one.key for one in owed}
        for start in range(0, len(owed), deliverer.batch_size):
            _require_running(ctx, spec)
            courier = deliverer.courier()
            parcel = courier.pack(
                courier.reader().unerased(owed[start : start + deliverer.batch_size])
            )
            deliverer.send(lock, parcel)
            if record := parcel.record("catch-up", end, end):
                ledger.record(spec, record)
            counts += parcel.counts
            causes.update(cause for _, cause, _ in parcel.failures)
            written -= {one.key for one, _, _ in parcel.failures}
        held = {one.sequence for one in held_back(ctx, spec)}
        left = (
            one.sequences[0]
            for one in deliverer.courier().reader().again(held)
            if one.key not in written
        )
        ledger.save(spec, cursor, closed=held.difference(left))
    ctx.ledger.conditions.record_success(spec.write_back_name)
    return counts, drift, causes


def discard(ctx: Context, spec: TableSpec, sequences: Collection[int]) -> None:
    """The target keeps what it has, until a catch-up."""
    with delivering(ctx, spec, _TIMEOUT):
        record = Delivery(
            time.time(), "discard", min(sequences), max(sequences), failed=len(sequences)
        )
        ctx.ledger.write_backs.save(spec, cursor_of(ctx, spec), record, sequences)


def resolve(
    ctx: Context,
    spec: TableSpec,
    numbers: Collection[int] | None,
    kept: Literal["register", "theirs"],
    signature: Signature,
) -> int:
    """Resolves conflicts. Values that the register keeps are first written over a target's."""
    conflicts.require_open(ctx.store(spec), numbers or ())
    for target in targets(ctx, [spec]) if kept == "register" else ():
        with delivering(ctx, target, _TIMEOUT):
            _restore(ctx, target, numbers)
    return conflicts.resolve(ctx.store(spec), numbers, kept, signature)


def _restore(ctx: Context, spec: TableSpec, numbers: Collection[int] | None) -> None:
    checkpoint, stored = conflicts.open_conflicts(store := ctx.store(spec))
    theirs = [c for c in conflicts_in(stored) if c.source == spec.source_name and c.op != "delete"]
    if not (chosen := [c for c in theirs if numbers is None or c.number in numbers]):
        return
    _require_running(ctx, spec)
    courier, rows = Courier(ctx, spec), plain_rows(stored, checkpoint.columns)
    reader, found = (
        courier.reader(),
        store.find(pa.array([c.key for c in chosen], pa.string()), checkpoint),
    )
    ours = {
        k: r
        for p in found
        for k, r in zip(p[KEY].to_pylist(), plain_rows(p, checkpoint.columns), strict=True)
    }
    owed: Sequence[Owed] = [
        Owed([c.number], c.at_ms, c.key, row | {n: rows[c.theirs][n] for n in names}, row, names)
        for c in chosen
        if (row := ours.get(c.key))
        if (names := {n for n in c.columns if n in courier.names and reader.is_foreign(n, row)})
    ]
    courier.send(parcel := courier.pack(reader.unerased(owed)))
    if record := parcel.record("resolution", checkpoint.sequence, checkpoint.sequence):
        ctx.ledger.write_backs.record(spec, record)
    for _, cause, _ in parcel.failures:
        raise CoexistError(
            place_of(spec),
            f"The register's value cannot be written. {cause}",
            "Mend that, or keep theirs.",
        )


def _require_running(ctx: Context, spec: TableSpec) -> None:
    if ctx.ledger.conditions.of(spec.write_back_name).paused:
        raise UsageError(
            place_of(spec), "It is paused.", f"Run `coexist resume {spec.name}` first."
        )
