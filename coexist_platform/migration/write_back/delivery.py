"""Delivers one table's changes to one target, a batch at a time."""

import time
from collections import Counter
from collections.abc import Collection

import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.io.locks import Lock
from coexist_platform.ledger.write_backs import Sending, Undelivered, WriteBackCursor
from coexist_platform.migration.write_back.courier import Courier, Parcel
from coexist_platform.migration.write_back.echoes import without_second_echoes
from coexist_platform.migration.write_back.position import (
    cursor_of,
    held_back,
    moved_to,
    place_of,
    require_in_journal,
)
from coexist_platform.project.approvals_file import require_latest
from coexist_platform.project.table_spec import TableSpec

BATCH = 5000
"""Journal entries. The target's rows stay locked until the batch is committed."""
_FEWEST_DELETES, _SHARE_OF_DELETES = 100, 0.01
_HOUR, _SLOW_RETRY = 3600, 60


def is_retry_due(spec: TableSpec, one: Undelivered) -> bool:
    """A change that waits for another row is tried each second at first, and then each minute."""
    is_young = time.time() - one.at < spec.echo_wait.total_seconds()
    return one.may_pass and abs(time.time() - one.tried_at) >= (1 if is_young else _SLOW_RETRY)


class Deliverer:
    """Use it under the lock that `delivering` gives."""

    def __init__(self, ctx: Context, spec: TableSpec) -> None:
        self.ctx, self.spec, self._ledger = ctx, spec, ctx.ledger.write_backs
        self._courier: Courier | None = None
        self._rate = ctx.project.source(spec.source_name).write_back.max_changes_per_second
        self._free_at, self.batch_size = 0.0, min(BATCH, self._rate)

    def step(self, lock: Lock, end: int, retried: Collection[int] = ()) -> Counter[str] | None:
        """One batch, up to that sequence at most. None if there is nothing to do."""
        ctx, spec = self.ctx, self.spec
        cursor, held = cursor_of(ctx, spec), {one.sequence: one for one in held_back(ctx, spec)}
        due = {*retried, *(n for n, one in held.items() if is_retry_due(spec, one))}
        retried = tuple(sorted(due & held.keys()))
        require_in_journal(ctx, spec, cursor)
        cursor = self._with_acceptance(cursor)
        if not (cursor.sending or retried or cursor.sequence < end):
            if cursor != self._ledger.cursor(spec):
                self._ledger.save(spec, cursor)
            return None
        require_latest(ctx.project, spec.name)
        courier = self.courier()
        sending = cursor.sending or Sending(
            through=self._batch_end(cursor.sequence, end), retried=retried
        )
        parcel, closed = self.packed(cursor, sending, held)
        if parcel.changes and not cursor.sending:
            self._require_few_deletes(cursor, parcel, sending.through)
            self._ledger.save(
                spec, cursor.but(sending=sending.but(offsets=courier.target.offsets()))
            )
        self.send(lock, parcel, cursor.sending.offsets if cursor.sending else None)
        now, left = time.time(), []
        for owed, cause, may_pass in parcel.failures:
            since = min((held[n].at for n in owed.sequences if n in held), default=now)
            left += [Undelivered(n, cause, may_pass, since, now) for n in owed.sequences]
        is_news = parcel.counts or any(one.sequence not in held for one in left)
        first = min([cursor.sequence + 1, *closed])
        record = parcel.record("changes", first, sending.through) if is_news else None
        lock.confirm()
        self._ledger.save(spec, moved_to(ctx, spec, cursor, sending.through), record, closed, left)
        return parcel.counts + Counter(entries=sending.through - cursor.sequence)

    def send(self, lock: Lock, parcel: Parcel, since: dict[int, int] | None = None) -> None:
        """No sooner than the rate limit allows."""
        assert self._courier is not None
        time.sleep(max(0, self._free_at - time.monotonic()))
        self._free_at = time.monotonic() + len(parcel.changes) / self._rate
        lock.confirm()
        self._courier.send(parcel, since)

    def courier(self) -> Courier:
        if not (self._courier and self._courier.refresh()):
            self._courier = Courier(self.ctx, self.spec)
        return self._courier

    def forget_target(self) -> None:
        """Its tables may have changed."""
        self._courier = None

    def packed(
        self, cursor: WriteBackCursor, sending: Sending, held: Collection[int]
    ) -> tuple[Parcel, list[int]]:
        """Also gives the earlier failures that are in it, or that an erasure has removed."""
        courier = self.courier()
        reader, horizon = courier.reader(), courier.store.journal.horizon().sequence
        earlier = reader.again(held)
        entries = reader.between(cursor.sequence, sending.through, cursor.loaded_through)
        entries = without_second_echoes(self.ctx, reader, entries)
        parcel = courier.pack([*earlier, *entries], held, sending.retried)
        left_out = parcel.left_out | {n for n in held if n <= horizon}
        return parcel, [sequence for sequence in held if sequence not in left_out]

    def _with_acceptance(self, cursor: WriteBackCursor) -> WriteBackCursor:
        """`resume --accept` lets through the deletes that the table has by now."""
        conditions, spec = self.ctx.ledger.conditions, self.spec
        if conditions.of(spec.write_back_name).accepted:
            cursor = cursor.but(deletes_accepted_through=self.ctx.store(spec).checkpoint().sequence)
            self._ledger.save(spec, cursor)
            conditions.record_success(spec.write_back_name, acceptance_used=True)
        return cursor

    def _batch_end(self, after: int, end: int) -> int:
        """Not between the delete and the insert of a row that moves."""
        through = max(after, min(end, after + self.batch_size))
        if through >= end:
            return through
        store = self.ctx.store(self.spec)
        last = store.journal.between(
            through - 1, through, ["sequence", "op"], pc.field("op") == "delete"
        )
        return through + any(last)

    def _require_few_deletes(self, cursor: WriteBackCursor, parcel: Parcel, through: int) -> None:
        ctx, spec = self.ctx, self.spec
        if not (deletes := parcel.planned["deleted"]) or through <= cursor.deletes_accepted_through:
            return
        if (most := ctx.project.source(spec.source_name).write_back.max_deletes_per_hour) is None:
            most = max(_FEWEST_DELETES, int(_SHARE_OF_DELETES * ctx.store(spec).checkpoint().rows))
        lately = self._ledger.deleted_since(
            spec, time.time() - _HOUR, cursor.deletes_accepted_through
        )
        if deletes + lately <= most:
            return
        cause = f"It would delete more than {most:,} rows there within an hour."
        remedy = (
            f"If they are to go, run {accept_command(spec.name)}. "
            "If not, approve the table without `write_back`, and then with it."
        )
        raise TableStopped(StopReason.MASS_DELETE, place_of(spec), cause, remedy)
