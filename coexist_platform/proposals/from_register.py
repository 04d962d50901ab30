"""Measures a running table's size and traffic from its files and its journal."""

import time
from collections import Counter

import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.proposals.compaction_cost import Load
from coexist_platform.proposals.evidence import Traffic
from coexist_platform.table.stored import StoredTable

_MOST_CHANGES = 1_000_000
# Below this, a file is mostly its footer.
_ROWS_TO_MEASURE = 10_000


def stored_load(store: StoredTable, seen: Load | None) -> Load | None:
    """The load measured in the register, falling back on what was `seen` in the source."""
    checkpoint = store.checkpoint()
    if not checkpoint.sequence:
        return seen
    slices = store.files().current.values()
    size = sum(slice_.base_size or slice_.log_size / 5 for slice_ in slices)
    is_small = checkpoint.rows < _ROWS_TO_MEASURE
    row_size = seen.row_size if seen and is_small else size / max(1, checkpoint.rows)
    traffics = filter(None, (_traffic(store, checkpoint), seen.traffic if seen else None))
    # The journal records bursts, so prefer it unless another measurement is ten times longer.
    longest = max(traffics, key=lambda t: t.seconds * (10 if t.busy_seconds else 1), default=None)
    in_bucket = store.project.settings.storage.is_bucket
    return Load(checkpoint.rows, row_size, len(checkpoint.columns), longest, in_bucket)


def _traffic(store: StoredTable, checkpoint: Checkpoint) -> Traffic | None:
    first = max(store.journal.horizon().sequence, checkpoint.sequence - _MOST_CHANGES)
    entries = store.journal.entries(checkpoint, after=first)
    entries = entries.select(["op", "source_time_ms", "snapshot"]).drop_null()
    if not len(entries):
        return None
    changes = entries.filter(~pc.field("snapshot") & (pc.field("op") != "unchanged"))
    times = entries["source_time_ms"]
    # A file of old events says nothing of the time since its last one.
    is_live = any(stream.topic_id for stream in checkpoint.streams.values())
    end = time.time() * 1000 if is_live else pc.max(times).as_py()
    if (seconds := (end - pc.min(times).as_py()) / 1000) < 1:
        return None
    ops = Counter(changes["op"].to_pylist())
    busy = len(pc.unique(pc.divide(changes["source_time_ms"], 1000)))
    return Traffic("its journal", seconds, ops["insert"], ops["update"], ops["delete"], busy)
