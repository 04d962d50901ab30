"""Chooses a table's type, index and compaction from its size and its rate of change."""

import math
from collections.abc import Iterator
from datetime import timedelta

from coexist_platform.core.layout import Index
from coexist_platform.core.units import (
    count,
    format_duration,
    format_size,
    written_daily_size,
    written_duration,
)
from coexist_platform.ledger.spending import DAY
from coexist_platform.project.maintenance_spec import Compaction
from coexist_platform.project.table_spec import TableFile
from coexist_platform.proposals.compaction_cost import Load, daily_compaction, default_pace
from coexist_platform.proposals.evidence import DraftedDecision

GB = 10**9

# A key is looked up, and a person erased, a bucket at a time.
_BUCKET_SIZE, _BUCKET_ROWS, _MOST_BUCKETS = 128 * 10**6, 1_000_000, 1024
_OUTGROWS_BUCKETS = 50 * GB
_COMPACTED_AT_NIGHT, _NIGHT = 10 * GB, "0 1 * * *"
_INTERVALS = [None, *(timedelta(seconds=seconds) for seconds in (10, 60, 300, 900))]
_PAID_FOR_FRESHNESS = 5 * GB
"""Compaction bytes a day. Above both this and the table's size, `commit_interval` is raised."""
_MARGIN = 4


def sized(table: TableFile, load: Load) -> TableFile:
    """The table with the layout and the compaction that suit this load."""
    traffic = load.traffic
    if traffic and traffic.spans_a_day and traffic.changes_per_day < 1 and load.size < _BUCKET_SIZE:
        return table.but(type="copy_on_write", index=_index(load))
    table = table.but(type="merge_on_read", index=_index(load))
    if load.size > _COMPACTED_AT_NIGHT:
        table = table.but(compaction=table.compaction.but(schedule=_NIGHT))
    return budgeted(paced(table, load), load)


def paced(table: TableFile, load: Load) -> TableFile:
    """The table with the shortest `commit_interval` that keeps compaction affordable."""
    affordable = max(_PAID_FOR_FRESHNESS, load.size)
    choices = [table.but(commit_interval=interval) for interval in _INTERVALS]
    costs = [daily_compaction(choice, load) or 0 for choice in choices]
    return next(
        c for c, cost in zip(choices, costs, strict=True) if cost <= max(affordable, min(costs))
    )


def budgeted(table: TableFile, load: Load) -> TableFile:
    is_known = load.rows is not None and load.traffic and load.traffic.spans_a_day
    least = GB if is_known else Compaction().budget
    needed = max(least, _MARGIN * (daily_compaction(table, load) or 0), 2 * load.size)
    return table.but(compaction=table.compaction.but(budget=_rounded_up(needed)))


def sizing_decisions(
    table: TableFile, load: Load, price: float | None
) -> Iterator[DraftedDecision]:
    is_still = table.type == "copy_on_write"
    yield DraftedDecision(
        "type",
        table.type,
        [
            f"Traffic: {load.traffic or 'not measured'}.",
            "It hardly changes, so each commit can rewrite its files, and nothing needs compacting."
            if is_still
            else "A commit adds only what changed.",
        ],
    )
    index = table.index.model_dump(
        exclude={"is_global"} | ({"buckets"} if table.index.type != "bucket" else set())
    )
    yield DraftedDecision("index", index, [size_told(load), _index_told(table.index, load)])
    if not is_still:
        policy = table.compaction
        value = {"schedule": policy.schedule, "budget": written_daily_size(policy.budget)}
        yield DraftedDecision(
            "compaction",
            value,
            [cost_told(table, load, price), _budget_told(load), *_pace_told(table, load)],
        )
    if table.commit_interval:
        at_once = daily_compaction(table.but(commit_interval=None), load) or 0
        why = (
            f"The copy is up to {format_duration(table.commit_interval)} older for this. With a "
            f"commit every second, compaction would write {format_size(at_once)} a day."
        )
        yield DraftedDecision("commit_interval", written_duration(table.commit_interval), [why])


def size_told(load: Load) -> str:
    if load.rows is None:
        return "Its size is not known, as no whole snapshot was seen."
    return f"About {count(load.rows, 'row')}, or {format_size(load.size)} in the register."


def cost_told(table: TableFile, load: Load, price: float | None) -> str:
    cost = daily_compaction(table, load)
    if cost is None:
        return "Its cost cannot be told without traffic. Run `coexist propose` again once it runs."
    told = f"At this size and traffic, compaction writes about {format_size(cost)} a day"
    if price is None:
        return f"{told}."
    money = cost / GB * price
    daily, yearly = amount(money), amount(365 * money)
    return f"{told}, which at {price:g} a GB is {daily} a day and {yearly} a year."


def amount(money: float) -> str:
    return f"{money:,.2f}" if money >= 0.01 or not money else "under 0.01"


def _budget_told(load: Load) -> str:
    if load.traffic and load.traffic.spans_a_day and load.rows is not None:
        return f"The budget allows for {_MARGIN} times that, and for two rewrites of the table."
    return "The budget is generous, since a whole day has not been measured."


def _pace_told(table: TableFile, load: Load) -> list[str]:
    if table.commit_interval is not None or load.rows is None:
        return []
    return [
        f"At this size it pays for a commit every {format_duration(default_pace(table, load))}."
    ]


def _index(load: Load) -> Index:
    rows = _rows_in_a_year(load)
    size = rows * load.row_size
    if size > _OUTGROWS_BUCKETS and size > 10 * load.size:
        return Index(type="bloom")
    needed = max(2, size / _BUCKET_SIZE, rows / _BUCKET_ROWS)
    return Index(buckets=min(_MOST_BUCKETS, 2 ** math.ceil(math.log2(needed))))


def _index_told(index: Index, load: Load) -> str:
    rows = _rows_in_a_year(load)
    growth = f"It grows to {count(rows, 'row')} in a year. " if rows > (load.rows or 0) else ""
    if index.type == "bloom":
        return f"{growth}A Bloom index lets files be added, where buckets would be outgrown."
    return (
        f"{growth}A bucket suits up to {count(_BUCKET_ROWS, 'row')} or "
        f"{format_size(_BUCKET_SIZE)}, and their number takes a rebuild to change."
    )


def _rows_in_a_year(load: Load) -> int:
    traffic, growth = load.traffic, 0.0
    if traffic and traffic.spans_a_day:
        growth = max(0, traffic.inserts - traffic.deletes) / traffic.seconds * 365 * DAY
    return round((load.rows or 0) + growth)


def _rounded_up(size: float) -> int:
    power = 10 ** math.floor(math.log10(size))
    return int(next(step * power for step in (1, 2, 5, 10) if step * power >= size))
