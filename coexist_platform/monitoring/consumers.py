"""How far behind each consumer is."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from coexist_platform.context import Context
from coexist_platform.ledger.consumers import Cursor
from coexist_platform.read.consumer import why_stranded


@dataclass(frozen=True)
class ConsumerStatus:
    consumer: str
    table: str
    instant: str
    confirmed_at: datetime
    unread_changes: int
    """An upper bound: the journal also counts events that changed nothing."""
    unread_seconds: float
    """How long the oldest unread change has been in the journal."""
    problem: str | None


def consumer_statuses(ctx: Context, table: str | None = None) -> list[ConsumerStatus]:
    cursors = ctx.ledger.consumers.cursors(table=table)
    return [_status(ctx, cursor) for cursor in cursors if cursor.table in ctx.project.tables]


def _status(ctx: Context, cursor: Cursor) -> ConsumerStatus:
    store = ctx.store(ctx.project.table(cursor.table))
    unread = max(0, store.checkpoint().sequence - cursor.point.sequence)
    written_ms = store.journal.written_ms(cursor.point.sequence + 1) if unread else None
    return ConsumerStatus(
        cursor.consumer,
        cursor.table,
        cursor.point.instant,
        datetime.fromtimestamp(cursor.confirmed_at, UTC),
        unread,
        max(0, round(time.time() - written_ms / 1000, 1)) if written_ms else 0,
        why_stranded(store, cursor.point),
    )
