"""Failpoints: named steps at which a test can have a process killed or frozen.

They do nothing unless COEXIST_FAILURE_POINTS names a folder. A file there, named after a point,
holds a signal's name and a delay in seconds. The first process to pass takes the file, and signals
itself.
"""

import os
import signal
from contextlib import suppress
from pathlib import Path
from threading import Timer
from typing import Literal

VARIABLE = "COEXIST_FAILURE_POINTS"

Failpoint = Literal[
    "ingest.ledger_written",
    "ingest.journaled",
    "ingest.conflicts_written",
    "ingest.committed",
    "write.staged",
    "write.announced",
    "write.returned",
    "compaction.scheduled",
    "compaction.paid_for",
    "compaction.finished",
    "compaction.rewritten",
    "cleaning.requested",
    "cleaning.deleted",
    "cleaning.horizon_moved",
    "cleaning.merged",
    "cleaning.archived",
    "rebuild.built",
    "rebuild.marked_whole",
    "rebuild.old_table_gone",
    "rebuild.swapped",
    "erasure.requested",
    "erasure.rows_hidden",
    "erasure.journal_redacted",
    "erasure.receipt_chained",
    "erasure.purged",
    "handover.locked",
    "handover.recorded",
    "write_back.numbered",
    "write_back.delivered",
    "write_back.renumbered",
]


def failpoint(point: Failpoint) -> None:
    if folder := os.environ.get(VARIABLE):
        with suppress(FileNotFoundError):
            taken = Path(folder, point).rename(Path(folder, f"{point}@{os.getpid()}"))
            name, delay = taken.read_text().split()
            (timer := Timer(float(delay), os.kill, [os.getpid(), signal.Signals[name]])).start()
            if not float(delay):
                timer.join()
