"""Tells which Dagster assets have confirmed the changes that an erasure made."""

from functools import cache, cached_property

from coexist_platform.context import Context
from coexist_platform.core.receipt import Receipt
from coexist_platform.read.consumer import why_stranded

CONSUMER = "consumer:"
"""How their names start, among a receipt's copies."""


class Downstream:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.readers = cache(ctx.ledger.consumers.names)

    def confirming(self, receipt: Receipt) -> list[str]:
        """The outstanding copies that have passed the erasure in each table that they read.

        Other consumers confirm that they have read a change, and not that they have stored it.
        """
        waiting = (name for name in receipt.outstanding if name.startswith(CONSUMER))
        return [name for name in waiting if self._has_passed(name.removeprefix(CONSUMER), receipt)]

    def _has_passed(self, consumer: str, receipt: Receipt) -> bool:
        ends = {n: t.last_change for n, t in receipt.tables.items() if consumer in self.readers(n)}
        return bool(ends) and all(
            end is not None and self._reached.get((consumer, table), -1) >= end
            for table, end in ends.items()
        )

    @cached_property
    def _reached(self) -> dict[tuple[str, str], int]:
        ctx, specs = self._ctx, self._ctx.project.tables
        return {
            (cursor.consumer, cursor.table): cursor.point.sequence
            for cursor in ctx.ledger.consumers.cursors()
            if cursor.is_dagster_step and cursor.table in specs
            if not why_stranded(ctx.store(specs[cursor.table]), cursor.point)
        }
