from collections import Counter
from dataclasses import dataclass, field

from coexist_platform.core.checkpoint import Checkpoint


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
