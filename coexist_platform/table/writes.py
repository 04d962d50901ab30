"""Builds a `Write`: journal entries, the rows to store and the rows to delete."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.masks import codes, is_last
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.journal.files import ENTRY_SCHEMA, IMAGES, count_ops, image
from coexist_platform.table.stored import StoredTable, Write, with_partition

_BYTES_PER_COMMIT = 32 * 10**6


def written(
    lines: pa.Table,
    sides: Sequence[pa.Array],
    rows: pa.Table,
    stored: pa.Table,
    checkpoint: Checkpoint,
) -> Write:
    """`sides` indexes `rows` by entry, before and after; `stored` indexes it by key."""
    touched = pa.table({KEY: lines["key"], SEQUENCE: lines["sequence"], "row": sides[1]})
    touched = touched.filter(pc.or_(*(side.is_valid() for side in sides)))
    final = touched.filter(is_last(codes(touched[KEY].combine_chunks())))
    kept = _picked(rows, final)
    if not checkpoint.layout.partition_by:
        final = final.filter(final["row"].is_null())  # The others are overwritten where they are.
    was = stored["row"].take(pc.index_in(final[KEY], stored[KEY].combine_chunks()))
    old = _picked(rows, final.drop_columns("row").append_column("row", was))

    counts = count_ops(lines)
    advanced = checkpoint.but(
        sequence=checkpoint.sequence + len(lines),
        rows=checkpoint.rows + counts["insert"] - counts["delete"],
    )
    is_change = pc.not_equal(lines["op"], "unchanged").combine_chunks()
    for name, side in zip(IMAGES, sides, strict=True):
        shown = pc.if_else(is_change, side, None)
        lines = lines.append_column(name, image(rows.take(shown), shown.is_null()))
    return Write(advanced, lines, kept, _left_behind(old, kept, checkpoint))


def edited(
    checkpoint: Checkpoint,
    rows: pa.Table,
    edits: Mapping[str, tuple[int | None, int | None]],
    source: str | None,
    topic: str | None = None,
) -> Write:
    """A write for changes that no source event caused. `edits` has before and after indexes."""
    if not edits:
        return Write.progress_only(checkpoint)
    keys, sides = (
        pa.array(list(edits)),
        [pa.array(side, pa.int64()) for side in zip(*edits.values(), strict=True)],
    )
    ops = [
        "insert" if b is None else "delete" if a is None else "update" for b, a in edits.values()
    ]
    facts = {"source": source, "topic": topic}
    lines = journal_lines(keys, checkpoint.sequence + 1, facts) | {"op": ops}
    stored = pa.table({KEY: keys, "row": sides[0]})
    return written(pa.table(lines), sides, rows, stored, checkpoint.distrusting_before_images())


def journal_lines(keys: pa.ChunkedArray, first: int, facts: Mapping[str, Any]) -> dict[str, Any]:
    """Journal lines for these keys, still without their images."""
    lines = {
        f.name: pa.repeat(pa.scalar(facts.get(f.name), f.type), len(keys)) for f in ENTRY_SCHEMA
    }
    return lines | {"sequence": pa.array(np.arange(len(keys)) + first), "key": keys}


def remove_rows(
    store: StoredTable,
    writer: HudiWriter,
    checkpoint: Checkpoint,
    is_doomed: Callable[[pa.Table], pa.ChunkedArray],
    cause: Mapping[str, Any],
) -> Checkpoint:
    """Deletes the matching rows, in several commits if need be. Safe to rerun after a crash."""
    for doomed in in_commits(rows.filter(is_doomed(rows)) for rows in store.scan(checkpoint)):
        lines = journal_lines(doomed[KEY], checkpoint.sequence + 1, {**cause, "op": "delete"})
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
    """The picked rows, with key and sequence. Picks without a row are skipped."""
    picks = picks.drop_null()
    picked = rows.take(picks["row"])
    return picked.append_column(KEY, picks[KEY]).append_column(SEQUENCE, picks[SEQUENCE])
