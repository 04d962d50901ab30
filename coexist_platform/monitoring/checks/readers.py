"""Checks of a table's consumers, and of its Iceberg and Delta views."""

from datetime import UTC, datetime

from coexist_platform.core.cron import longest_gap
from coexist_platform.core.units import count, format_duration, format_seconds
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.checks.verdict import Figures, Verdict
from coexist_platform.monitoring.consumers import consumer_statuses
from coexist_platform.monitoring.status import view_age, view_summary
from coexist_platform.project.maintenance_spec import TIME_TO_RUN
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.read.consumer import reset_command
from coexist_platform.table.views.publishing import views_of
from coexist_platform.table.views.registration import why_unregistered

_SHARE_OF_RETENTION = 0.5


def consumers(inspection: Inspection, spec: TableSpec) -> Verdict:
    """No consumer is about to lose changes to retention."""
    statuses = consumer_statuses(inspection.ctx, spec.name)
    longest = max((status.unread_seconds for status in statuses), default=0)
    figures: Figures = {"consumers": len(statuses), "unread_seconds": longest}
    warnings = []
    for status in statuses:
        name, reset = status.consumer, reset_command(status.consumer, spec.name)
        if status.problem:
            warnings.append(f"{name}: {status.problem} {reset} starts it from a snapshot.")
        elif status.unread_seconds > _SHARE_OF_RETENTION * spec.retention.total_seconds():
            warnings.append(
                f"{name} has left changes unread for {format_seconds(status.unread_seconds)}, and "
                f"they go after {format_duration(spec.retention)}. "
                f"Run it, or forget it with {reset}."
            )
    summary = " ".join(warnings) or f"{count(len(statuses), 'consumer')}, none near retention."
    return Verdict(not warnings, summary, figures)


def views(inspection: Inspection, spec: TableSpec) -> Verdict:
    """The Iceberg and Delta views name no missing file, and are published and registered."""
    found = views_of(inspection.ctx.store(spec).table, spec)
    ages = {view.engine: view_age(view) for view in found}
    figures: Figures = {f"{engine}_seconds": age for engine, age in ages.items() if age is not None}
    last_due = datetime.now(UTC) - longest_gap(spec.cleaning.schedule) - TIME_TO_RUN
    remedy = f"Check that the schedules run, or run `coexist publish {spec.name}`."
    for view in found:
        if view.lost_files:
            cause = f"The {view.engine} view names {count(view.lost_files, 'missing file')}."
            return Verdict(False, f"{cause} {remedy}", figures)
        if view.due_since and view.due_since < last_due:
            cause = f"The {view.engine} view should have been published by now."
            return Verdict(False, f"{cause} {remedy}", figures)
        if view.is_published and not view.commit:
            cause = f"The {view.engine} view may mix commits, as release 0.1.0 published it."
            return Verdict(False, f"{cause} Run `coexist compact --all {spec.name}`.", figures)
    if why := why_unregistered(inspection.ctx.store(spec)):
        return Verdict(False, f"{why} {remedy}", figures)
    instants = {view.engine: view.commit for view in found}
    return Verdict(True, " ".join(view_summary(ages, instants)) or "It has no views.", figures)
