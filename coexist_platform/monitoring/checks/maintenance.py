"""Checks that compaction and cleaning keep up."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from coexist_platform.core.cron import longest_gap
from coexist_platform.core.units import count, format_duration, format_seconds, format_size
from coexist_platform.maintenance.cleaning import expired_files
from coexist_platform.maintenance.compaction_plan import Candidate, candidates, within_budget
from coexist_platform.maintenance.history import is_expiry_due
from coexist_platform.maintenance.log_merging import plan_merges
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.maintenance_spec import TIME_TO_RUN
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.maintenance import plan_journal_cleaning


def compaction_debt(inspection: Inspection, spec: TableSpec) -> Verdict:
    """The daily budget covers the compaction that is due, and no log file is overdue."""
    ctx, now, policy = inspection.ctx, datetime.now(UTC), spec.compaction
    spends, view = ctx.ledger.spending.last_day(spec.name), ctx.store(spec).files()
    # File groups in a running compaction are still listed as due, and must not count twice.
    under_way = {instant.time for instant in view.instants if not instant.completed}
    slices, spent = view.current, sum(s.size for s in spends if s.instant not in under_way)
    latest = now - spec.compact_after - longest_gap(policy.schedule) - TIME_TO_RUN
    merges = plan_merges(ctx.store(spec), slices)
    with_logs = candidates(spec, slices, now, merges, everything=True)
    due = [c for c in with_logs if c.reason != "asked"]
    late = [c for c in with_logs if c.oldest_log < latest or c.log_files > policy.piled_up]
    # A file group that is due only by age can wait for its schedule, and that day's budget.
    pressing = [c for c in due if c.reason != "age" or c in late or c.cost > policy.budget]
    needed = spent + sum(c.cost for c in pressing) if pressing else 0
    needed = max(needed, _steady_need(spec, [c for c in late if c.group not in merges], now))
    figures: Figures = {
        "log_files": sum(len(slice_.logs) for slice_ in slices.values()),
        "log_bytes": sum(slice_.log_size for slice_ in slices.values()),
        "bytes_spent": spent,
        "bytes_short": max(0, needed - policy.budget),
    }
    if within_budget(spec, pressing, spent).deferred or (late and needed > policy.budget):
        message = (
            f"Keeping up takes {format_size(needed)} a day, which is "
            f"{format_size(figures['bytes_short'])} more than `compaction.budget`. In {spec.file}, "
            "raise it, or make fewer log files with `commit_interval`."
        )
        return Verdict(False, message, figures)
    if late:
        waited = (now - min(c.oldest_log for c in late)).total_seconds()
        message = (
            f"{count(len(late), 'file group')} with up to {max(c.log_files for c in late):,} log "
            f"files, the oldest from {format_seconds(waited)} ago. Check that the compaction "
            f"schedule runs, or run `coexist compact {spec.name}`."
        )
        return Verdict(False, message, figures)
    summary = (
        f"{count(int(figures['log_files']), 'log file')}; {format_size(spent)} spent in a day."
    )
    return Verdict(True, summary, figures)


def _steady_need(spec: TableSpec, late: Sequence[Candidate], now: datetime) -> int:
    """Bytes a day needed to keep these file groups within `max_log_files` at the current rate."""
    days = [max(now - c.oldest_log, timedelta(minutes=1)) / timedelta(days=1) for c in late]
    rewrites = [
        c.log_files / spec.compaction.max_log_files / d for c, d in zip(late, days, strict=True)
    ]
    return round(sum(c.cost * n for c, n in zip(late, rewrites, strict=True)))


def retention(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No old file version or journal entry has been kept beyond the table's retention."""
    store, now = inspection.ctx.store(spec), trusted_now(inspection.ctx.project)
    last_due = now - longest_gap(spec.cleaning.schedule) - TIME_TO_RUN
    # Exceeding `max_old_files` does not breach retention. The next cleaning removes those files.
    uncapped = spec.but(cleaning=spec.cleaning.but(max_old_files=sys.maxsize))
    files, _ = expired_files(uncapped, store.files(), last_due)
    limit = spec.gone_within + TIME_TO_RUN
    journal = plan_journal_cleaning(store.journal, store.checkpoint(), now, limit, timedelta(0))
    overdue = len(files) + len(journal.expired) + bool(journal.to_trim)
    overdue += is_expiry_due(store, last_due)
    if not overdue:
        message = f"A deleted row is gone within {format_duration(spec.deleted_row_stays)}."
        return Verdict(True, message, {"overdue_files": 0})
    message = (
        f"{count(overdue, 'file')} should have been cleaned by now. Check that the cleaning "
        f"schedule runs, or run `coexist clean {spec.name}`."
    )
    return Verdict(False, message, {"overdue_files": overdue})
