"""Reads and decodes a table's batches. With a backlog, the next is read during a commit."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import ClassVar, NamedTuple
from weakref import WeakSet

from tenacity import retry_if_result

from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import CoexistError
from coexist_platform.core.masks import to_mask
from coexist_platform.ingest.batch import Override
from coexist_platform.ingest.decode import decode
from coexist_platform.ingest.feeds import Feed, Fetched
from coexist_platform.io.retries import retrying
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.debezium.decoder import Decoder

LARGER = 4
"""A backlog is read in batches of this many times `ingest.batch_size`, for fewer commits."""
_MOST_READ_AHEAD = 3
"""Batches, in the whole process. Any number of tables may have a backlog."""
_WAITS_FOR_SNAPSHOT = (0.1,) * 20


class Batch(NamedTuple):
    fetched: Fetched
    changes: ChangeBatch

    @property
    def is_snapshot(self) -> bool:
        return bool(len(self.changes) and self.changes.are(Op.SNAPSHOT).all())

    @property
    def is_mid_snapshot(self) -> bool:
        return self.is_snapshot and bool(to_mask(self.changes["is_mid_snapshot"]).all())

    def before(self, index: int) -> "Batch":
        changes = self.changes.where(self.changes.numbers("index") < index)
        return Batch(replace(self.fetched, ends={}), changes)

    def passed(self, checkpoint: Checkpoint, source: str) -> Checkpoint:
        """The checkpoint, moved past the records of these changes."""
        records = self.changes.records
        if len(self.changes) < len(records):
            records = records.take(sorted(self.changes["record"].to_pylist()))
        return self.fetched.passed(checkpoint, source, records)


class BatchReader:
    _reading_or_holding: ClassVar[WeakSet["BatchReader"]] = WeakSet()

    def __init__(self, feed: Feed, decoder: Decoder, batch_size: int) -> None:
        self._feed = feed
        self._decoder = decoder
        self._batch_size = batch_size
        self._ahead: tuple[Stream, Batch] | None = None
        """The next batch, and where the table has to stand for it."""

    def read(self, stream: Stream, override: Override) -> Batch | None:
        ahead, self._ahead = self._ahead, None
        self._reading_or_holding.discard(self)
        if ahead and ahead[0] == stream and not override.accepted:
            return ahead[1]
        return self._fetch(stream, self._batch_size, override)

    @contextmanager
    def reading_ahead(self, stream: Stream) -> Iterator[None]:
        if len(self._reading_or_holding) >= _MOST_READ_AHEAD:
            yield
            return
        self._reading_or_holding.add(self)
        try:
            with ThreadPoolExecutor(1, "ahead") as reader:
                reading = reader.submit(self._fetch_ahead, stream)
                yield
            if batch := reading.result():
                self._ahead = stream, batch
        finally:
            if not self._ahead:
                self._reading_or_holding.discard(self)

    def rest_of_snapshot(self, checkpoint: Checkpoint, source: str) -> Generator[Batch, None, None]:
        """As long as it keeps coming. Each batch is read while the one before it is in use."""
        with ThreadPoolExecutor(1, "ahead") as reader:
            reading = reader.submit(self._await_batch, checkpoint.stream(source))
            while (batch := reading.result()) and batch.is_snapshot:
                if not batch.is_mid_snapshot:
                    yield batch
                    return
                checkpoint = batch.passed(checkpoint, source)
                reading = reader.submit(self._await_batch, checkpoint.stream(source))
                yield batch

    def _await_batch(self, stream: Stream) -> Batch | None:
        waits = _WAITS_FOR_SNAPSHOT if self._feed.can_grow else ()
        return retrying(waits, retry_if_result(lambda batch: not batch))(self._fetch_ahead, stream)

    def _fetch_ahead(self, stream: Stream) -> Batch | None:
        with suppress(CoexistError):  # The next step meets it again, and reports it.
            return self._fetch(stream, self._batch_size * LARGER, Override())
        return None

    def _fetch(self, stream: Stream, max_bytes: int, override: Override) -> Batch | None:
        fetched = self._feed.read(stream, max_bytes, override)
        return Batch(fetched, decode(self._decoder, fetched.records)) if fetched else None
