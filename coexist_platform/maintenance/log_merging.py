"""Merges a file group's small logs into one, which spares it a compaction and needs no Spark."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from coexist_platform.core.tiers import sizes_from, worth_merging
from coexist_platform.table.hudi.direct.writer import LogMerge
from coexist_platform.table.hudi.file_groups import DataFile, GroupId, Slice
from coexist_platform.table.stored import StoredTable

Merges = Mapping[GroupId, LogMerge]

_LARGEST = 32 * 10**6
"""Bytes of logs in one merge, and in one commit, since ingest waits for it."""


def plan_merges(store: StoredTable, slices: Mapping[GroupId, Slice]) -> Merges:
    """For the file groups that have `max_log_files` logs, if a merge leaves at most half that."""
    most = store.spec.compaction.max_log_files
    crowded = {group: its for group, its in slices.items() if len(its.logs) >= most}
    if not (crowded and store.merges_logs and store.checkpoint().layout == store.spec.layout):
        return {}
    if not store.table.takes_direct_commits():
        return {}
    merges = {}
    for group, slice_ in crowded.items():
        if slice_.base and slice_.is_ours and (kept := _kept(slice_.logs, most // 2)) is not None:
            merges[group] = LogMerge(slice_.base, slice_.logs[:kept], slice_.logs[kept:])
    return merges


def merge_logs(store: StoredTable, groups: Collection[GroupId]) -> tuple[list[GroupId], int]:
    """Returns those of the groups that it has merged, and the bytes written."""
    written, left = 0, set(groups)
    while left:
        with store.locked() as writer:
            # A planned compaction has already started the next slice.
            if store.table.pending("compaction"):
                break
            slices = {group: its for group, its in store.files().current.items() if group in left}
            if not (merges := list(_for_one_commit(plan_merges(store, slices)))):
                break
            written += writer.merge_logs(merges, store.checkpoint())
        left -= {merge.base.group for merge in merges}
    return [group for group in groups if group not in left], written


def _kept(logs: Sequence[DataFile], room: int) -> int | None:
    """How many of the oldest logs stay as they are. None if they and one more would not fit."""
    totals = sizes_from(sizes := [log.size for log in logs])
    possible = [n for n in range(room) if totals[n] <= _LARGEST]
    worthwhile = (n for n in worth_merging(sizes) if n in possible)
    return next(worthwhile, possible[0] if possible else None)


def _for_one_commit(merges: Merges) -> Iterator[LogMerge]:
    size = 0
    for merge in merges.values():
        if (size := size + sum(log.size for log in merge.merged)) <= _LARGEST:
            yield merge
