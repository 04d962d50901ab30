"""Step 4. Records a batch's dead letters and erased keys in the ledger, and then commits it."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow.compute as pc

from coexist_platform.ingest.progress import Progress
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.ingest.suppression import Suppressed
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.dead_letters import DeadLetter
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.files import count_ops
from coexist_platform.table.stored import Write, Writer

_COUNTED = {"insert": "inserted", "update": "updated", "delete": "deleted"}


@dataclass(frozen=True)
class Ready:
    """A resolved batch. Its write's checkpoint has moved past its records."""

    write: Write
    letters: Sequence[DeadLetter]
    cured: Sequence[int]
    """Dead letters that a failed try at these records left, and that can be read after all."""
    notices: Sequence[str]
    echoes: Sequence[tuple[int, int]]
    suppressed: Suppressed
    counts: Counter[str]
    backlog: int


def commit(stream: SourceStream, writer: Writer, ready: Ready) -> Progress:
    notices = _note_in_ledger(stream.ledger, stream.spec, ready)
    with stream.suppression.recording(ready.suppressed):
        failpoint("ingest.ledger_written")
        stream.store.commit(writer, ready.write)
    return _progress(stream.spec.name, ready, notices)


def commit_first_load(stream: SourceStream, writer: Writer, batches: Iterable[Ready]) -> Progress:
    """A first snapshot goes into one commit, since only a first commit can write base files."""
    parts = []

    def writes(until_committed: ExitStack) -> Iterator[Write]:
        for ready in batches:
            stream.require_current()
            notices = _note_in_ledger(stream.ledger, stream.spec, ready)
            until_committed.enter_context(stream.suppression.recording(ready.suppressed))
            failpoint("ingest.ledger_written")
            parts.append(_progress(stream.spec.name, ready, notices))
            yield ready.write
        stream.require_current()

    with ExitStack() as stack:
        stream.store.load(writer, writes(stack))
    total = sum(parts[1:], parts[0])
    total.counts["commits"] = 1
    return total


def _note_in_ledger(ledger: Ledger, spec: TableSpec, ready: Ready) -> list[str]:
    """Returns the notices that are new."""
    ledger.dead_letters.add(ready.letters)
    if ready.cured:
        ledger.dead_letters.close(ready.cured, "replayed")
    ledger.write_backs.note_echoes(spec, ready.echoes)
    return ledger.notices.add(spec.name, ready.notices)


def _progress(table: str, ready: Ready, notices: Sequence[str]) -> Progress:
    entries, counts, lag = ready.write.entries, ready.counts + Counter(commits=1), None
    if len(entries):
        ops = count_ops(entries)
        counts.update({counted: ops[op] for op, counted in _COUNTED.items() if ops[op]})
        if oldest_ms := pc.min(entries["source_time_ms"]).as_py():
            lag = max(0, time.time() - oldest_ms / 1000)
    return Progress(table, ready.write.checkpoint, counts, ready.backlog, lag, tuple(notices))
