"""Computes a table's three numbers: freshness, bytes rewritten a day, and time to erase."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from coexist_platform.context import Context
from coexist_platform.core.rollup import PERIOD, Rollup, Written, in_all
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.spending import DAY
from coexist_platform.maintenance.rollups import roll_up
from coexist_platform.monitoring.checks.verdict import Figures
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable

USUAL_DAYS = 7
"""Long enough to include a weekly compaction."""
_MOST_PERIODS = 96
SMALL_TABLE = 10 * 10**6
"""Below this, a commit's fixed few kilobytes decide the share, so bytes are shown instead."""


@dataclass(frozen=True)
class Age:
    """Time from the source's commit until the row is readable. Snapshots are excluded."""

    changes: int
    median_seconds: float | None
    p99_seconds: float | None

    @classmethod
    def of(cls, rollup: Rollup) -> "Age":
        return cls(rollup.changes, rollup.age_seconds(0.5), rollup.age_seconds(0.99))


@dataclass(frozen=True)
class Rewriting:
    share_per_day: float | None
    bytes_per_day: int | None
    table_bytes: int
    written: Mapping[Written, int]

    @property
    def shown_share(self) -> float | None:
        return self.share_per_day if self.table_bytes >= SMALL_TABLE else None


@dataclass(frozen=True)
class Proved:
    erasure: int
    at: datetime
    seconds: float


@dataclass(frozen=True)
class Deletion:
    """Time from erasure request to verification. Source deletes have only an upper bound."""

    median_seconds: float | None
    longest_seconds: float | None
    pending: int
    gone_within_seconds: float
    erasures: Sequence[Proved]


@dataclass(frozen=True)
class Period:
    start: datetime
    seconds: int
    age: Age
    written: Mapping[Written, int]


@dataclass(frozen=True)
class TableReport:
    table: str
    measured_seconds: float
    age: Age
    rewriting: Rewriting
    deletion: Deletion
    periods: Sequence[Period]

    @property
    def figures(self) -> Figures:
        share = self.rewriting.shown_share
        figures = {
            "age_median_seconds": self.age.median_seconds,
            "age_p99_seconds": self.age.p99_seconds,
            "rewritten_percent_per_day": None if share is None else round(100 * share, 2),
            "rewritten_bytes_per_day": self.rewriting.bytes_per_day,
            "erasure_median_seconds": self.deletion.median_seconds,
        }
        return {name: float(value) for name, value in figures.items() if value is not None}


def worst_first(reports: Sequence[TableReport]) -> list[TableReport]:
    """Tables with an erasure that is pending, and then those whose copy is oldest."""
    return sorted(reports, key=lambda r: (not r.deletion.pending, -(r.age.p99_seconds or 0)))


def table_report(store: StoredTable, days: float = USUAL_DAYS) -> TableReport:
    roll_up(store)
    now = time.time()
    start = (now - days * DAY) // PERIOD * PERIOD
    rollups, began = (
        store.ledger.rollups.since(store.name, start),
        store.ledger.rollups.mark(store.name).began,
    )
    whole, seconds = in_all(rollups.values()), now - max(start, began or now)
    slices = store.files().current.values()
    # Log files are larger than the rows in them, and would understate the share rewritten.
    size = sum(slice_.base_size or slice_.log_size for slice_ in slices)
    daily = whole.rewritten * DAY / seconds if seconds > 0 else None
    return TableReport(
        store.name,
        round(seconds, 1),
        Age.of(whole),
        Rewriting(
            daily / size if daily is not None and size else None,
            None if daily is None else round(daily),
            size,
            whole.written,
        ),
        _deletion(store.ledger, store.spec, datetime.fromtimestamp(start, UTC)),
        _periods(rollups, seconds),
    )


def three_numbers(ctx: Context, table: str) -> Figures:
    """The report's figures, as Dagster metadata. Empty on an error, which the checks report."""
    try:
        return table_report(ctx.store(ctx.project.table(table))).figures
    except Exception:
        return {}


def _deletion(ledger: Ledger, spec: TableSpec, since: datetime) -> Deletion:
    receipts = [e.receipt for e in ledger.erasures.all() if spec.name in e.receipt.tables]
    proved = [
        Proved(receipt.erasure, gone, round((gone - receipt.requested.at).total_seconds(), 1))
        for receipt in receipts
        if (gone := receipt.gone_from_register_at) and gone >= since
    ]
    times = [erasure.seconds for erasure in proved]
    return Deletion(
        statistics.median(times) if times else None,
        max(times, default=None),
        sum(receipt.is_pending for receipt in receipts),
        spec.deleted_row_stays.total_seconds(),
        proved,
    )


def _periods(rollups: Mapping[int, Rollup], seconds: float) -> list[Period]:
    length = PERIOD * max(1, math.ceil(seconds / PERIOD / _MOST_PERIODS))
    groups = defaultdict(list)
    for start, rollup in rollups.items():
        groups[start // length * length].append(rollup)
    wholes = ((datetime.fromtimestamp(start, UTC), in_all(each)) for start, each in groups.items())
    return [Period(start, length, Age.of(whole), whole.written) for start, whole in wholes]
