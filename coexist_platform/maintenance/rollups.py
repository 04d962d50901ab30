"""Computes a table's metrics rollups from its files, before cleaning removes them.

Measuring this way costs ingest nothing, and counts the writes of other programs too.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from coexist_platform.core.point import AskedTime, from_ms, instant_moment
from coexist_platform.core.rollup import PERIOD, STEPS_IN_A_DOUBLING, Rollup, RollupMark, Written
from coexist_platform.io.locations import Location, walk
from coexist_platform.table.hudi.file_groups import data_files
from coexist_platform.table.hudi.timeline import WRITES, all_instants
from coexist_platform.table.journal.files import WRITTEN
from coexist_platform.table.stored import StoredTable

_FIELDS = ["sequence", "op", "snapshot", "source_time_ms", WRITTEN]
# A file's time comes from a coarser clock than ours, and an object's from another machine's.
_CLOCK_TICK, _BUCKETS_TICK = 0.02, 3


def roll_up(store: StoredTable) -> None:
    old = store.ledger.rollups.mark(store.name)
    tick = _BUCKETS_TICK if store.project.settings.storage.is_bucket else _CLOCK_TICK
    now = time.time() - tick
    # A data file may still be growing until its instant completes.
    pending = [_ms(i.time) / 1000 - tick for i in store.table.pending(*WRITES, "compaction")]
    # Read last, so that it covers every commit that began before both of those.
    if (commit := store.table.last_commit()) is None:
        return
    new = RollupMark(
        sequence=commit.checkpoint.sequence,
        data_files=max(old.data_files, min([now, *pending])),
        other_files=max(old.other_files, now),
    )
    sweep = _Sweep(store, old, new)
    ages, written = sweep.ages(), sweep.written()
    periods = {
        start: Rollup(ages=ages[start], written=written[start]) for start in {*ages, *written}
    }
    began = old.began or sweep.first_completion or now
    store.ledger.rollups.add(store.name, periods, old, new.but(began=began))


def roll_up_before_removal(store: StoredTable) -> None:
    """Rolls up, ignoring failures: metrics must never block a deletion."""
    with suppress(Exception):
        roll_up(store)


class _File(NamedTuple):
    kind: Written
    size: int
    modified: float
    known_ms: int | None


class _Sweep:
    """Starts at the last commit whose files were all counted, which may be before `old.sequence`.

    A file's own time decides which sweep counts it. The timeline or the journal, if either knows
    the file, decides its commit, since the storage keeps another clock. Their times are in whole
    milliseconds.
    """

    def __init__(self, store: StoredTable, old: RollupMark, new: RollupMark) -> None:
        self._store, self._old, self._new = store, old, new
        counted = store.table.commit_at(AskedTime(from_ms(int(old.data_files * 1000))))
        since = counted.instant if counted else ""
        instants = all_instants(store.table.path, since, metadata=False)
        self._completed = {i: _ms(i.completed) for i in instants if i.completed}
        action = "deltacommit" if store.spec.type == "merge_on_read" else "commit"
        self._completions = np.sort([at for i, at in self._completed.items() if i.action == action])
        is_rebuilt = not counted and old.began is not None and old.began <= old.data_files
        # After a rebuild, the first commit is not the one that made older entries readable.
        self._first_trusted = int(is_rebuilt)
        after = counted.checkpoint.sequence if counted else old.sequence if is_rebuilt else 0
        self._after = min(after, old.sequence, new.sequence)
        self._with_snapshots: set[int] = set()
        self._journaled: dict[int, int] = {}

    @property
    def first_completion(self) -> float | None:
        return int(self._completions[0]) / 1000 if len(self._completions) else None

    def ages(self) -> defaultdict[int, Counter[int]]:
        """Latency histograms by period, from source commit to the Hudi commit's completion."""
        found = defaultdict[int, Counter[int]](Counter)
        journal = self._store.journal
        after = max(self._after, journal.horizon().sequence)
        for piece in journal.between(after, self._new.sequence, _FIELDS):
            self._journaled[piece["sequence"][0].as_py()] = piece[WRITTEN][0].as_py()
            entries = piece.select(_FIELDS).drop_null()
            commits = self._commits_of(entries[WRITTEN].to_numpy())
            is_snapshot = entries["snapshot"].to_numpy()
            self._with_snapshots.update(np.unique(commits[is_snapshot]).tolist())
            is_change = pc.not_equal(entries["op"], "unchanged").to_numpy() & ~is_snapshot
            is_change &= entries["sequence"].to_numpy() > self._old.sequence
            is_change &= (commits >= self._first_trusted) & (commits < len(self._completions))
            readable = self._completions[commits[is_change]]
            waits = readable - entries["source_time_ms"].to_numpy()[is_change]
            steps = np.rint(np.log2(np.maximum(waits, 1)) * STEPS_IN_A_DOUBLING)
            pairs = np.stack([readable // 1000 // PERIOD * PERIOD, steps], axis=1).astype(np.int64)
            for (start, step), times in zip(
                *np.unique(pairs, axis=0, return_counts=True), strict=True
            ):
                found[int(start)][int(step)] += int(times)
        return found

    def written(self) -> defaultdict[int, Counter[Written]]:
        """Bytes written by period. Call after `ages`, which finds the snapshot commits."""
        found = defaultdict[int, Counter[Written]](Counter)
        for kind, size, modified, known_ms in (*self._table_files(), *self._journal_files()):
            ms = known_ms or int(modified * 1000)
            is_load = int(self._commits_of(np.array([ms]))[0]) in self._with_snapshots
            found[ms // 1000 // PERIOD * PERIOD]["snapshots" if is_load else kind] += size
        return found

    def _table_files(self) -> Iterator[_File]:
        table, old, new = self._store.table.path, self._old, self._new
        data = {file.path: file for file in data_files(table)}
        by_instant = {i.time: at for i, at in self._completed.items() if i.is_write}
        by_path = {i.content: at for i, at in self._completed.items()}
        for path, at, size in _files_in(table):
            if not (file := data.get(path)):
                if old.other_files < at <= new.other_files:
                    yield _File("bookkeeping", size, at, by_path.get(path))
            elif old.data_files < at <= new.data_files:
                # A log merge links a base file under a later instant's name.
                known_ms = by_instant.get(file.since if file.is_base else file.instant)
                yield _File("base_files" if file.is_base else "logs", size, at, known_ms)

    def _journal_files(self) -> Iterator[_File]:
        journal, old, new = self._store.journal, self._old, self._new
        ranges = {file.path: file for file in journal.all_files()}
        for path, at, size in _files_in(journal.folder):
            is_new, known_ms = at > old.other_files, None
            if file := ranges.get(path):
                # Counted only once committed, since the commit shows if it is a snapshot.
                is_new = file.last <= new.sequence and (is_new or file.first > old.sequence)
                known_ms = self._journaled.get(file.first)
            if is_new and at <= new.other_files:
                yield _File("journal", size, at, known_ms)

    def _commits_of(self, times: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(self._completions, times)


def _ms(instant: str) -> int:
    return AskedTime(instant_moment(instant)).ms


def _files_in(folder: Location) -> Iterator[tuple[Location, float, int]]:
    """A file with several names comes once, and an empty one not at all."""
    seen = set()
    for path in (path for path in walk(folder) if not path.name.endswith(".draft")):
        with suppress(FileNotFoundError):
            facts = path.stat()
            if facts.st_size and (file := getattr(facts, "st_ino", path)) not in seen:
                seen.add(file)
                yield path, facts.st_mtime, facts.st_size
