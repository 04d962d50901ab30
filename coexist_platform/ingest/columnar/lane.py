"""Reads and commits one table's regular batches: larger ones, and the next during a write."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow.compute as pc

from coexist_platform.debezium.decoder import Decoder
from coexist_platform.debezium.envelopes import Envelopes, read_envelopes
from coexist_platform.debezium.events import Op
from coexist_platform.hudi.writer import HudiWriter
from coexist_platform.ingest.batch import Barrier, Change, Entry, Permit
from coexist_platform.ingest.columnar.folding import Folding
from coexist_platform.ingest.columnar.known_keys import MOST_KEYS, KnownKeys
from coexist_platform.ingest.feeds import Feed, Fetched
from coexist_platform.ingest.intake import Intake
from coexist_platform.ingest.limits import count_deletes
from coexist_platform.ingest.progress import Progress, progress_of
from coexist_platform.ingest.store import Write
from coexist_platform.model.checkpoint import Checkpoint, Stream
from coexist_platform.model.errors import CoexistError, Irregular

LARGER = 4
"""As columns, this many times `ingest.batch_size` takes no more memory than the pipeline does."""
_LARGEST_LOAD = 128
"""In such batches. The table is locked, and shows nothing, until its first load is committed."""
_PATIENCE_WITH_SNAPSHOT, _PAUSE = 2, 0.1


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
    def __init__(self, intake: Intake, feed: Feed, decoder: Decoder, batch_size: int) -> None:
        self._intake = intake
        self._feed = feed
        self._decoder = decoder
        self._batch_size = batch_size
        self._known = KnownKeys()
        self._ahead: tuple[Stream, Batch] | None = None
        """The next batch, and where the table has to stand for it."""

    def read(self, stream: Stream, permit: Permit) -> Batch | None:
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] == stream and not permit.accepted:
            return ahead[1]
        return self._fetch(stream, permit, is_enlarged=False)

    def commit(self, writer: HudiWriter, batch: Batch) -> Progress | None:
        """None if the batch is irregular. Nothing has then been written."""
        store = self._intake.store
        try:
            ready = self._prepare(batch, store.checkpoint())
        except Irregular:
            return None
        if ready.envelopes.is_mid_snapshot and store.table.last_commit() is None:
            return self._load(writer, ready)
        with self._reading_ahead(ready.write.checkpoint, ready.backlog):
            store.commit(writer, ready.write)
            return self._progress(ready)

    def _fetch(self, stream: Stream, permit: Permit, *, is_enlarged: bool) -> Batch | None:
        spec, envelopes = self._intake.spec, None
        fetched = self._feed.read(stream, self._batch_size * (LARGER if is_enlarged else 1), permit)
        if fetched is None:
            return None
        source = spec.source
        is_mapped = source.codes or source.references or source.own_key
        if not (spec.has_several_sources or spec.append_only or is_mapped or permit.accepted):
            with suppress(Irregular):
                envelopes = read_envelopes(self._decoder, fetched.records)
        return Batch(fetched, envelopes, is_enlarged)

    def _fetch_after(self, checkpoint: Checkpoint) -> Batch | None:
        with suppress(CoexistError):  # The next step meets it again, and tells of it.
            stream = checkpoint.stream(self._intake.spec.source_name)
            return self._fetch(stream, Permit(), is_enlarged=True)
        return None

    @contextmanager
    def _reading_ahead(self, checkpoint: Checkpoint, backlog: int) -> Iterator[None]:
        with ThreadPoolExecutor(1, "ahead") as reader:
            reading = reader.submit(self._fetch_after, checkpoint) if backlog else None
            yield
        if reading and (batch := reading.result()) and batch.envelopes:
            self._ahead = checkpoint.stream(self._intake.spec.source_name), batch

    def _prepare(self, batch: Batch | None, checkpoint: Checkpoint) -> _Ready:
        spec, ledger = self._intake.spec, self._intake.ledger
        if not (batch and batch.envelopes) or ledger.dead_letters.open_from(spec, values=False):
            raise Irregular
        fetched, source = batch.fetched, spec.source_name
        if not batch.envelopes.are(Op.SNAPSHOT).all():
            self._known = KnownKeys()
        folding = Folding(
            self._intake, batch.envelopes, checkpoint.with_stream(source, fetched.start)
        )
        write = folding.write(self._known)
        try:
            deleting = self._deletes(batch.envelopes, write)
            deletes = count_deletes(spec, fetched.start.deletes, deleting, Permit())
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
        progress = progress_of(self._intake.spec.name, ready.write, counts, ready.notices)
        return replace(progress, backlog=ready.backlog)

    def _load(self, writer: HudiWriter, first: _Ready) -> Progress:
        """A first snapshot goes into one commit, since only that one can write base files."""
        parts = []

        def writes(ready: _Ready | None) -> Iterator[Write]:
            while ready:
                parts.append(self._progress(ready))
                yield ready.write
                ready = self._more_to_load(ready) if len(parts) < _LARGEST_LOAD else None

        self._intake.store.load(writer, writes(first))
        total = sum(parts[1:], parts[0])
        total.counts["commits"] = 1
        return total

    def _more_to_load(self, last: _Ready) -> _Ready | None:
        checkpoint = last.write.checkpoint
        if last.envelopes.is_mid_snapshot and checkpoint.rows < MOST_KEYS:
            batch = self._rest_of_snapshot(checkpoint)
            with suppress(Irregular):
                Irregular.unless(
                    batch and batch.envelopes and batch.envelopes.are(Op.SNAPSHOT).all()
                )
                ready = self._prepare(batch, checkpoint)
                return ready if ready.write.checkpoint.columns == checkpoint.columns else None
        return None

    def _rest_of_snapshot(self, checkpoint: Checkpoint) -> Batch | None:
        deadline = time.monotonic() + _PATIENCE_WITH_SNAPSHOT
        while not (batch := self._fetch_after(checkpoint)) and time.monotonic() < deadline:
            time.sleep(_PAUSE)
        return batch
