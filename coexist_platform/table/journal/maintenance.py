"""Removes a journal's expired entries and merges its small files. Crash-safe at any point."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.tiers import worth_merging
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.leases import Lease
from coexist_platform.table.journal.files import WRITTEN, Journal, JournalFile
from coexist_platform.table.journal.horizon import Horizon

_LARGEST_MERGE = 64 * 10**6
_SPANS_IN_RETENTION = 20
_FILES_IN_FULL_RUN, _FILES_IN_NEWEST_RUN = 4, 100


@dataclass(frozen=True)
class _Surveyed:
    file: JournalFile
    columns: list[Column]
    size: int
    """Uncompressed, since that is what a merge needs in memory."""
    oldest_ms: int
    newest_ms: int


@dataclass(frozen=True)
class JournalPlan:
    cutoff_ms: int
    leftovers: Sequence[JournalFile] = ()
    """Files that an interrupted cleaning did not get to remove."""
    expired: Sequence[JournalFile] = ()
    to_trim: JournalFile | None = None
    merges: Sequence[Sequence[JournalFile]] = ()
    misdated_through: int = 0
    """Entries up to this one have expired, though a fast clock gave them later timestamps."""

    def __bool__(self) -> bool:
        return bool(self.leftovers or self.expired or self.to_trim or self.merges)


def plan_journal_cleaning(
    journal: Journal, checkpoint: Checkpoint, now: datetime, retention: timedelta, grace: timedelta
) -> JournalPlan:
    """Removes whole files, and trims one only if it would outlive retention by over `grace`."""
    cutoff_ms = int((now - retention).timestamp() * 1000)
    now_ms, resets = now.timestamp() * 1000, checkpoint.clock_resets
    # Either side of a clock reset may have been right, so entries are kept for the longer time.
    cutoff_ms = min([cutoff_ms, *(r.to_ms - 1 for r in resets if cutoff_ms < r.from_ms <= now_ms)])
    ahead = (reset for reset in resets if reset.from_ms > now_ms and reset.to_ms <= cutoff_ms)
    misdated = max((reset.through_sequence for reset in ahead), default=0)
    reached, leftovers, live = journal.horizon().sequence, [], []
    horizon = reached
    for file in journal.all_files():
        if file.last <= reached:
            leftovers.append(file)
        elif file.last <= checkpoint.sequence:
            with suppress(FileNotFoundError):  # Another cleaning is under way.
                live.append(_survey(file))
            reached = file.last
    expired, to_trim = [], None
    while live and (live[0].newest_ms <= cutoff_ms or live[0].file.last <= misdated):
        expired.append(live.pop(0).file)
    if live and (live[0].oldest_ms <= cutoff_ms - _ms(grace) or live[0].file.first <= horizon):
        to_trim = live.pop(0).file
    merges = list(_merges(live, _ms(retention) // _SPANS_IN_RETENTION))
    return JournalPlan(cutoff_ms, leftovers, expired, to_trim, merges, misdated)


def clean_journal(
    journal: Journal, plan: JournalPlan, checkpoint: Checkpoint, lease: Lease
) -> None:
    cut = [*plan.expired, *filter(None, [plan.to_trim])]
    if cut:
        horizon = _advance(journal.horizon(), cut, plan, checkpoint)
        horizon.write(journal.folder, lease)
        failpoint("cleaning.horizon_moved")
        if plan.to_trim and plan.to_trim.first <= horizon.sequence:
            parquet, columns = plan.to_trim.open()
            if len(kept := parquet.read().filter(pc.field("sequence") > horizon.sequence)):
                journal.save(kept, columns, lease)
        lease.remove(file.path for file in cut if file.first <= horizon.sequence)
    # After a crash, the trimmed file's remainder is listed as a leftover, but was just rewritten.
    lease.remove(f.path for f in plan.leftovers if not plan.to_trim or f.last != plan.to_trim.last)
    for files in plan.merges:
        entries = pa.concat_tables(file.open()[0].read() for file in files)
        journal.save(entries, files[0].open()[1], lease)
        failpoint("cleaning.merged")
        lease.remove(file.path for file in files)


def _advance(
    horizon: Horizon, files: Sequence[JournalFile], plan: JournalPlan, checkpoint: Checkpoint
) -> Horizon:
    marks = {m.position for stream in checkpoint.streams.values() for m in stream.marks.values()}
    last_changes = [change for change in horizon.last_changes if change[0] in marks]
    for file in files:
        names = ["sequence", WRITTEN, "source", "source_time_ms", "position", "fingerprint"]
        parquet, columns = file.open()
        entries = parquet.read(names).filter(pc.field("sequence") > horizon.sequence)
        is_recent = pc.greater(entries[WRITTEN], plan.cutoff_ms)
        is_kept = pc.and_(is_recent, pc.greater(entries["sequence"], plan.misdated_through))
        first_kept = pc.index(is_kept, True).as_py()
        if gone := entries if first_kept < 0 else entries.slice(0, first_kept):
            tied = gone.filter(pc.field("position").isin(pa.array(list(marks), pa.string())))
            last_changes += zip(*(tied[name].to_pylist() for name in names[-2:]), strict=True)
            newest = gone.group_by("source").aggregate([("source_time_ms", "max")]).drop_null()
            times = {
                source: max(time_ms, horizon.newest_ms(source))
                for source, time_ms in zip(*newest.to_pydict().values(), strict=True)
            }
            horizon = horizon.but(
                sequence=gone["sequence"][-1].as_py(),
                written_ms=gone[WRITTEN][-1].as_py(),
                width=len(columns),
                source_times_ms=horizon.source_times_ms | times,
            )
    return horizon.but(last_changes=tuple(c for c in last_changes if c[1] is not None))


def _merges(files: Sequence[_Surveyed], span_ms: int) -> Iterator[list[JournalFile]]:
    """Waits until it is worth it, so that most entries are written again only once."""
    *full, newest = _runs(files, span_ms)
    yield from ([one.file for one in run] for run in full if len(run) > _FILES_IN_FULL_RUN)
    if len(newest) >= _FILES_IN_NEWEST_RUN:
        first = next(worth_merging([one.size for one in newest]), 0)
        yield [one.file for one in newest[first:]]


def _runs(files: Sequence[_Surveyed], span_ms: int) -> Iterator[list[_Surveyed]]:
    run: list[_Surveyed] = []
    size = 0
    for file in files:
        if run and not (
            file.columns == run[0].columns
            and file.file.first == run[-1].file.last + 1
            and abs(file.newest_ms - run[0].oldest_ms) <= span_ms
            and size + file.size <= _LARGEST_MERGE
        ):
            yield run
            run, size = [], 0
        run.append(file)
        size += file.size
    yield run


def _survey(file: JournalFile) -> _Surveyed:
    parquet, columns = file.open()
    groups = [parquet.metadata.row_group(n) for n in range(parquet.num_row_groups)]
    written = [group.column(group.num_columns - 1).statistics for group in groups]
    size = sum(group.total_byte_size for group in groups)
    return _Surveyed(file, columns, size, min(w.min for w in written), max(w.max for w in written))


def _ms(duration: timedelta) -> int:
    return duration // timedelta(milliseconds=1)
