"""Delivers one read of a table's changes, and confirms it by advancing the cursor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from coexist_platform.core.errors import UsageError
from coexist_platform.core.point import When
from coexist_platform.read.consumer import Consumer
from coexist_platform.read.feed import FeedShape, every_change, latest_changes, snapshot_changes
from coexist_platform.read.points import columns_at, point_at, start_at
from coexist_platform.table.stored import StoredTable


@dataclass(frozen=True)
class ChangeRequest:
    stored: StoredTable
    consumer: Consumer | None = None
    since: When | None = None
    until: When | None = None
    images: bool = False
    columns: Sequence[str] | None = None
    resync: bool = False
    is_peek: bool = False
    """A peek takes no lock, records no read and leaves the cursor where it is."""

    def __post_init__(self) -> None:
        if self.consumer and (self.since, self.until) != (None, None):
            cause = "A consumer reads from its cursor to the newest commit."
            raise UsageError(self.stored.place, cause, "Leave out `since` and `until`, or it.")
        if self.resync and not self.consumer:
            cause = "Only a consumer can be started again."
            raise UsageError(self.stored.place, cause, "Name one, or leave out `resync`.")


class Delivery:
    def __init__(
        self, request: ChangeRequest, on_complete: Callable[[int], None] | None = None
    ) -> None:
        """`on_complete` is called with the read's id once all its changes are delivered."""
        stored, consumer = request.stored, request.consumer
        self._request = request
        if consumer:
            self.since = None if request.resync else consumer.cursor()
        else:
            self.since = start_at(stored, request.since)
        self.until = point_at(stored, request.until)
        if self.since and self.until and self.since.sequence > self.until.sequence:
            raise UsageError(stored.place, "`since` is later than `until`.", "Swap them.")
        checkpoint = stored.checkpoint()
        columns = columns_at(stored, checkpoint, self.until, request.columns)
        self.shape = FeedShape(checkpoint.key_columns, columns, request.images)
        self._read: int | None = None
        self._on_complete = on_complete

    @property
    def is_snapshot(self) -> bool:
        return self.since is None

    def pieces(self) -> Iterator[pa.Table]:
        stored, consumer = self._request.stored, self._request.consumer
        since, until = self.since, self.until
        if until is None or (since and since.sequence == until.sequence):
            return
        if consumer and not self._request.is_peek and self._read is None:
            self._read = consumer.record("changes" if since else "snapshot", until, since)
        if since is None:
            yield from snapshot_changes(stored, until, self.shape) if self.shape.columns else ()
        else:
            changes = every_change if self._request.images else latest_changes
            yield from changes(stored, since, until, self.shape)
        if self._read and self._on_complete:
            self._on_complete(self._read)


@contextmanager
def confirming(request: ChangeRequest) -> Iterator[Delivery]:
    """The consumer's cursor moves if the block takes every change and ends without an error."""
    if not request.consumer or request.is_peek:
        yield Delivery(request)
        return
    with request.consumer.lock() as lock:
        complete: set[int] = set()
        yield Delivery(request, complete.add)
        for read in complete:
            lock.confirm()
            request.consumer.ledger.confirm(read)
