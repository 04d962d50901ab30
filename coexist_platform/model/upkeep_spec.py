"""What a table file says about compaction and retention, and the times that follow from it."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from coexist_platform.model.cron import Cron, longest_gap
from coexist_platform.model.frozen import Frozen
from coexist_platform.model.units import DailySize, Duration, Share, Whole


class Compaction(Frozen):
    schedule: Cron = "0 * * * *"
    budget: DailySize = 20 * 10**9
    max_wait: Duration = timedelta(days=7)
    max_log_files: Annotated[Whole, Field(ge=1)] = 100
    max_log_share: Share = 0.25


class Cleaning(Frozen):
    schedule: Cron = "30 * * * *"
    max_old_files: Annotated[Whole, Field(ge=0)] = 5000


class Upkeep(Frozen):
    retention: Duration = timedelta(days=7)
    compaction: Compaction = Compaction()
    cleaning: Cleaning = Cleaning()
    commit_interval: Duration = timedelta(0)

    @property
    def compact_after(self) -> timedelta:
        """A log this old is compacted, early enough to allow for the wait for both schedules."""
        return max(timedelta(0), self.compaction.max_wait - self._schedule_gaps)

    @property
    def gone_within(self) -> timedelta:
        """From a delete until no file of the table or its journal holds the row."""
        return self.retention + self.compact_after + self._schedule_gaps

    @property
    def _schedule_gaps(self) -> timedelta:
        return longest_gap(self.compaction.schedule) + longest_gap(self.cleaning.schedule)
