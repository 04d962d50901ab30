"""Computes a table's metrics rollups from its files, before cleaning removes them.

Measuring this way costs ingest nothing, and counts the writes of other programs too.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from coexist_platform.core.point import from_ms, instant_moment, instant_time
from coexist_platform.core.rollup import PERIOD, STEPS_IN_A_DOUBLING, Rollup, RollupMark, Written
from coexist_platform.io.locations import Location, walk
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.file_groups import data_files
from coexist_platform.table.hudi.timeline import WRITES, active_instants, all_instants
from coexist_platform.table.journal.files import WRITTEN
from coexist_platform.table.stored import StoredTable

_FIELDS = ["sequence", "op", "snapshot", "source_time_ms", WRITTEN]
# A file's time comes from a coarser clock than ours, and an object's from another machine's.
_CLOCK_TICK, _BUCKETS_TICK = 0.02, 3


def roll_up(store: StoredTable) -> None:
    old = store.ledger.rollups.mark(store.name)
    now = time.time() - (_BUCKETS_TICK if store.project.settings.storage.is_bucket else _CLOCK_TICK)
    # A data file may still be growing until its instant completes.
    pending = [
        instant_moment(i.time).timestamp() for i in store.table.pending(*WRITES, "compaction")
    ]
    # Read last, so that it covers every commit that began before both of those.
    if (commit := store.table.last_commit()) is None:
        return
    new = RollupMark(
        sequence=commit.checkpoint.sequence,
        data_files=max(old.data_files, min([now, *pending])),
        other_files=max(old.other_files, now),
    )
    sweep = _Sweep(store, store.spec, old, new)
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


class _Sweep:
    def __init__(
        self, store: StoredTable, spec: TableSpec, old: RollupMark, new: RollupMark
    ) -> None:
        self._store, self._old, self._new = store, old, new
        since = instant_time(from_ms(int(old.data_files * 1000))) if old.data_files else ""
        action = "deltacommit" if spec.type == "merge_on_read" else "commit"
        commits = all_instants(store.table.path, since, metadata=False)
        ends = (i.completed for i in commits if i.action == action and i.completed)
        self._completions = np.sort([instant_moment(end).timestamp() for end in ends])
        self._with_snapshots: set[int] = set()
        # After a rebuild, the first commit is not the one that made older entries readable.
        earlier = all_instants(store.table.path, until=since, metadata=False)
        self._first_trusted = int(bool(since) and next(earlier, None) is None)

    @property
    def first_completion(self) -> float | None:
        return float(self._completions[0]) if len(self._completions) else None

    def ages(self) -> defaultdict[int, Counter[int]]:
        """Latency histograms by period, from source commit to the Hudi commit's completion."""
        found = defaultdict[int, Counter[int]](Counter)
        journal, through = self._store.journal, self._new.sequence
        after = max(min(self._old.sequence, through), journal.horizon().sequence)
        for piece in journal.between(after, through, _FIELDS):
            entries = piece.select(_FIELDS).drop_null()
            commits = self._commits_of(entries[WRITTEN].to_numpy() / 1000)
            is_snapshot = entries["snapshot"].to_numpy()
            self._with_snapshots.update(np.unique(commits[is_snapshot]).tolist())
            is_change = pc.not_equal(entries["op"], "unchanged").to_numpy() & ~is_snapshot
            is_change &= (commits >= self._first_trusted) & (commits < len(self._completions))
            readable = self._completions[commits[is_change]]
            waits = readable * 1000 - entries["source_time_ms"].to_numpy()[is_change]
            steps = np.rint(np.log2(np.maximum(waits, 1)) * STEPS_IN_A_DOUBLING)
            pairs = np.stack([readable // PERIOD * PERIOD, steps], axis=1).astype(np.int64)
            for (start, step), times in zip(
                *np.unique(pairs, axis=0, return_counts=True), strict=True
            ):
                found[int(start)][int(step)] += int(times)
        return found

    def written(self) -> defaultdict[int, Counter[Written]]:
        """Bytes written by period. Call after `ages`, which finds the snapshot commits."""
        found = defaultdict[int, Counter[Written]](Counter)
        for kind, at, size in self._files():
            is_load = int(self._commits_of(np.array([at]))[0]) in self._with_snapshots
            found[int(at // PERIOD * PERIOD)]["snapshots" if is_load else kind] += size
        return found

    def _files(self) -> Iterator[tuple[Written, float, int]]:
        table, old, new = self._store.table.path, self._old, self._new
        data = {file.path: file.is_base for file in data_files(table)}
        instants = (instant for instant in active_instants(table) if instant.completed)
        completed = {i.content: instant_moment(str(i.completed)).timestamp() for i in instants}
        for path, at, size in _files_in(table):
            if path not in data and old.other_files < at <= new.other_files:
                # A commit's timeline file is written just after its completion time.
                yield "bookkeeping", min(at, completed.get(path, at)), size
            elif path in data and old.data_files < at <= new.data_files:
                yield "base_files" if data[path] else "logs", at, size
        ranges = {file.path: file for file in self._store.journal.all_files()}
        for path, at, size in _files_in(self._store.journal.folder):
            is_new = old.other_files < at <= new.other_files
            if file := ranges.get(path):
                # Counted only once committed, since the commit shows if it is a snapshot.
                is_new = file.last <= new.sequence and (is_new or file.first > old.sequence)
            if is_new:
                yield "journal", at, size

    def _commits_of(self, times: NDArray[np.float64]) -> NDArray[np.intp]:
        return np.searchsorted(self._completions, times)


def _files_in(folder: Location) -> Iterator[tuple[Location, float, int]]:
    """A file with several names comes once."""
    seen = set()
    for path in (path for path in walk(folder) if not path.name.endswith(".draft")):
        with suppress(FileNotFoundError):
            facts = path.stat()
            if (file := getattr(facts, "st_ino", path)) not in seen:
                seen.add(file)
                yield path, facts.st_mtime, facts.st_size
