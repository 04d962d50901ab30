"""Predicts what compaction will write, by the rules that decide when a file group is due."""

import math
from dataclasses import dataclass
from datetime import timedelta

from coexist_platform.core.cron import mean_gap
from coexist_platform.ledger.spending import DAY
from coexist_platform.maintenance.compaction_plan import SMALL_GROUP
from coexist_platform.project.table_spec import TableFile
from coexist_platform.proposals.evidence import Traffic
from coexist_platform.table.hudi.options import merges_logs

# Overhead in bytes for each file and each change, measured on the demo's tables.
_FOOTER, _FOOTER_PER_COLUMN = 1800, 230
_LOG_HEADER, _LOG_HEADER_PER_COLUMN, _LOG_RECORD = 850, 60, 110
_MERGED_RECORD = 10
_AVRO_TO_PARQUET = 3
_SECONDS_FOR_A_COMMIT = 1.3
_FILE_SIZE = 120 * 10**6
"""Hudi's target file size, which sets the number of file groups without a bucket index."""


@dataclass(frozen=True)
class Load:
    rows: int | None
    row_size: float
    columns: int
    traffic: Traffic | None
    in_bucket: bool = False

    @property
    def size(self) -> float:
        return (self.rows or 0) * self.row_size


def daily_compaction(table: TableFile, load: Load) -> int | None:
    """Bytes compacted a day at the current size, ignoring the budget. None without traffic data."""
    traffic = load.traffic
    if traffic is None:
        return None
    if not traffic.changes or table.type == "copy_on_write":
        return 0
    groups, merges = _groups(table, load), merges_logs(table, in_bucket=load.in_bucket)
    base = load.size / groups + _FOOTER + _FOOTER_PER_COLUMN * load.columns
    logs = _logs_per_second(traffic, groups, table.pace(0))
    changes = traffic.changes / traffic.seconds / groups
    if merges:
        log_bytes = changes * (_MERGED_RECORD + load.row_size)
    else:
        log_bytes = logs * (_LOG_HEADER + _LOG_HEADER_PER_COLUMN * load.columns)
        log_bytes += changes * (_LOG_RECORD + _AVRO_TO_PARQUET * load.row_size)

    policy, gap = table.compaction, mean_gap(table.compaction.schedule).total_seconds()
    is_small = base + log_bytes * min(gap, policy.max_log_files / logs) <= SMALL_GROUP
    until_due = min(policy.max_log_share * base / log_bytes, table.compact_after.total_seconds())
    scheduled = max(gap, 1 / logs + (0 if is_small else until_due) + gap / 2)
    in_background = policy.max_log_files / logs
    if merges:
        in_background += math.inf if is_small else until_due
    return round(groups * base * DAY / min(scheduled, in_background))


def default_pace(table: TableFile, load: Load) -> timedelta:
    groups, merges = _groups(table, load), merges_logs(table, in_bucket=load.in_bucket)
    return table.pace(groups * table.paced_size(load.size / groups, merges_logs=merges))


def _groups(table: TableFile, load: Load) -> int:
    is_fixed = table.index.type == "bucket"
    return table.index.buckets if is_fixed else max(1, math.ceil(load.size / _FILE_SIZE))


def _logs_per_second(traffic: Traffic, groups: int, interval: timedelta) -> float:
    """A group gets one log file from each commit that has a change for it."""
    rate = traffic.changes / traffic.seconds
    busy = traffic.busy_seconds / traffic.seconds if traffic.busy_seconds else -math.expm1(-rate)
    reaches_group = min(1.0, busy) * (1 - (1 - 1 / groups) ** max(1, rate / busy))
    cycle = max(_SECONDS_FOR_A_COMMIT, interval.total_seconds())
    return float(1 - (1 - reaches_group) ** cycle) / cycle
