"""What a person asks of write-back: a dry run, a catch-up or a discard."""

import time
from collections import Counter
from collections.abc import Collection
from itertools import chain

from coexist_platform.context import Context
from coexist_platform.ledger.write_backs import Delivery, Sending
from coexist_platform.migration.write_back.delivery import BATCH, Deliverer
from coexist_platform.migration.write_back.drift import Drift, drifted, require_comparable
from coexist_platform.migration.write_back.position import (
    cursor_of,
    delivering,
    held_back,
    moved_to,
    require_in_journal,
    require_running,
    why_lost,
)
from coexist_platform.migration.write_back.renumbering import finish_renumbering
from coexist_platform.project.table_spec import TableSpec


def plan(ctx: Context, spec: TableSpec) -> tuple[Counter[str], list[str]]:
    """What is waiting, and the target's columns that it would write."""
    deliverer, counts, columns = Deliverer(ctx, spec), Counter[str](), set[str]()
    require_in_journal(ctx, spec, cursor := cursor_of(ctx, spec))
    end = ctx.store(spec).checkpoint().sequence
    for after in range(cursor.sequence, end, BATCH):
        sending = Sending(through=min(end, after + BATCH))
        parcel, _ = deliverer.packed(cursor.but(sequence=after), sending, ())
        counts += parcel.planned
        columns.update(parcel.columns)
    return counts, sorted(columns)


def catch_up(ctx: Context, spec: TableSpec) -> tuple[Counter[str], Drift, Counter[str]]:
    """Makes the target equal to the register. Also gives the causes of the rows that failed."""
    require_running(ctx, spec)
    require_comparable(ctx, spec)
    deliverer, counts, drift, causes = Deliverer(ctx, spec), Counter[str](), Drift(), Counter[str]()
    with delivering(ctx, spec) as lock:
        finish_renumbering(ctx, spec)
        ledger, end = ctx.ledger.write_backs, ctx.store(spec).checkpoint().sequence
        if why_lost(ctx, spec, cursor := cursor_of(ctx, spec)):
            cursor = moved_to(ctx, spec, cursor, end)
        # A change that came later, from a value that has been written over, would be a conflict.
        while cursor.sending or cursor.sequence < end:
            counts.update(deliverer.step(lock, end))
            cursor = cursor_of(ctx, spec)
        # All is read before anything is written, or a row that is written might be read again.
        # One courier takes it all, since an echo may add a column that these rows lack.
        courier = deliverer.courier()
        owed = list(chain.from_iterable(drifted(ctx, spec, courier.checkpoint, end, drift)))
        written = {one.key for one in owed}
        for start in range(0, len(owed), deliverer.batch_size):
            require_running(ctx, spec)
            batch = owed[start : start + deliverer.batch_size]
            deliverer.send(lock, parcel := courier.pack(courier.reader().unerased(batch)))
            if record := parcel.record("catch-up", end, end):
                ledger.record(spec, record)
            counts += parcel.counts
            causes.update(cause for _, cause, _ in parcel.failures)
            written -= {one.key for one, _, _ in parcel.failures}
        held = {one.sequence for one in held_back(ctx, spec)}
        earlier = deliverer.courier().reader().again(held)
        left = {one.sequences[0] for one in earlier if one.key not in written}
        ledger.save(spec, cursor, closed=held - left)
    ctx.ledger.conditions.record_success(spec.write_back_name)
    return counts, drift, causes


def discard(ctx: Context, spec: TableSpec, sequences: Collection[int]) -> None:
    """The target keeps what it has, until a catch-up."""
    with delivering(ctx, spec):
        record = Delivery(
            time.time(), "discard", min(sequences), max(sequences), failed=len(sequences)
        )
        ctx.ledger.write_backs.save(spec, cursor_of(ctx, spec), record, sequences)
