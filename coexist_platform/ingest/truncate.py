"""Applies a truncate. It is a batch by itself, since it removes rows that no event names."""

import math
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Moment, Stream
from coexist_platform.core.errors import StopReason, TableStopped, accept_command
from coexist_platform.core.names import SEQUENCE
from coexist_platform.core.records import Record
from coexist_platform.ingest.assemble import provenance
from coexist_platform.ingest.batch import Override
from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.routing import (
    is_shared_with_others,
    rows_from,
    unknown_rows,
    with_servers,
)
from coexist_platform.sources.debezium.changes import ChangeBatch
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.stored import StoredTable, Write
from coexist_platform.table.writes import remove_rows


def apply_truncate(
    store: StoredTable, writer: HudiWriter, changes: ChangeBatch, start: Stream, override: Override
) -> Progress:
    """Removes its table's rows, but for those that other partitions have written after it."""
    spec, before, record = store.spec, store.checkpoint(), changes.record(0)
    info = changes.groups[changes["group"][0].as_py()].info
    changes, start = with_servers(changes, start)
    cause = {name: column[0].as_py() for name, column in provenance(changes).items()}
    position, time_ms = cause["position"], cause["source_time_ms"]
    is_shared = is_shared_with_others(spec, before.rows, start, info)
    if (is_its := rows_from(store, before, info)) is None:
        return _pass_over(store, writer, changes, start, override)
    _require_allowed(store, record, time_ms, override)
    spared = pa.array([], pa.int64())
    if position:
        written_ms, later = pc.field("source_time_ms"), pc.field("position") > position
        if time_ms:
            later = (later & (written_ms >= time_ms)) | (written_ms > time_ms)
        spared = store.journal.entries(before, later)["sequence"].combine_chunks()
    emptied = remove_rows(
        store,
        writer,
        before,
        lambda rows: pc.and_not(is_its(rows), pc.is_in(rows[SEQUENCE], spared)),
        cause | {"source": spec.source_name},
    )
    stream, moment = start.after([record]), Moment(position, time_ms or 0)
    if is_shared:
        stream = stream.with_physical_table(info.physical_table, truncate=moment)
    else:
        stream = stream.but(truncate=moment)
    checkpoint = emptied.with_stream(spec.source_name, stream)
    store.commit(writer, Write.progress_only(checkpoint))
    counts = Counter(records=1, commits=1, deleted=before.rows - checkpoint.rows)
    return Progress(spec.name, checkpoint, counts)


def _pass_over(
    store: StoredTable, writer: HudiWriter, changes: ChangeBatch, start: Stream, override: Override
) -> Progress:
    spec, record = store.spec, changes.record(0)
    if not override.passes(StopReason.UNKNOWN_ROWS):
        cause = (
            "One of the tables that are routed into this topic was truncated, and the records' "
            "keys do not say which rows came from it."
        )
        raise unknown_rows(spec, record.address, cause, "keep them all")
    stream = start.after([record]).but(is_whole=False)
    checkpoint = store.checkpoint().with_stream(spec.source_name, stream)
    store.commit(writer, Write.progress_only(checkpoint))
    return Progress(spec.name, checkpoint, Counter(records=1, commits=1))


def _require_allowed(
    store: StoredTable, record: Record, time_ms: int | None, override: Override
) -> None:
    spec = store.spec
    if store.journal.horizon().newest_ms(spec.source_name) >= (time_ms or math.inf) + 1:
        if not override.passes(StopReason.EXPIRED_JOURNAL):
            raise TableStopped(
                StopReason.EXPIRED_JOURNAL,
                record.address,
                "The source table was truncated, and the journal no longer shows which rows "
                "came after that.",
                f"Run `coexist resnapshot {spec.name}`.",
            )
    elif spec.on_truncate == "stop" and not override.passes(StopReason.TRUNCATE):
        raise TableStopped(
            StopReason.TRUNCATE,
            record.address,
            "The source table was truncated.",
            f"To empty the register's table too, run {accept_command(spec.name)}. To decide "
            f"for good, put `on_truncate: apply` or `on_truncate: ignore` in {spec.file}.",
        )
