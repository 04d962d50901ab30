"""Checks that a table matches its sources, and that each source writes only what it owns."""

from datetime import UTC, datetime, timedelta
from functools import partial

from coexist_platform.core.cron import longest_gap
from coexist_platform.core.records import TopicExtent
from coexist_platform.core.units import count, format_moment
from coexist_platform.migration.conflicts import has_waited, open_conflicts
from coexist_platform.migration.processes import owners_of
from coexist_platform.migration.reconciliation.compare import comparisons
from coexist_platform.migration.write_back.status import write_back_statuses
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import conflicts_in

_TIME_TO_RECONCILE = timedelta(hours=6)


def ownership(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No source has written data that another source owns, and no retired source has written."""
    ctx = inspection.ctx
    conflicts = list(conflicts_in(open_conflicts(ctx.store(spec))[1]))
    waited, late = [c for c in conflicts if has_waited(spec, c)], _late_writes(inspection, spec)
    figures: Figures = {"conflicts": len(waited), "possible_echoes": len(conflicts) - len(waited)}
    figures["late_writes"] = sum(late.values())
    owners, retired = owners_of(ctx.store(spec)), ctx.retired
    names = {process: owners.of_process(process) for process in spec.processes}
    owned = "; ".join(f"{s}{' (retired)' * (s in retired)} owns {p}" for p, s in names.items())
    for source, records in late.items():
        message = (
            f"{source} is retired, and has sent {count(records, 'record')} since, which the table "
            f"lacks. Stop whatever writes there. `coexist retire {source} --force` accepts them."
        )
        return Verdict(False, message, figures)
    if waited:
        sources = " and ".join(sorted({conflict.source for conflict in waited}))
        message = (
            f"{count(len(waited), 'conflict')}, written by {sources}. `coexist conflicts` shows "
            "the values. `coexist conflicts resolve` keeps one side."
        )
        return Verdict(False, f"{message} {owned}.", figures)
    return Verdict(True, f"{owned}.", figures)


def _late_writes(inspection: Inspection, spec: TableSpec) -> dict[str, int]:
    """Count each retired source's records since retirement. Its topics or Kafka may be gone."""
    ctx, late = inspection.ctx, {}
    for source, retirement in ctx.retired.items():
        if source in spec.sources and (last := retirement.last.get(spec.name)):
            its = [t.through(source) for t in ctx.project.tables.values() if source in t.sources]
            seen = inspection.once(("retired", source), partial(ctx.sources.look, its))
            if isinstance(extent := seen.get(spec.through(source).stream_name), TopicExtent):
                is_same = last.topic_id in ("", extent.topic_id)
                read = last.ends if is_same else {}
                late[source] = sum(max(0, end - read.get(p, 0)) for p, end in extent.ends.items())
    return {source: records for source, records in late.items() if records}


def write_back(inspection: Inspection, spec: TableSpec) -> Verdict:
    """Each source that is written to is within `max_lag`, and has refused nothing."""
    if not (found := write_back_statuses(inspection.ctx, spec)):
        return Verdict(True, "It writes to no source.")
    figures: Figures = {
        "waiting": sum(one.waiting for one in found),
        "lag_seconds": max(one.lag_seconds for one in found),
        "failures": sum(one.failures for one in found),
    }
    is_late = figures["lag_seconds"] > spec.max_lag.total_seconds()
    is_well = not (is_late or any(one.needs_attention for one in found))
    return Verdict(is_well, " ".join(one.summary for one in found), figures)


def reconciled(inspection: Inspection, spec: TableSpec) -> Verdict:
    """The last reconciliation with each owner's database was clean, and is not overdue."""
    ctx, now = inspection.ctx, datetime.now(UTC)
    if not (compared := comparisons(ctx, spec)):
        return Verdict(True, "Its owner is retired, so there is nothing to compare it with.")
    latest = {
        (one.source_name, process): ctx.ledger.reconciliations.latest(
            spec.name, one.source_name, process
        )
        for one, processes in compared
        for process in processes
    }
    never = " or ".join(dict.fromkeys(source for (source, _), found in latest.items() if not found))
    results = list(dict.fromkeys(filter(None, latest.values())))
    if never and all(result.is_clean for result in results):
        remedy = f"Run `coexist reconcile {spec.name}`, or wait for its schedule."
        remedy = "A table without a key cannot be." if spec.append_only else remedy
        return Verdict.unchecked(f"It has not been compared with the database of {never}. {remedy}")
    names = ("rows", "missing", "extra", "different", "unreadable", "repaired", "seconds")
    figures: Figures = {name: sum(getattr(result, name) for result in results) for name in names}
    oldest = min(result.at for result in results)
    summary = " ".join([*(result.summary for result in results), f"As of {format_moment(oldest)}."])
    if not all(result.is_clean for result in results):
        remedy = f"`coexist reconcile {spec.name} --repair` mends the rows that differ."
        return Verdict(False, f"{summary} {remedy}", figures)
    if now - oldest > longest_gap(spec.reconcile.schedule) + _TIME_TO_RECONCILE:
        return Verdict(False, f"{summary} Check that the reconciliation schedule runs.", figures)
    return Verdict(True, summary, figures)
