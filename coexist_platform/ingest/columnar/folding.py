"""What each change does to its key, as `Fold` would find it, and the write that follows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import Irregular
from coexist_platform.core.keys import record_keys
from coexist_platform.core.names import KEY
from coexist_platform.ingest.assemble import assemble_lines, unprompted_lines
from coexist_platform.ingest.batch import Barrier, Override
from coexist_platform.ingest.columnar import marks
from coexist_platform.ingest.columnar.images import Images
from coexist_platform.ingest.columnar.known_keys import MOST_KEYS, KnownKeys
from coexist_platform.ingest.lookup import may_trust_events, stored_rows
from coexist_platform.ingest.pipeline import grown_checkpoint
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.ingest.schema.evolution import require_followable_moves, require_indexable
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.sources.debezium.envelopes import Envelopes, Mask
from coexist_platform.sources.debezium.events import Op
from coexist_platform.table.journal.files import ENTRY_SCHEMA
from coexist_platform.table.stored import Write

_NO_ROW = -1
_AS_SENT = (
    "transaction",
    "source_time_ms",
    "partition",
    "offset",
    "position",
    "step",
    "fingerprint",
)
_OPS = ["unchanged", "insert", "delete", "update"]
"""By whether there is a row after (1) and a row before (2)."""


class Folding:
    """Under the table's lock. Row n of the pool is change n's row after; earlier rows follow."""

    def __init__(
        self, source_stream: SourceStream, batch: Envelopes, checkpoint: Checkpoint
    ) -> None:
        self._source_stream = source_stream
        self._batch = batch
        self._checkpoint = checkpoint
        self.plan = self._plan()
        self._images = Images(batch, self.plan)
        self._is_delete = batch.are(Op.DELETE)
        self._after, self._before = self._images.rows("after"), self._images.rows("before")
        self._named = self._images.rows("key", self.plan.key)
        self._keys = self._agreed_keys()

    def write(self, known: KnownKeys) -> Write:
        source_stream, spec, checkpoint = (
            self._source_stream,
            self._source_stream.spec,
            self._checkpoint,
        )
        # Deletes alone may show a new table nothing but its key.
        Irregular.unless(checkpoint.sequence or not self._is_delete.all())
        stream = checkpoint.stream(spec.source_name)
        stream = marks.advanced(self._batch, stream, checkpoint, source_stream.store.journal)
        grown = source_stream.suppression.in_step(
            grown_checkpoint(spec, checkpoint, self.plan), Override()
        )
        require_indexable(spec, grown)
        shown = (self._after.filter(~self._is_delete), self._before, self._named)
        Irregular.unless(not source_stream.suppression.concerns(shown, grown))

        previous = _previous(self._keys)
        earlier = self._earlier(previous == _NO_ROW, grown, known)
        stored = pc.index_in(self._keys, earlier[KEY].combine_chunks())
        stored = pc.add(stored.cast(pa.int64()), len(previous)).fill_null(_NO_ROW).to_numpy()
        afters = np.where(self._is_delete, _NO_ROW, np.arange(len(previous)))
        befores = np.where(previous == _NO_ROW, stored, afters[previous])
        # Whether a row that is sent again is a change takes comparing its values.
        Irregular.unless((befores[self._batch.are(Op.SNAPSHOT, Op.INSERT)] == _NO_ROW).all())

        stream = grown.stream(spec.source_name).but(marks=stream.marks, snapshot=stream.snapshot)
        write = assemble_lines(
            self._lines(befores, afters),
            [pa.array(numbers, mask=numbers == _NO_ROW) for numbers in (befores, afters)],
            pa.concat_tables([self._after, earlier.select(self._after.column_names)]),
            pa.table({KEY: earlier[KEY], "row": len(previous) + np.arange(len(earlier))}),
            grown.with_stream(spec.source_name, stream),
        )
        require_followable_moves(spec, write)
        return write

    def _plan(self) -> ColumnPlan:
        try:
            plan = self._source_stream.plan(self._checkpoint, self._batch.samples)
        except Barrier:
            raise Irregular from None
        stored = self._checkpoint.columns
        Irregular.unless(plan.columns[: len(stored)] == stored)
        Irregular.unless(plan.has_whole_key and plan.identity == plan.key)
        return plan

    def _agreed_keys(self) -> pa.Array:
        """Each change's key. Its images must name the same row as Kafka's key does."""
        keys = record_keys(self._named, self.plan.key).combine_chunks()
        Irregular.unless(not keys.null_count)
        for part, rows in (("before", self._before), ("after", self._after)):
            agree = pc.equal(record_keys(rows, self.plan.key), keys).fill_null(False)
            Irregular.unless(pc.all(pc.or_(agree, self._batch.changes[part].is_null())).as_py())
        return keys

    def _earlier(self, is_first: Mask, grown: Checkpoint, known: KnownKeys) -> pa.Table:
        """The stored rows that the batch changes, with their keys."""
        store, checkpoint = self._source_stream.store, self._checkpoint
        told = self._before.append_column(KEY, self._keys)
        if self._batch.are(Op.SNAPSHOT).all() and checkpoint.rows < MOST_KEYS:
            Irregular.unless(known.admit(self._keys, store, checkpoint))
            return told[:0]
        if not checkpoint.rows:
            return told[:0]
        if self._tells_its_past(grown):
            return told.filter(is_first & np.asarray(self._batch.changes["before"].is_valid()))
        found = stored_rows(store, checkpoint, self.plan, self._keys.filter(is_first))
        return pa.concat_tables([told[:0], *(rows.select(told.column_names) for rows in found)])

    def _tells_its_past(self, grown: Checkpoint) -> bool:
        batch, stream = self._batch, grown.stream(self._source_stream.spec.source_name)
        if not (stream.snapshot and may_trust_events(self.plan, self._checkpoint, stream)):
            return False
        schema, is_whole = self._images.schema("before"), self._images.proves_before_whole()
        has_before = np.asarray(batch.changes["before"].is_valid())
        is_update_told = is_whole if self._checkpoint.layout.partition_by else has_before
        is_told = batch.are(Op.INSERT) | (batch.are(Op.UPDATE) & is_update_told)
        return bool(
            (is_told | (self._is_delete & is_whole)).all()
            and batch.numbers("source_time_ms").min() > stream.snapshot.time_ms
            and (schema is None or len(self.plan.bindings[schema]) == len(self.plan.columns))
        )

    def _lines(self, befores: NDArray[np.int64], afters: NDArray[np.int64]) -> pa.Table:
        changes = self._batch.changes
        alike = {
            "source": self._source_stream.spec.source_name,
            "topic": self._batch.records[0].topic,
        }
        lines = unprompted_lines(self._keys, self._checkpoint.sequence + 1, alike)
        lines |= {name: changes[name] for name in _AS_SENT}
        lines["op"] = pa.array(_OPS).take((afters != _NO_ROW) + 2 * (befores != _NO_ROW))
        lines["snapshot"] = self._batch.are(Op.SNAPSHOT)
        return pa.table(lines, schema=ENTRY_SCHEMA)


def _previous(keys: pa.Array) -> NDArray[np.int64]:
    """For each change, the number of the last one before it with its key."""
    codes = keys.dictionary_encode().indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    is_same = codes[order[1:]] == codes[order[:-1]]
    previous = np.full(len(codes), _NO_ROW)
    previous[order[1:][is_same]] = order[:-1][is_same]
    return previous
