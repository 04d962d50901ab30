"""Removes what retention no longer covers, and keeps the timeline and the journal short."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from coexist_platform.context import Context
from coexist_platform.core.cron import longest_gap
from coexist_platform.core.point import from_ms, instant_time
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.locations import Location
from coexist_platform.maintenance.compaction import compact_at_once
from coexist_platform.maintenance.deadlines import is_renewal_due, renew_metadata_table
from coexist_platform.maintenance.history import is_history_due, update_history
from coexist_platform.maintenance.publication import publish
from coexist_platform.maintenance.rollups import roll_up_before_removal
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.exclusions import apply_exclusions
from coexist_platform.table.hudi.file_groups import DataFile, FileView
from coexist_platform.table.hudi.spark_calls import CLOCK_TOLERANCE
from coexist_platform.table.hudi.timeline import WRITES, Instant
from coexist_platform.table.journal.maintenance import (
    JournalPlan,
    clean_journal,
    plan_journal_cleaning,
)
from coexist_platform.table.outside_commits import audit_commits
from coexist_platform.table.views.publishing import files_in_views, is_publishing_due
from coexist_platform.table.views.registration import why_unregistered

LONGEST_TIMELINE = 60
_COMMITS_LEFT_ACTIVE = 20
# However many old files there are, a query that has just begun can finish.
_READERS_GRACE = timedelta(minutes=5)
_CUT_SHORT = (
    "It has had more than `cleaning.max_old_files` old files, so Hudi's own time travel can reach "
    "less far back than `retention`. The journal still does. `commit_interval` makes fewer files."
)


@dataclass(frozen=True)
class CleanPlan:
    table: str
    files: Sequence[DataFile]
    journal: JournalPlan
    commits_to_archive: int
    unfinished: Sequence[Instant]
    """Writes to roll back, unless they are still running, and cleans to finish."""
    has_orphan_journal: bool
    has_views_to_publish: bool
    has_indexes_to_renew: bool
    has_history_to_update: bool

    def __bool__(self) -> bool:
        leftovers = self.unfinished or self.has_orphan_journal or self.has_views_to_publish
        expired = (
            self.files or self.journal or self.has_indexes_to_renew or self.has_history_to_update
        )
        return bool(expired or self.commits_to_archive or leftovers)


def plan_clean(ctx: Context, spec: TableSpec) -> CleanPlan:
    store, now = ctx.store(spec), trusted_now(ctx.project)
    checkpoint, view = store.checkpoint(), store.files()
    files, _ = expired_files(spec, view, now, files_in_views(store.table))
    grace = spec.gone_within - spec.retention - longest_gap(spec.cleaning.schedule)
    commits = sum(instant.is_write for instant in view.instants)
    # A table that is paused or missing may be in the middle of a restore.
    is_in_place = bool(view.instants) and not ctx.ledger.conditions.of(spec.name).paused
    return CleanPlan(
        spec.name,
        files,
        plan_journal_cleaning(store.journal, checkpoint, now, spec.retention, grace),
        commits - _COMMITS_LEFT_ACTIVE if commits > LONGEST_TIMELINE else 0,
        store.table.pending(*WRITES, "clean"),
        is_in_place and any(file.last > checkpoint.sequence for file in store.journal.all_files()),
        is_publishing_due(store.table, spec) or bool(why_unregistered(store)),
        is_renewal_due(store, spec, now),
        is_history_due(store, checkpoint, now),
    )


def expired_files(
    spec: TableSpec, view: FileView, now: datetime, spared: Container[Location] = ()
) -> tuple[list[DataFile], str]:
    """Versions superseded before retention began, and the oldest beyond `max_old_files`.

    Also returns the earliest instant that Hudi can read once they are gone.
    """
    free = [s for s in view.superseded if not any(file.path in spared for file in s.files)]
    versions = [(s.superseded_at or "", s.superseded_by or "", s.files) for s in free]
    # Hudi puts CDC files in the newest slice, where a deleted row would outlive retention.
    versions += [(file.instant, file.instant, [file]) for file in view.cdc_files]
    cutoff, safe = instant_time(now - spec.retention), instant_time(now - _READERS_GRACE)
    surplus = sum(len(files) for _, _, files in versions) - spec.cleaning.max_old_files
    expired: list[DataFile] = []
    readable_from = ""
    for ended, successor, files in sorted(versions, key=lambda version: version[0]):
        if ended <= cutoff or (len(expired) < surplus and ended <= safe):
            expired += files
            readable_from = max(readable_from, successor)
    return expired, readable_from


def clean(ctx: Context, spec: TableSpec) -> CleanPlan:
    """Publishes views first, to free their old files. Cleans even if publishing fails."""
    apply_exclusions(ctx.store(spec), ctx.sources)
    if spec.has_several_sources:
        ctx.ledger.write_backs.prune(spec.name, spec.gone_within.total_seconds())
    try:
        publish(ctx.store(spec))
    finally:
        plan = _clean(ctx, spec)
    return plan


def _clean(ctx: Context, spec: TableSpec) -> CleanPlan:
    store = ctx.store(spec)
    if not (plan := plan_clean(ctx, spec)):
        return plan
    store.require_ownership()
    roll_up_before_removal(ctx.store(spec))
    if plan.files or plan.unfinished:
        ctx.spark()  # Start Spark before locking, so that ingest does not wait for it.
    if plan.files or plan.unfinished or plan.has_orphan_journal:
        with store.locked() as writer:
            # Under the lock, any unfinished write of ours must have failed.
            if plan.has_orphan_journal:
                store.journal.drop_after(store.checkpoint().sequence, writer.lease)
            if store.table.pending("clean"):
                writer.clean([], "")
            spared, now = files_in_views(store.table), trusted_now(ctx.project)
            files, readable_from = expired_files(spec, store.files(), now, spared)
            if files or store.table.pending(*WRITES):
                writer.clean(files, readable_from)
            if readable_from > instant_time(now - spec.retention):
                ctx.ledger.notices.add(spec.name, [_CUT_SHORT])
    with store.tidying() as lease:
        # Plan again under the lock, since another cleaning may have run meanwhile.
        rest, checkpoint = plan_clean(ctx, spec), store.checkpoint()
        update_history(store, checkpoint, trusted_now(ctx.project), lease)
        clean_journal(store.journal, rest.journal, checkpoint, lease)
    if rest.commits_to_archive:
        _archive(ctx, spec)
    if rest.has_indexes_to_renew:
        renew_metadata_table(store, spec)
    return plan


def _archive(ctx: Context, spec: TableSpec) -> None:
    table = (store := ctx.store(spec)).table
    # Looking further ahead than the archive will reach allows for the commits made meanwhile.
    if groups := table.groups_misread_by_hudi_rs(commits_left_active=1):
        compact_at_once(ctx, spec, groups)
    with store.servicing() as services:
        audit_commits(table, ctx.ledger)
        if not table.groups_misread_by_hudi_rs(_COMMITS_LEFT_ACTIVE // 2):
            services.archive(keep=_COMMITS_LEFT_ACTIVE)
            failpoint("cleaning.archived")
        # A time that the journal still reaches must find its own commit.
        if (horizon := store.journal.horizon()).sequence:
            expired = min(from_ms(horizon.written_ms), trusted_now(ctx.project) - spec.retention)
            before = instant_time(expired - CLOCK_TOLERANCE)
            services.trim_archive(before, spec.cleaning.max_archive_size)
