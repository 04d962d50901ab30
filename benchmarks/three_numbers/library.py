"""A contender that is a Python library, given this product's Kafka reader, decoder and batches."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.ingest.decode import decode, with_rows
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.reader import LARGER
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.sources.debezium.changes import Op


class Library:
    def __init__(self, folder, ours):
        self.source, self._path = ours.source, folder / ours.source.topic
        self.folders = [self._path]
        self._ctx = ours.platform.site.ctx
        self._spec = self._ctx.project.table(self.source.topic)
        self._decoder = self._ctx.sources.decoder(self._spec)
        self._nothing_stored = self._ctx.store(self._spec).checkpoint().but(columns=(), sequence=0)
        self._commits = [(0, dict.fromkeys(range(len(self.source.ends)), 0))]

    def catch_up(self):
        while not self.source.is_reached_by(self.offsets()):
            self._step()

    @contextmanager
    def following(self):
        def follow():
            while not ending.is_set():
                self._step() or time.sleep(0.05)

        ending = Event()
        with ThreadPoolExecutor(1) as thread:
            following = thread.submit(follow)
            try:
                yield
            finally:
                ending.set()
                following.result()

    @contextmanager
    def committing(self):
        yield self.catch_up

    def offsets(self):
        return self._commits[-1][1]

    def commits(self):
        return self._commits[1:]

    def _step(self):
        cluster, offsets = self._ctx.sources.cluster("erp"), self.offsets()
        size = LARGER * self._ctx.project.settings.ingest.batch_size
        records, _ = cluster.read(cluster.extent(self.source.topic), offsets, size)
        if any(record.value for record in records):
            self._apply(decode(self._decoder, records))
        if records:
            self._commits.append(
                (time.time(), offsets | {r.partition: r.offset + 1 for r in records})
            )
        return bool(records)

    def _apply(self, batch):
        batch = batch.where(~batch.whose_group(lambda group: group.is_tombstone))
        pool = RowPool(SourceStream.of(self._ctx, self._spec).plan(self._nothing_stored, batch))
        batch = with_rows(batch, pool, keyed=True)
        rows = pool.table().take(pc.coalesce(batch["after"], batch["key_row"]))
        rows = rows.append_column("gone", pa.array(batch.are(Op.DELETE)))
        if not (is_snapshot := batch.are(Op.SNAPSHOT).all()):
            numbered = pa.table({"id": rows["id"], "n": np.arange(len(rows))})
            rows = rows.take(numbered.group_by("id").aggregate([("n", "max")])["n_max"])
        self._write(rows, is_snapshot)
