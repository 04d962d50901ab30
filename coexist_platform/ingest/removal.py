"""Deletes rows that no event names: after a truncate, or when a new snapshot lacks them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.ingest.assemble import provenance, unprompted_lines
from coexist_platform.sources.debezium.events import Event
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.journal.files import image
from coexist_platform.table.stored import StoredTable, Write

_BYTES_PER_COMMIT = 32 * 10**6


def apply_truncate(
    store: StoredTable, writer: HudiWriter, checkpoint: Checkpoint, event: Event, source: str
) -> Checkpoint:
    """Remove every row but those that other partitions have already written after it."""
    origin, spared = event.origin, pa.array([], pa.int64())
    if origin.position:
        time_ms = pc.field("source_time_ms")
        later = pc.field("position") > origin.position
        if origin.time_ms:
            later = (later & (time_ms >= origin.time_ms)) | (time_ms > origin.time_ms)
        spared = store.journal.entries(checkpoint, later)["sequence"].combine_chunks()
    return remove_rows(
        store,
        writer,
        checkpoint,
        lambda rows: pc.invert(pc.is_in(rows[SEQUENCE], spared)),
        provenance(event, source),
    )


def remove_rows(
    store: StoredTable,
    writer: HudiWriter,
    checkpoint: Checkpoint,
    is_doomed: Callable[[pa.Table], pa.ChunkedArray],
    cause: Mapping[str, Any],
) -> Checkpoint:
    """Takes several commits for a large table. After a kill, doing it again finishes it."""
    for doomed in in_commits(rows.filter(is_doomed(rows)) for rows in store.scan(checkpoint)):
        lines = unprompted_lines(doomed[KEY], checkpoint.sequence + 1, {**cause, "op": "delete"})
        count = len(doomed)
        data = doomed.drop_columns([KEY, SEQUENCE])
        lines["before"] = image(data, pa.repeat(False, count))
        lines["after"] = pa.nulls(count, lines["before"].type)
        checkpoint = checkpoint.but(
            sequence=checkpoint.sequence + count, rows=checkpoint.rows - count
        )
        deleted = doomed.drop_columns(SEQUENCE).append_column(SEQUENCE, lines["sequence"])
        checkpoint = store.commit(writer, Write(checkpoint, pa.table(lines), deleted[:0], deleted))
    return checkpoint


def in_commits(pieces: Iterator[pa.Table]) -> Iterator[pa.Table]:
    pending: list[pa.Table] = []
    for piece in filter(len, pieces):
        pending.append(piece)
        if sum(rows.nbytes for rows in pending) >= _BYTES_PER_COMMIT:
            yield pa.concat_tables(pending)
            pending = []
    if pending:
        yield pa.concat_tables(pending)
