"""How far behind each consumer is."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from coexist_platform.ingest.workbench import Workbench
from coexist_platform.ledger.consumers import Cursor
from coexist_platform.reading.consumer import why_stranded
from coexist_platform.reading.stored import Stored


@dataclass(frozen=True)
class ConsumerStatus:
    consumer: str
    table: str
    instant: str
    confirmed_at: datetime
    unread_changes: int
    """At most: the journal also counts events that changed nothing."""
    unread_seconds: float
    """How long the oldest of them has been in the journal."""
    problem: str | None


def consumer_statuses(bench: Workbench, table: str | None = None) -> list[ConsumerStatus]:
    cursors = bench.ledger.consumers.cursors(table=table)
    return [_status(bench, cursor) for cursor in cursors if cursor.table in bench.project.tables]


def _status(bench: Workbench, cursor: Cursor) -> ConsumerStatus:
    store = bench.store(bench.project.table(cursor.table))
    unread = max(0, store.checkpoint().sequence - cursor.point.sequence)
    written_ms = store.journal.written_ms(cursor.point.sequence + 1) if unread else None
    return ConsumerStatus(
        cursor.consumer,
        cursor.table,
        cursor.point.instant,
        datetime.fromtimestamp(cursor.confirmed_at, UTC),
        unread,
        max(0, round(time.time() - written_ms / 1000, 1)) if written_ms else 0,
        why_stranded(Stored(store.table, store.journal), cursor.point),
    )
