"""Gives dead letters another try, without undoing anything that came after them."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.context import Context
from coexist_platform.core.checkpoint import Checkpoint, Stream
from coexist_platform.core.masks import among
from coexist_platform.core.records import FILE_PARTITION, Record
from coexist_platform.ingest.batch import Change, EndBatch, Override, each, with_edits
from coexist_platform.ingest.decode import decoded_letters, with_rows
from coexist_platform.ingest.deduplicate import precedes_truncate
from coexist_platform.ingest.history import is_of
from coexist_platform.ingest.multisource.owners import precedes_handover, with_handovers
from coexist_platform.ingest.pool import RowPool
from coexist_platform.ingest.resolve import resolve
from coexist_platform.ingest.routing import server_of, with_servers
from coexist_platform.ingest.schema.evolution import require_layout, require_types
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ingest.unavailable import NO_EARLIER_ROW
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.hudi.writer import HudiWriter

_LETTERS_PER_COMMIT = 5000


def replay(
    ctx: Context,
    spec: TableSpec,
    ids: Collection[int],
) -> Counter[str]:
    """Counts the letters replayed, superseded by a later change, and still open."""
    outcomes: Counter[str] = Counter()
    store, ledger = ctx.store(spec), ctx.ledger
    with store.locked() as writer:
        stream = require_layout(spec, writer, store.checkpoint()).stream(spec.source_name)
        letters = [
            letter
            for letter in ledger.dead_letters.open_from(spec)
            if letter.id in ids and _is_committed(letter.record, stream)
        ]
        size = _LETTERS_PER_COMMIT
        while letters:
            batch, changes = next(decoded_letters(ctx.sources, spec, letters[:size]))
            try:
                outcomes += _replay_batch(SourceStream.of(ctx, spec), writer, batch, changes)
            except EndBatch as end:
                if not end.index:
                    if end.stop:
                        raise end.stop from None
                    break
                size = end.index
            else:
                letters, size = letters[len(batch) :], _LETTERS_PER_COMMIT
    return outcomes + Counter(open=len(ids) - outcomes.total())


def _is_committed(record: Record, stream: Stream) -> bool:
    """False for a letter whose commit failed. Ingest will come to its record again."""
    if record.partition == FILE_PARTITION:
        return record.offset < stream.files.get(record.topic_id, record.offset + 1)
    is_same_topic = record.topic_id == stream.topic_id
    return not is_same_topic or record.offset < stream.offsets.get(record.partition, 0)


def _replay_batch(
    source_stream: SourceStream, writer: HudiWriter, letters: list[DeadLetter], changes: ChangeBatch
) -> Counter[str]:
    source_stream.require_current()
    spec, store, ledger = source_stream.spec, source_stream.store, source_stream.ledger
    checkpoint, _ = with_handovers(spec, store.checkpoint(), ledger)
    plan = source_stream.plan(checkpoint, changes)
    checkpoint = require_types(spec, store, writer, checkpoint, plan.columns)
    screen = _Supersession(source_stream, checkpoint, letters, pool := RowPool(plan))
    chosen = {letter.id for letter in letters}
    others = [
        letter
        for letter in ledger.dead_letters.open_from(spec, values=False)
        if letter.id not in chosen and letter.id < letters[-1].id
    ]
    changes, _ = with_servers(changes, checkpoint.stream(spec.source_name))
    changes = screen(with_rows(changes, pool, keyed=not spec.append_only))
    resolved = resolve(source_stream, checkpoint, changes, pool, others, Override())
    ledger.notices.add(spec.name, plan.notices)
    if len(resolved.entries):
        with source_stream.suppression.recording(resolved.suppressed):
            store.commit(writer, resolved.write)

    # After a kill here, the next replay finds these changes in the journal and closes them.
    faulty = [replace(letters[c.index], cause=c.fault or "") for c in resolved.faulty]
    ledger.dead_letters.add(faulty)
    replayed = chosen - screen.superseded - {letter.id for letter in faulty}
    ledger.dead_letters.note_replay(replayed, store.checkpoint().sequence)
    ledger.dead_letters.close(screen.superseded, "superseded")
    ledger.dead_letters.close(replayed, "replayed")
    return Counter(replayed=len(replayed), superseded=len(screen.superseded), open=len(faulty))


class _Supersession:
    """Leaves out each letter whose key has changed since."""

    def __init__(
        self,
        source_stream: SourceStream,
        checkpoint: Checkpoint,
        letters: list[DeadLetter],
        pool: RowPool,
    ) -> None:
        self.superseded: set[int] = set()
        self._spec = source_stream.spec
        self._store = source_stream.store
        self._ledger = source_stream.ledger
        self._checkpoint = checkpoint
        self._letters = letters
        self._pool = pool

    def __call__(self, batch: ChangeBatch) -> ChangeBatch:
        changes = each(batch, np.ones(len(batch), np.bool_))
        history = self._history({name for c in changes for name in (c.key, c.identity) if name})
        stream = self._checkpoint.stream(self._spec.source_name)
        horizon, kept = self._store.journal.horizon(), []
        for change in changes:
            letter = self._letters[change.index]
            if change.op is Op.NOTHING and not change.fault:
                continue
            if change.op is Op.TRUNCATE and not change.fault:
                change.fault = f"A truncate cannot be replayed. Resnapshot {self._spec.name}."
            entries = [e for name in {change.key, change.identity} for e in history.get(name, [])]
            if precedes_truncate(change, stream) or any(
                _is_later(e, letter, change) for e in entries
            ):
                # A later change in a table with several sources carries only its own columns.
                is_applied = any(_is_same(entry, change) for entry in entries)
                if is_applied or not self._spec.has_several_sources:
                    self.superseded.add(letter.id)
                    continue
                change.fault = (
                    f"Its row has changed since. Resnapshot {self._spec.name} from its source."
                )
            is_older = change.op is not Op.SNAPSHOT and (
                change.time_ms or math.inf
            ) < horizon.newest_ms(self._spec.source_name)
            if not change.fault and (letter.sequence < horizon.sequence or is_older):
                change.fault = (
                    "It is older than the journal, so a later change to its row cannot be ruled "
                    f"out. Run `coexist resnapshot {self._spec.name}`, or discard it."
                )
            if precedes_handover(self._spec, letter.record, self._checkpoint, self._ledger):
                change.fault = (
                    "It was sent before a handover. Discard it, and resnapshot the owner."
                )
            # The old key's row may have missed a change whose letter has since been closed.
            is_move = change.after in self._pool.unavailable and change.op is Op.INSERT
            if is_move and NO_EARLIER_ROW not in letter.cause:
                change.fault = (
                    "It changes a key and leaves out values that the old row may lack. "
                    f"Run `coexist resnapshot {self._spec.name}`."
                )
            kept.append(change)
        return with_edits(batch, changes, "fault").where(
            among(len(batch), (c.number for c in kept))
        )

    def _history(self, names: set[str]) -> dict[str | None, list[dict[str, Any]]]:
        wanted = pa.array(list(names), pa.string())
        where = pc.field("key").isin(wanted) | pc.field("source_key").isin(wanted)
        history: dict[str | None, list[dict[str, Any]]] = {}
        for entry in self._store.journal.entries(
            self._checkpoint, where & is_of(self._spec)
        ).to_pylist():
            for name in {entry["key"], entry["source_key"]} - {None}:
                history.setdefault(name, []).append(entry)
        return history


def _is_later(entry: dict[str, Any], letter: DeadLetter, change: Change) -> bool:
    record = letter.record
    if entry["sequence"] > letter.sequence:
        # Within a partition, what precedes the letter can have been committed along with it.
        is_same_partition = (entry["topic"], entry["partition"]) == (record.topic, record.partition)
        if not is_same_partition or entry["offset"] >= record.offset:
            return True
    if change.op is Op.SNAPSHOT or entry["snapshot"] or not change.position:
        return False
    # The letter may itself be a redelivery of something long since applied.
    is_further = (
        server_of(entry["position"]) == change.server
        and (entry["position"] or "") > change.position
    )
    is_newer = (entry["source_time_ms"] or 0) >= (change.time_ms or 0)
    is_same = change.fingerprint is not None and entry["fingerprint"] == change.fingerprint
    return (is_further and is_newer) or (is_same and entry["position"] == change.position)


def _is_same(entry: dict[str, Any], change: Change) -> bool:
    if change.fingerprint is not None:
        return bool(entry["fingerprint"] == change.fingerprint)
    return all(entry[n] == getattr(change.record, n) for n in ("topic", "partition", "offset"))
