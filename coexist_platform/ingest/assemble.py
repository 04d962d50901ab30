"""Turns a batch's entries into what is written: journal lines, final rows and deletes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.ingest.batch import Entry
from coexist_platform.sources.debezium.events import Event, Op
from coexist_platform.table.journal.files import ENTRY_SCHEMA, IMAGES, count_ops, image
from coexist_platform.table.stored import Write, with_partition


def equal_images(
    entries: Sequence[Entry], among: Sequence[int], rows: pa.Table, columns: Sequence[Column]
) -> set[int]:
    """Those of the given entries whose row is the same after as before."""
    equal = list(among)
    for column in columns:
        befores = _take(rows[column.name], [entries[n].before for n in equal])
        afters = _take(rows[column.name], [entries[n].after for n in equal])
        if not befores.equals(afters):
            pairs = zip(*(plain_values(v, column.type) for v in (befores, afters)), strict=True)
            equal = [n for n, (a, b) in zip(equal, pairs, strict=True) if repr(a) == repr(b)]
    return set(equal)


def assemble(
    entries: Sequence[Entry],
    rows: pa.Table,
    stored: Mapping[str, int],
    checkpoint: Checkpoint,
    source: str,
) -> Write:
    if not entries:
        return Write.progress_only(checkpoint)
    lines = [
        provenance(entry.change.event, source)
        | {"sequence": sequence, "op": entry.op, "fingerprint": entry.change.fingerprint}
        | _naming(entry)
        for sequence, entry in enumerate(entries, checkpoint.sequence + 1)
    ]
    sides = [pa.array([getattr(entry, name) for entry in entries], pa.int64()) for name in IMAGES]
    numbered = {
        KEY: pa.array(list(stored), pa.string()),
        "row": pa.array(list(stored.values()), pa.int64()),
    }
    table = pa.Table.from_pylist(lines, ENTRY_SCHEMA)
    return assemble_lines(table, sides, rows, pa.table(numbered), checkpoint)


def assemble_lines(
    lines: pa.Table,
    sides: Sequence[pa.Array],
    rows: pa.Table,
    stored: pa.Table,
    checkpoint: Checkpoint,
) -> Write:
    """`sides` has each line's row before, and after. `stored` has each key's row in the table."""
    touched = pa.table({KEY: lines["key"], SEQUENCE: lines["sequence"], "row": sides[1]})
    touched = touched.filter(pc.or_(*(side.is_valid() for side in sides)))
    lasts = touched.group_by(KEY, use_threads=False).aggregate([(SEQUENCE, "max")])
    final = touched.filter(pc.is_in(touched[SEQUENCE], lasts[f"{SEQUENCE}_max"].combine_chunks()))
    written = _picked(rows, final)
    was = stored["row"].take(pc.index_in(final[KEY], stored[KEY].combine_chunks()))
    old = final.drop_columns("row").append_column("row", was)
    if not checkpoint.layout.partition_by:
        old = old.filter(final["row"].is_null())  # The others are overwritten where they are.
    deleted = _left_behind(_picked(rows, old), written, checkpoint)

    counts = count_ops(lines)
    known_ms = 0 if len(checkpoint.streams) > 1 else checkpoint.source_time_ms or 0
    newest_ms = max(known_ms, pc.max(lines["source_time_ms"]).as_py() or 0)
    advanced = checkpoint.but(
        sequence=checkpoint.sequence + len(lines),
        rows=checkpoint.rows + counts["insert"] - counts["delete"],
        source_time_ms=newest_ms or checkpoint.source_time_ms,
    )
    is_change = pc.not_equal(lines["op"], "unchanged").combine_chunks()
    for name, side in zip(IMAGES, sides, strict=True):
        shown = pc.if_else(is_change, side, None)
        lines = lines.append_column(name, image(rows.take(shown), shown.is_null()))
    return Write(advanced, lines, written, deleted)


def edited(
    checkpoint: Checkpoint,
    rows: pa.Table,
    edits: Mapping[str, tuple[int | None, int | None]],
    source: str | None,
) -> Write:
    """Changes that no event has told of. Each key has its row before, and its row after."""
    if not edits:
        return Write.progress_only(checkpoint)
    first, sides = checkpoint.sequence + 1, list(zip(*edits.values(), strict=True))
    lines = unprompted_lines(pa.chunked_array([list(edits)]), first, {"source": source})
    ops = [
        "insert" if b is None else "delete" if a is None else "update" for b, a in edits.values()
    ]
    lines["op"], keyed = pa.array(ops), []
    for name, numbers in zip(IMAGES, sides, strict=True):
        lines[name] = image(_take(rows, numbers), pa.array([number is None for number in numbers]))
        picks = {
            KEY: lines["key"],
            SEQUENCE: lines["sequence"],
            "row": pa.array(numbers, pa.int64()),
        }
        keyed.append(_picked(rows, pa.table(picks)))
    advanced = checkpoint.doubting_sources().but(
        sequence=checkpoint.sequence + len(edits),
        rows=checkpoint.rows + ops.count("insert") - ops.count("delete"),
    )
    return Write(advanced, pa.table(lines), keyed[1], _left_behind(keyed[0], keyed[1], checkpoint))


def unprompted_lines(keys: pa.ChunkedArray, first: int, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Journal lines for these keys, still without their images."""
    lines = {
        f.name: pa.repeat(pa.scalar(facts.get(f.name), f.type), len(keys)) for f in ENTRY_SCHEMA
    }
    return lines | {"sequence": pa.array(np.arange(len(keys)) + first), "key": keys}


def provenance(event: Event, source: str) -> dict[str, Any]:
    """A journal line's account of where its change came from."""
    record, origin = event.record, event.origin
    return {
        "source": source,
        "transaction": origin.transaction,
        "source_time_ms": origin.time_ms,
        "snapshot": event.op is Op.SNAPSHOT,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "position": origin.position,
        "step": origin.step,
    }


def _left_behind(old: pa.Table, written: pa.Table, checkpoint: Checkpoint) -> pa.Table:
    """Stored rows that nothing overwrites: deleted, or moved to another partition."""
    if not (len(old) and len(written)):
        return old
    is_overwritten = pc.is_in(_places(old, checkpoint), _places(written, checkpoint))
    return old.filter(pc.invert(is_overwritten))


def _places(rows: pa.Table, checkpoint: Checkpoint) -> pa.Array:
    placed = with_partition(rows, checkpoint)
    parts = (placed[name] for name in (PARTITION, KEY) if name in placed.column_names)
    return pc.binary_join_element_wise(*parts, "/").combine_chunks()


def _picked(rows: pa.Table, picks: pa.Table) -> pa.Table:
    """Each with its key and sequence. A pick that names no row is passed over."""
    picks = picks.drop_null()
    picked = rows.take(picks["row"])
    return picked.append_column(KEY, picks[KEY]).append_column(SEQUENCE, picks[SEQUENCE])


def _naming(entry: Entry) -> dict[str, str | None]:
    identity = None if entry.change.identity == entry.key else entry.change.identity
    return {"key": entry.key, "source_key": identity} if entry.key else {}


def _take(values: pa.Table | pa.ChunkedArray, numbers: Sequence[int | None]) -> Any:
    return values.take(pa.array(numbers, pa.int64()))
