"""What a table file says about compaction and retention, and the times that follow from it."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from coexist_platform.core.cron import Cron, longest_gap
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.units import DailySize, Duration, Share, Whole

USUAL_DEADLINE = timedelta(days=30)
TIME_TO_RUN = timedelta(minutes=15)
"""What a scheduled run is allowed, from its tick until its work is done."""


class Compaction(Frozen):
    schedule: Cron = "0 * * * *"
    budget: DailySize = 20 * 10**9
    max_wait: Duration = timedelta(days=7)
    max_log_files: Annotated[Whole, Field(ge=1)] = 100
    max_log_share: Share = 0.25


class Cleaning(Frozen):
    schedule: Cron = "30 * * * *"
    max_old_files: Annotated[Whole, Field(ge=0)] = 5000


class MaintenanceSpec(Frozen):
    retention: Duration = timedelta(days=7)
    compaction: Compaction = Compaction()
    cleaning: Cleaning = Cleaning()
    commit_interval: Duration = timedelta(0)
    erasure_deadline: Duration | None = None

    @property
    def deadline(self) -> timedelta:
        """From an erasure or a delete until no file may hold the row, whatever the budget."""
        if self.erasure_deadline is None:
            return self.soonest_gone + USUAL_DEADLINE
        return self.erasure_deadline

    @property
    def compact_by(self) -> timedelta:
        """A log with an erased or deleted row can wait no longer, if the deadline is to be met."""
        return max(timedelta(0), self.deadline - self.soonest_gone - TIME_TO_RUN)

    @property
    def compact_after(self) -> timedelta:
        """A log this old is compacted, early enough to allow for the wait for both schedules."""
        wait = max(timedelta(0), self.compaction.max_wait - self._schedule_gaps)
        return min(wait, self.compact_by)

    @property
    def soonest_gone(self) -> timedelta:
        """The least that maintenance can promise, with no wait for compaction."""
        return self.retention + self._schedule_gaps

    @property
    def gone_within(self) -> timedelta:
        """From a delete until no file of the table or its journal holds the row."""
        return self.soonest_gone + self.compact_after

    @property
    def _schedule_gaps(self) -> timedelta:
        return longest_gap(self.compaction.schedule) + longest_gap(self.cleaning.schedule)
