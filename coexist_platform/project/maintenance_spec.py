"""A table file's compaction and retention settings, and the deadlines derived from them."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from coexist_platform.core.cron import Cron, longest_gap
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.units import DailySize, Duration, Share, Size, Whole

USUAL_DEADLINE = timedelta(days=30)
TIME_TO_RUN = timedelta(minutes=15)
"""The time allowed for a scheduled run, from its tick until it finishes."""
SLOWEST_PACE = timedelta(minutes=1)
_FASTEST_PACE = timedelta(seconds=1)
"""However small a table is, each compaction and archiving costs a Spark job."""
LOG_FILE_COST = 50_000
"""In bytes. However few rows a log file has, it costs about that much to write, merge or open."""
_SHARE_FOR_PACE = 0.8
"""The rest of the budget is left for erasures, and for compaction that is due for other reasons."""


class Compaction(Frozen):
    schedule: Cron = "0 * * * *"
    budget: DailySize = 20 * 10**9
    max_wait: Duration = timedelta(days=7)
    max_log_files: Annotated[Whole, Field(ge=1)] = 100
    max_log_share: Share = 0.25

    @property
    def piled_up(self) -> int:
        """With more logs than this in a file group, maintenance is not keeping up."""
        return 2 * self.max_log_files


class Cleaning(Frozen):
    schedule: Cron = "30 * * * *"
    max_old_files: Annotated[Whole, Field(ge=0)] = 5000
    max_archive_size: Size = 100 * 10**6


class MaintenanceSpec(Frozen):
    retention: Duration = timedelta(days=7)
    compaction: Compaction = Compaction()
    cleaning: Cleaning = Cleaning()
    commit_interval: Duration | None = None
    erasure_deadline: Duration | None = None

    def pace(self, size: float) -> timedelta:
        """The time between commits that add a log to file groups of that many bytes in all."""
        if self.commit_interval is not None:
            return self.commit_interval
        share = min(1, size / max(1, self.size_paced_at(SLOWEST_PACE)))
        return max(_FASTEST_PACE, SLOWEST_PACE * share)

    def paced_size(self, group_size: float, *, merges_logs: bool) -> float:
        """What a file group counts as in the pace. Merging leaves its base file alone."""
        merged = LOG_FILE_COST * self.compaction.max_log_files
        return min(group_size, merged) if merges_logs else group_size

    def size_paced_at(self, interval: timedelta) -> float:
        """Compaction rewrites a file group once in `max_log_files` commits, within the budget."""
        paid_for_each = self.compaction.budget * _SHARE_FOR_PACE * (interval / timedelta(days=1))
        return paid_for_each * self.compaction.max_log_files

    @property
    def deadline(self) -> timedelta:
        """The time limit from an erasure or delete to physical deletion, regardless of budget."""
        if self.erasure_deadline is None:
            return self.soonest_gone + USUAL_DEADLINE
        return self.erasure_deadline

    @property
    def compact_by(self) -> timedelta:
        """How long a log with an erased or deleted row can await compaction within the deadline."""
        return max(timedelta(0), self.deadline - self.soonest_gone - TIME_TO_RUN)

    @property
    def compact_after(self) -> timedelta:
        """The log age at which compaction is due, allowing for the gaps in both schedules."""
        wait = max(timedelta(0), self.compaction.max_wait - self._schedule_gaps)
        return min(wait, self.compact_by)

    @property
    def soonest_gone(self) -> timedelta:
        """The shortest time to physical deletion that retention and the schedules can guarantee."""
        return self.retention + self._schedule_gaps

    @property
    def gone_within(self) -> timedelta:
        """The longest time from a delete until no table or journal file contains the row."""
        return self.soonest_gone + self.compact_after

    @property
    def _schedule_gaps(self) -> timedelta:
        return longest_gap(self.compaction.schedule) + longest_gap(self.cleaning.schedule)
