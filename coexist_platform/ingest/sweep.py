"""After a source has sent all its rows again, removes the stored rows that were not among them."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.ingest.history import is_of
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.owners import Owners, with_handovers
from coexist_platform.ingest.routing import UNRECORDED
from coexist_platform.table.hudi.writer import HudiWriter
from coexist_platform.table.journal.conflicts import EXISTENCE
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.writes import remove_rows


def sweep(store: StoredTable, writer: HudiWriter, since: int) -> Checkpoint:
    """Returns the checkpoint to commit, which says that the table is whole again."""
    source, before = store.spec.source_name, store.checkpoint()
    stream, is_exact = before.stream(source), True
    if store.spec.append_only:
        # Rows that came between the request and the snapshot are in the snapshot too.
        start = max(since, stream.snapshot.since_sequence if stream.snapshot else 0)
        since = start if len(stream.offsets) == 1 else since
        is_exact = since == start and stream.backfill != "due"
    doomed = not_resent(store, before, since, pc.scalar(True))
    after = remove_rows(store, writer, before, doomed, {"source": source})
    stream = stream.with_rows_left_out(0).but(
        is_whole=True,
        awaits_snapshot=False,
        unlogged=(),
        backfill="done" if is_exact else "due",
    )
    known = {name: one for name, one in stream.physical_tables.items() if name != UNRECORDED}
    return after.with_stream(source, stream.but(physical_tables=known))


def not_resent(
    store: StoredTable, checkpoint: Checkpoint, since: int, is_current: pc.Expression
) -> Callable[[pa.Table], pa.ChunkedArray]:
    """Tests for rows that no such entry after `since` has written."""
    if not store.spec.has_several_sources:
        stale = _stale(store, checkpoint, since, is_current)
        return lambda rows: pc.or_(
            pc.less_equal(rows[SEQUENCE], since), pc.is_in(rows[SEQUENCE], stale)
        )
    # Only rows whose existence this source owns. Unchanged rows keep their sequence, so go by key.
    owners = Owners(store.spec, with_handovers(store.spec, checkpoint, store.ledger)[0])
    entries = store.journal.between(
        since,
        checkpoint.sequence,
        ["sequence", "op", "key", "source", "position", "source_time_ms"],
        (is_of(store.spec) | (pc.field("op") == "insert")) & is_current,
    )
    named = pa.chunked_array(
        [chunk for piece in entries for chunk in piece["key"].chunks], pa.string()
    )

    def is_doomed(rows: pa.Table) -> pa.ChunkedArray:
        cells, is_named = Cells(rows, checkpoint.columns), pc.is_in(rows[KEY], named).to_pylist()
        doomed = [
            not was and owners.of(EXISTENCE, cells.texts(n)) == store.spec.source_name
            for n, was in enumerate(is_named)
        ]
        return pa.chunked_array([doomed], pa.bool_())

    return is_doomed


def _stale(
    store: StoredTable, checkpoint: Checkpoint, since: int, is_current: pc.Expression
) -> pa.Array:
    """The sequences of the other entries, but for keys that have a current one too."""
    others = store.journal.entries(checkpoint, ~is_current, since)
    if len(others):
        is_theirs = pc.field("key").isin(others["key"].combine_chunks())
        named = store.journal.entries(checkpoint, is_current & is_theirs, since)["key"]
        others = others.filter(pc.invert(pc.is_in(others["key"], named.combine_chunks())))
    return others["sequence"].combine_chunks()
