"""Turns a batch's entries into a write, with each journal line's provenance."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.names import KEY
from coexist_platform.ingest.batch import Applied
from coexist_platform.ingest.lookup import Earlier
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.table.journal.files import IMAGES
from coexist_platform.table.stored import Write
from coexist_platform.table.writes import journal_lines, written

_AS_DECODED = ("transaction", "topic", "partition", "offset", "position", "step")


def assemble(applied: Applied, earlier: Earlier, source: str) -> Write:
    changes, entries, rows, checkpoint, _, conflicts, _ = applied
    if not len(entries):
        return replace(Write.progress_only(checkpoint), conflicts=conflicts)
    numbers, keys = entries["change"].to_numpy(), entries["key"]
    lines = journal_lines(keys, checkpoint.sequence + 1, {"source": source})
    if not checkpoint.layout.key:
        keys = pc.coalesce(keys, lines["sequence"].cast(pa.string()))
    # An erased person's change is journaled without its key.
    keys, identities = pc.if_else(pc.equal(keys, ""), None, keys), changes["identity"].take(numbers)
    lines |= {name: column.take(numbers) for name, column in provenance(changes).items()}
    lines |= {
        "op": entries["op"],
        "key": keys,
        "source_key": pc.if_else(pc.equal(identities, keys), None, identities),
        "fingerprint": changes["fingerprint"].take(numbers),
    }
    known_ms = 0 if len(checkpoint.streams) > 1 else checkpoint.source_time_ms or 0
    newest_ms = max(known_ms, pc.max(lines["source_time_ms"]).as_py() or 0)
    write = written(
        pa.table(lines),
        [entries[image].combine_chunks() for image in IMAGES],
        rows,
        pa.table({KEY: earlier.keys, "row": earlier.rows}),
        checkpoint.but(source_time_ms=newest_ms or checkpoint.source_time_ms),
    )
    return replace(write, conflicts=conflicts)


def provenance(changes: ChangeBatch) -> dict[str, pa.Array]:
    """The journal's columns that say where each change came from."""
    columns = {name: changes[name] for name in _AS_DECODED}
    return columns | {
        "source_time_ms": changes["time_ms"],
        "snapshot": pa.array(changes.are(Op.SNAPSHOT)),
    }
