"""Turns a batch's entries into what is written: journal lines, final rows and deletes."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from coexist_platform.debezium.events import Event, Op
from coexist_platform.ingest.batch import Entry
from coexist_platform.ingest.store import Write, with_partition
from coexist_platform.journal.files import ENTRY_SCHEMA, IMAGES, image
from coexist_platform.model.arrow import plain_values
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE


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
    first = checkpoint.sequence + 1
    final = {
        entry.key: (first + n, entry.after)
        for n, entry in enumerate(entries)
        if (entry.before, entry.after) != (None, None)
    }
    written = _keyed(rows, [(k, s, row) for k, (s, row) in final.items() if row is not None])
    gone = [(key, sequence, stored[key]) for key, (sequence, _) in final.items() if key in stored]
    deleted = _left_behind(_keyed(rows, gone), written, checkpoint)
    times = [entry.change.event.origin.time_ms or 0 for entry in entries]
    advanced = checkpoint.but(
        sequence=checkpoint.sequence + len(entries),
        rows=checkpoint.rows + sum((e.op == "insert") - (e.op == "delete") for e in entries),
        source_time_ms=max(
            0 if len(checkpoint.streams) > 1 else checkpoint.source_time_ms or 0, *times
        )
        or checkpoint.source_time_ms,
    )
    return Write(advanced, _journal_lines(entries, rows, first, source), written, deleted)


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
        picks = zip(edits, range(first, first + len(edits)), numbers, strict=True)
        keyed.append(_keyed(rows, [pick for pick in picks if pick[2] is not None]))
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
    return lines | {"sequence": pa.array(range(first, first + len(keys)), pa.int64()), "key": keys}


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
    overwritten = set(_places(written, checkpoint))
    stays = [place not in overwritten for place in _places(old, checkpoint)]
    return old.filter(pa.array(stays, pa.bool_()))


def _places(rows: pa.Table, checkpoint: Checkpoint) -> list[tuple[str, ...]]:
    placed = with_partition(rows, checkpoint)
    parts = [placed[name].to_pylist() for name in (KEY, PARTITION) if name in placed.column_names]
    return list(zip(*parts, strict=True))


def _keyed(rows: pa.Table, picks: Sequence[tuple[str, int, int]]) -> pa.Table:
    keys, sequences, numbers = zip(*picks, strict=True) if picks else ((), (), ())
    return (
        _take(rows, numbers)
        .append_column(KEY, pa.array(keys, pa.string()))
        .append_column(SEQUENCE, pa.array(sequences, pa.int64()))
    )


def _journal_lines(entries: Sequence[Entry], rows: pa.Table, first: int, source: str) -> pa.Table:
    lines = [
        provenance(entry.change.event, source)
        | {"sequence": first + n, "op": entry.op, "fingerprint": entry.change.fingerprint}
        | _naming(entry)
        for n, entry in enumerate(entries)
    ]
    table = pa.Table.from_pylist(lines, ENTRY_SCHEMA)
    for name in ("before", "after"):
        numbers = [None if e.op == "unchanged" else getattr(e, name) for e in entries]
        absent = pa.array([number is None for number in numbers])
        table = table.append_column(name, image(_take(rows, numbers), absent))
    return table


def _naming(entry: Entry) -> dict[str, str | None]:
    identity = None if entry.change.identity == entry.key else entry.change.identity
    return {"key": entry.key, "source_key": identity} if entry.key else {}


def _take(values: pa.Table | pa.ChunkedArray, numbers: Sequence[int | None]) -> Any:
    return values.take(pa.array(numbers, pa.int64()))
