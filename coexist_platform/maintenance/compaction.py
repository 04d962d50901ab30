"""Compacts a table. Ingest waits only while the plan is made."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError
from coexist_platform.io.failpoints import failpoint
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.spending import DAY, Spend
from coexist_platform.maintenance.compaction_plan import (
    Candidate,
    CompactionPlan,
    candidates,
    within_budget,
)
from coexist_platform.maintenance.deadlines import groups_at_deadline
from coexist_platform.maintenance.log_merging import merge_logs, plan_merges
from coexist_platform.maintenance.publication import publish
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.commits import bytes_written
from coexist_platform.table.hudi.file_groups import GroupId
from coexist_platform.table.hudi.timeline import active_instants
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.publishing import views_of

LARGEST_IN_BACKGROUND = 2 * 10**9
"""In bytes: a few minutes' work, since an ingest run waits for its background compaction."""


@dataclass(frozen=True)
class Compacted:
    plan: CompactionPlan
    resumed: int
    """Plans of earlier runs that this one finished."""
    bytes_written: int


def plan_compaction(
    ctx: Context, spec: TableSpec, *, everything: bool = False, background: bool = False
) -> CompactionPlan:
    """In the `background`, it takes only the file groups that have too many log files."""
    now, spends = datetime.now(UTC), ctx.ledger.spending.last_day(spec.name)
    view = ctx.store(spec).files()
    pressing = () if background else groups_at_deadline(ctx.store(spec), view, now)
    merges = plan_merges(ctx.store(spec), view.current)
    due = candidates(spec, view.current, now, merges, everything=everything, for_erasure=pressing)
    if background:
        due = _for_background(spec, due) if _is_paid_off(spec, spends, now) else []
    plan = within_budget(spec, due, spent := sum(spend.size for spend in spends))
    plan = plan if background else _for_views(ctx.store(spec), spec, plan, spent, now)
    return replace(plan, merged=sorted(merges.keys() - {c.group for c in plan.chosen}))


def _for_views(
    store: StoredTable, spec: TableSpec, plan: CompactionPlan, spent: int, now: datetime
) -> CompactionPlan:
    """Widens the plan to all file groups, since a view advances only when all are compacted.

    Until then the view keeps its old files, and any deleted rows in them.
    """
    try:
        views = views_of(store.table, spec)
    except CoexistError:  # The `views` check reports this.
        return plan
    stuck = [view.lacks_since or now for view in views if view.needs_compaction]
    if not (views and (plan.chosen or stuck)):
        return plan
    slices = store.files().current
    is_pressing = any(candidate.reason == "erasure" for candidate in plan.chosen)
    is_pressing |= any(now - since >= spec.compact_by for since in stuck)
    others = candidates(
        spec, slices, now, everything=True, for_erasure=slices if is_pressing else ()
    )
    asked = {candidate.group for candidate in (*plan.chosen, *plan.deferred)}
    due = [c if c.group in asked or is_pressing else replace(c, reason="views") for c in others]
    whole = within_budget(spec, due, spent)
    return plan if whole.deferred else whole


def _is_paid_off(spec: TableSpec, spends: Sequence[Spend], now: datetime) -> bool:
    """Paces spending, since a budget used in one hour would let logs pile up for the day."""
    return all(
        (now.timestamp() - last.at) * spec.compaction.budget >= last.size * DAY
        for last in spends[-1:]
    )


def _for_background(spec: TableSpec, due: Sequence[Candidate]) -> list[Candidate]:
    most = spec.compaction.max_log_files
    crowded = [c for c in due if c.log_files >= most and c.reason != "small"]
    # Include overdue groups, or those with many logs would use up the whole budget.
    wanted = [c for c in due if crowded and (c.reason == "age" or c in crowded)]
    totals = accumulate(candidate.cost for candidate in wanted)
    return [c for c, total in zip(wanted, totals, strict=True) if total <= LARGEST_IN_BACKGROUND]


def compact(
    ctx: Context, spec: TableSpec, *, everything: bool = False, background: bool = False
) -> Compacted:
    planner = partial(plan_compaction, ctx, spec, everything=everything, background=background)
    return _compact(ctx, spec, planner, is_background=background)


def compact_at_once(ctx: Context, spec: TableSpec, groups: Container[GroupId]) -> Compacted:
    """Compacts these groups, or all if there are views. Charged to the budget, never deferred."""

    def planner() -> CompactionPlan:
        slices = ctx.store(spec).files().current
        due = candidates(
            spec, slices, datetime.now(UTC), for_erasure=slices if spec.engines else groups
        )
        return within_budget(spec, [c for c in due if c.reason == "erasure"], 0)

    return _compact(ctx, spec, planner)


def _compact(
    ctx: Context,
    spec: TableSpec,
    planner: Callable[[], CompactionPlan],
    *,
    is_background: bool = False,
) -> Compacted:
    store = ctx.store(spec)
    resumed, plan = _carry_out(ctx.ledger, store), planner()
    if plan.chosen:
        ctx.spark()  # Start Spark before locking, so that ingest does not wait for it.
        with store.locked() as writer:
            plan = planner()
            groups = {candidate.group for candidate in plan.chosen}
            if groups and (instant := writer.services.schedule_compaction(groups)):
                ctx.ledger.spending.record(spec.name, instant, plan.cost)
                failpoint("compaction.paid_for")
    written = _carry_out(ctx.ledger, store)
    if resumed or written or not is_background:
        publish(ctx.store(spec))
    merged, merged_bytes = merge_logs(store, plan.merged)
    total = merged_bytes + sum(resumed) + sum(written)
    return Compacted(replace(plan, merged=merged), len(resumed), total)


def _carry_out(ledger: Ledger, store: StoredTable) -> list[int]:
    """Runs the pending compaction plans. Returns the bytes that each wrote."""
    if not store.table.pending("compaction"):
        return []
    name = store.table.name
    with store.locked() as writer:
        # A crash during planning can leave a plan that was never charged to the budget.
        paid_for = {spend.instant for spend in ledger.spending.last_day(name)}
        planned = writer.withdraw_compactions(but=paid_for)
    with store.servicing() as services:
        services.finish_compactions(planned)
        failpoint("compaction.finished")
        finished = [i for i in active_instants(store.table.path) if i.time in planned]
        for instant in finished:
            ledger.spending.record(name, instant.time, bytes_written(instant))
        return [bytes_written(instant) for instant in finished]
