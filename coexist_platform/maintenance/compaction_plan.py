"""Chooses the file groups that gain most from compaction, within the remaining budget."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from coexist_platform.core.point import instant_moment
from coexist_platform.maintenance.log_merging import Merges
from coexist_platform.project.maintenance_spec import LOG_FILE_COST
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.file_groups import GroupId, Slice

Reason = Literal["erasure", "age", "log_files", "log_size", "small", "views", "asked"]

SMALL_GROUP = 10**6
# A first base file has a footer, however few rows it has.
_BASE_OVERHEAD = 50_000


@dataclass(frozen=True)
class Candidate:
    partition: str
    file_id: str
    reason: Reason
    log_files: int
    log_bytes: int
    cost: int
    """An upper bound on the bytes written, since log rows shrink in a base file."""
    oldest_log: datetime

    @property
    def group(self) -> GroupId:
        return GroupId(self.partition, self.file_id)

    @property
    def benefit_per_byte(self) -> float:
        return (self.log_bytes + self.log_files * LOG_FILE_COST) / self.cost


@dataclass(frozen=True)
class CompactionPlan:
    table: str
    budget_left: int
    chosen: Sequence[Candidate]
    deferred: Sequence[Candidate]
    """Due, but beyond the budget."""
    merged: Sequence[GroupId] = ()
    """Those whose logs are merged instead."""

    @property
    def cost(self) -> int:
        return sum(candidate.cost for candidate in self.chosen)

    @property
    def room(self) -> int:
        return max(0, self.budget_left - self.cost)


def candidates(
    spec: TableSpec,
    slices: Mapping[GroupId, Slice],
    now: datetime,
    merges: Merges | None = None,
    *,
    everything: bool = False,
    for_erasure: Container[GroupId] = (),
) -> list[Candidate]:
    """Groups due for compaction: erasures first, then overdue by age, then by benefit per byte."""
    found = []
    for group, slice_ in slices.items():
        if slice_.logs:
            oldest = instant_moment(min(log.since for log in slice_.logs))
            # Small logs are mostly headers, so those about to be merged say nothing of the size.
            rest = (
                Slice(slice_.base, [*merges[group].kept]) if merges and group in merges else slice_
            )
            reason = "age" if now - oldest >= spec.compact_after else _reason(spec, rest)
            reason = "erasure" if group in for_erasure else reason
            if reason or everything:
                logs = len(slice_.logs), slice_.log_size
                found.append(Candidate(*group, reason or "asked", *logs, cost(slice_), oldest))
    return sorted(
        found,
        key=lambda c: (
            c.reason != "erasure",
            *((0, c.oldest_log.timestamp()) if c.reason == "age" else (1, -c.benefit_per_byte)),
        ),
    )


def cost(slice_: Slice) -> int:
    return (slice_.base_size or _BASE_OVERHEAD) + slice_.log_size


def within_budget(spec: TableSpec, due: Sequence[Candidate], spent: int) -> CompactionPlan:
    left = room = max(0, spec.compaction.budget - spent)
    chosen, deferred = [], []
    for candidate in due:
        if candidate.cost <= room or candidate.reason == "erasure":
            chosen.append(candidate)
            room -= candidate.cost
            continue
        deferred.append(candidate)
        if candidate.reason == "age" and candidate.cost <= spec.compaction.budget:
            room = 0  # Reserve the rest, or smaller groups would starve this one.
    return CompactionPlan(spec.name, left, chosen, deferred)


def _reason(spec: TableSpec, slice_: Slice) -> Reason | None:
    if len(slice_.logs) >= spec.compaction.max_log_files:
        return "log_files"
    if slice_.base_size + slice_.log_size <= SMALL_GROUP:
        return "small"
    if slice_.log_size >= spec.compaction.max_log_share * slice_.base_size:
        return "log_size"
    return None
