import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.table.journal.files import count_ops
from coexist_platform.table.stored import Write

_COUNTED = {"insert": "inserted", "update": "updated", "delete": "deleted"}


@dataclass(frozen=True)
class Progress:
    """What one or more commits did to a table."""

    table: str
    checkpoint: Checkpoint
    counts: Counter[str] = field(default_factory=Counter)
    """Of records, commits, bytes_written, and what became of the changes."""
    backlog: int = 0
    """Records still to read, as of the last commit."""
    lag_seconds: float | None = None
    """From the source's commit of the last batch's oldest change until it could be read."""
    notices: tuple[str, ...] = ()
    waits_for: str | None = None

    def __add__(self, later: "Progress") -> "Progress":
        lag = self.lag_seconds if later.lag_seconds is None else later.lag_seconds
        counts, notices = self.counts + later.counts, self.notices + later.notices
        return Progress(self.table, later.checkpoint, counts, later.backlog, lag, notices)


def progress_of(table: str, write: Write, counts: Counter[str], notices: Iterable[str]) -> Progress:
    """To be asked just after the commit."""
    counts, lag = Counter({**counts, "commits": 1}), None
    if len(write.entries):
        ops = count_ops(write.entries)
        counts.update({counted: ops[op] for op, counted in _COUNTED.items() if ops[op]})
        if oldest_ms := pc.min(write.entries["source_time_ms"]).as_py():
            lag = max(0, time.time() - oldest_ms / 1000)
    return Progress(table, write.checkpoint, counts, lag_seconds=lag, notices=tuple(notices))
