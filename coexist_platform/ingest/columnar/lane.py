"""Reads and commits one table's regular batches: larger ones, and the next during a write."""

import time
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import ClassVar, NamedTuple
from weakref import WeakSet

import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.errors import CoexistError, Irregular
from coexist_platform.ingest.batch import Barrier, Change, Entry, Override
from coexist_platform.ingest.columnar.folding import Folding
from coexist_platform.ingest.columnar.known_keys import MOST_KEYS, KnownKeys
from coexist_platform.ingest.feeds import Feed, Fetched
from coexist_platform.ingest.limits import count_deletes
from coexist_platform.ingest.progress import Progress, progress_of
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.sources.debezium.decoder import Decoder
from coexist_platform.sources.debezium.envelopes import Envelopes, read_envelopes
from coexist_platform.sources.debezium.events import Op
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.stored import Write

LARGER = 4
"""As columns, this many times `ingest.batch_size` takes no more memory than the pipeline does."""
_LONGEST_LOAD = 180
"""Seconds of reading. The table is locked, and shows nothing, until its first load is committed."""
_MOST_READ_AHEAD = 3
"""Batches, in the whole process. Any number of tables may have a backlog."""
_SNAPSHOT_TIMEOUT, _PAUSE = 2, 0.1


@dataclass(frozen=True)
class Batch:
    fetched: Fetched
    envelopes: Envelopes | None
    is_enlarged: bool
    """Too large for the pipeline. If it is irregular, it has to be read again."""


class _Ready(NamedTuple):
    write: Write
    envelopes: Envelopes
    notices: list[str]
    backlog: int


class Lane:
    _reading_or_holding: ClassVar[WeakSet["Lane"]] = WeakSet()

    def __init__(
        self, source_stream: SourceStream, feed: Feed, decoder: Decoder, batch_size: int
    ) -> None:
        self._source_stream = source_stream
        self._feed = feed
        self._decoder = decoder
        self._batch_size = batch_size
        self._known = KnownKeys()
        self._ahead: tuple[Stream, Batch] | None = None
        """The next batch, and where the table has to stand for it."""

    def read(self, stream: Stream, override: Override) -> Batch | None:
        ahead, self._ahead = self._ahead, None
        self._reading_or_holding.discard(self)
        if ahead and ahead[0] == stream and not override.accepted:
            return ahead[1]
        return self._fetch(stream, override, is_enlarged=False)

    def commit(self, writer: HudiWriter, batch: Batch) -> Progress | None:
        """None if the batch is irregular. Nothing has then been written."""
        store = self._source_stream.store
        try:
            ready = self._prepare(batch, store.checkpoint())
        except Irregular:
            return None
        if ready.envelopes.is_mid_snapshot and store.table.last_commit() is None:
            return self._load(writer, ready)
        with self._reading_ahead(ready):
            store.commit(writer, ready.write)
            return self._progress(ready)

    def _fetch(self, stream: Stream, override: Override, *, is_enlarged: bool) -> Batch | None:
        spec, envelopes = self._source_stream.spec, None
        fetched = self._feed.read(
            stream, self._batch_size * (LARGER if is_enlarged else 1), override
        )
        if fetched is None:
            return None
        source = spec.source
        is_mapped = source.codes or source.references or source.own_key
        if not (spec.has_several_sources or spec.append_only or is_mapped or override.accepted):
            with suppress(Irregular):
                envelopes = read_envelopes(self._decoder, fetched.records)
        return Batch(fetched, envelopes, is_enlarged)

    def _fetch_ahead(self, stream: Stream) -> Batch | None:
        with suppress(CoexistError):  # The next step meets it again, and tells of it.
            return self._fetch(stream, Override(), is_enlarged=True)
        return None

    @contextmanager
    def _reading_ahead(self, ready: _Ready) -> Iterator[None]:
        stream = ready.write.checkpoint.stream(self._source_stream.spec.source_name)
        if not ready.backlog or len(self._reading_or_holding) >= _MOST_READ_AHEAD:
            yield
            return
        self._reading_or_holding.add(self)
        try:
            with ThreadPoolExecutor(1, "ahead") as reader:
                reading = reader.submit(self._fetch_ahead, stream)
                yield
            if (batch := reading.result()) and batch.envelopes:
                self._ahead = stream, batch
        finally:
            if not self._ahead:
                self._reading_or_holding.discard(self)

    def _prepare(self, batch: Batch, checkpoint: Checkpoint) -> _Ready:
        spec, ledger = self._source_stream.spec, self._source_stream.ledger
        if not batch.envelopes or ledger.dead_letters.open_from(spec, values=False):
            raise Irregular
        fetched, source = batch.fetched, spec.source_name
        if not batch.envelopes.are(Op.SNAPSHOT).all():
            self._known = KnownKeys()
        folding = Folding(
            self._source_stream, batch.envelopes, checkpoint.with_stream(source, fetched.start)
        )
        write = folding.write(self._known)
        try:
            deleting = self._deletes(batch.envelopes, write)
            deletes = count_deletes(spec, fetched.start.deletes, deleting, Override())
        except Barrier:
            raise Irregular from None
        stream = write.checkpoint.stream(source).but(deletes=deletes)
        moved = fetched.passed(
            write.checkpoint.with_stream(source, stream), source, fetched.records
        )
        self._known.stand_at(moved)
        return _Ready(
            replace(write, checkpoint=moved),
            batch.envelopes,
            ledger.notices.add(spec.name, folding.plan.notices),
            max(0, fetched.backlog - len(fetched.records)),
        )

    def _deletes(self, envelopes: Envelopes, write: Write) -> Iterator[Entry]:
        numbers = envelopes.changes["record"].filter(pc.equal(write.entries["op"], "delete"))
        for number in numbers.to_pylist():
            event = self._decoder.decode(envelopes.records[number])
            yield Entry(Change(number, event), "delete", "", None, None)

    def _progress(self, ready: _Ready) -> Progress:
        counts = Counter(records=len(ready.envelopes.records))
        progress = progress_of(self._source_stream.spec.name, ready.write, counts, ready.notices)
        return replace(progress, backlog=ready.backlog)

    def _load(self, writer: HudiWriter, first: _Ready) -> Progress:
        """A first snapshot goes into one commit, since only that one can write base files."""
        parts = []

        def writes() -> Generator[Write, None, None]:
            for ready in chain([first], self._rest_of_snapshot(first)):
                self._source_stream.require_current()
                parts.append(self._progress(ready))
                yield ready.write
            self._source_stream.require_current()

        with closing(writes()) as pieces:
            self._source_stream.store.load(writer, pieces)
        total = sum(parts[1:], parts[0])
        total.counts["commits"] = 1
        return total

    def _rest_of_snapshot(self, first: _Ready) -> Iterator[_Ready]:
        """As far as it is regular, and keeps coming."""
        checkpoint, source = first.write.checkpoint, self._source_stream.spec.source_name
        deadline = time.monotonic() + _LONGEST_LOAD
        with ThreadPoolExecutor(1, "ahead") as reader, suppress(Irregular):
            reading = reader.submit(self._await_batch, checkpoint.stream(source))
            while time.monotonic() < deadline:
                batch = reading.result()
                if not (batch and batch.envelopes and batch.envelopes.are(Op.SNAPSHOT).all()):
                    return
                if batch.envelopes.is_mid_snapshot:
                    moved = batch.fetched.passed(checkpoint, source, batch.fetched.records)
                    reading = reader.submit(self._await_batch, moved.stream(source))
                # Its own `start` was set before the batches ahead of it were folded.
                start = checkpoint.stream(source)
                ready = self._prepare(
                    replace(batch, fetched=replace(batch.fetched, start=start)), checkpoint
                )
                Irregular.unless(ready.write.checkpoint.columns == checkpoint.columns)
                yield ready
                checkpoint = ready.write.checkpoint
                if not batch.envelopes.is_mid_snapshot or checkpoint.rows >= MOST_KEYS:
                    return

    def _await_batch(self, stream: Stream) -> Batch | None:
        deadline = time.monotonic() + _SNAPSHOT_TIMEOUT
        while not (batch := self._fetch_ahead(stream)) and time.monotonic() < deadline:
            time.sleep(_PAUSE)
        return batch
