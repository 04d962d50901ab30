"""Writes to one table under its lock: directly where it can, and otherwise through Spark."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.errors import Outage
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.core.point import instant_moment, instant_time
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.locations import (
    Location,
    for_spark,
    is_there,
    remove_tree,
)
from coexist_platform.io.objects import ObjectPath
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.buckets import Bucket, by_bucket
from coexist_platform.table.hudi.direct.cleaner import clean_directly
from coexist_platform.table.hudi.direct.writer import DirectWriter, LogMerge
from coexist_platform.table.hudi.file_groups import DataFile, GroupId, Slice, parse_name
from coexist_platform.table.hudi.inventory import save_summary
from coexist_platform.table.hudi.locks import TableLocks
from coexist_platform.table.hudi.options import (
    ON_A_CLUSTER_FROM,
    PLANNED_CLEANING,
    PREVIOUS_KEY,
    Operation,
    Tuning,
    write_options,
)
from coexist_platform.table.hudi.orphans import remove_orphans
from coexist_platform.table.hudi.plans import narrow_compaction, request_clean
from coexist_platform.table.hudi.query_indexes import (
    BUILD_ONLY,
    WITHOUT_METADATA_TABLE,
    built_indexes,
    defined_indexes,
    expression_index_options,
    forget_indexes,
    wanted_indexes,
)
from coexist_platform.table.hudi.recovery import roll_back
from coexist_platform.table.hudi.spark_calls import CLOCK_TOLERANCE, FencedSpark, GetSpark
from coexist_platform.table.hudi.staging import Staged, remove_staged, staging
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.hudi.table_services import TableServices, servicing
from coexist_platform.table.hudi.timeline import active_instants, newest_time

# Hudi fails a commit without files if the table has an expression index, so such a commit
# deletes a key that no row can have.
_NO_ROW = {KEY: ["%%"], SEQUENCE: [0], PARTITION: ["null"]}


@contextmanager
def locked_writer(
    table: HudiTable, locks: TableLocks, spark: GetSpark, tuning: Tuning
) -> Iterator[HudiWriter]:
    """Takes the writing lock, and recovers from any previous holder's crash."""
    with locks.leasing("writing") as lease:
        writer = HudiWriter(FencedSpark(table, "writing", lease, spark), locks, tuning)
        writer.recover()
        yield writer


class HudiWriter:
    """Each write is one commit. An unfinished one is rolled back as the next begins."""

    def __init__(self, fenced: FencedSpark, locks: TableLocks, tuning: Tuning) -> None:
        self._table = table = fenced.table
        self._locks = locks
        self._tuning = tuning
        self._fenced = fenced
        self._swap = table.swap
        self.lease = fenced.lease
        self.services = TableServices(self._fenced, tuning)

    def recover(self) -> None:
        # Removed first: a request that Spark has yet to start then has nothing to write.
        remove_staged(self._table.work_folder)
        self._fenced.end_abandoned_call()
        if is_there(self._table.marker_path("servicing")) and not self._locks.is_held("servicing"):
            with self._no_service():
                pass  # Taking the servicing lock runs recovery for its last holder.
        self._swap_in_rebuild()
        remove_orphans(self._table.path)
        torn, commit = self._table.torn_commits(), self._table.last_commit()
        if torn:
            self.announce_creation()
        # While a marker remains, a running table service is responsible for its own commit.
        roll_back(torn if not self._table.markers() else [], self.lease)
        if commit:
            self.lease.remove([self._table.creation_marker])

    def announce_creation(self) -> None:
        """Writes the creation marker. Call before touching any file of the first commit."""
        if not is_there(self._table.creation_marker) and self._table.last_commit() is None:
            self.lease.write(self._table.creation_marker, b"")

    def clock_behind_by(self) -> timedelta:
        """How far the clock is behind the last instant. If ours is, a cluster's decides."""
        newest, now = newest_time(active_instants(self._table.path)), datetime.now(UTC)
        if newest <= instant_time(now + CLOCK_TOLERANCE):
            return timedelta(0)
        if self._tuning.has_cluster:
            return self._fenced.clock_behind_by(newest)
        return instant_moment(newest) - now

    def compact_now(self, groups: Collection[GroupId]) -> None:
        """Compacts under the writing lock, which blocks ingest, and ignores the budget."""
        with self._no_service() as services:
            services.finish_compactions([plan.time for plan in self._table.pending("compaction")])
            services.finish_compactions([self.services.schedule_compaction(groups) or ""])

    def upsert(self, rows: pa.Table, deleted: pa.Table, checkpoint: Checkpoint) -> None:
        """Write rows and delete others. Deleted ones need only the bookkeeping columns."""
        if (previous := self._table.last_commit()) is None:
            self.load(iter([(rows, checkpoint)]))
            return
        if not self._tuning.needs_spark(checkpoint.layout, len(rows) + len(deleted)):
            groups = self._groups_for_direct_writer()
            if groups is not None:
                direct = self._direct(self._table.path)
                direct.upsert(rows, deleted, checkpoint, groups, previous.instant)
                return
        if checkpoint.layout.index.is_global:
            # Such an index moves a row between partitions by itself.
            deleted = deleted.filter(pc.invert(pc.is_in(deleted[KEY], rows[KEY].combine_chunks())))
        self._write([(rows, False), (deleted, True)], checkpoint)

    def load(self, pieces: Iterator[tuple[pa.Table, Checkpoint]]) -> None:
        """Bulk-loads a new table in one commit, which stores the last piece's checkpoint."""
        # A first write that was killed may have left the properties of another layout.
        self._remove_table()
        self._create(self._table.path, pieces)
        self.lease.remove([self._table.creation_marker])

    def merge_logs(self, merges: Sequence[LogMerge], checkpoint: Checkpoint) -> int:
        """Returns the bytes written."""
        self._require_whole([(merge.base, *merge.kept, *merge.merged) for merge in merges])
        return self._direct(self._table.path).merge_logs(merges, checkpoint)

    def writes_directly(self) -> bool:
        commit = self._table.last_commit()
        is_plain = commit and not self._tuning.needs_spark(commit.checkpoint.layout)
        return bool(is_plain) and self._groups_for_direct_writer() is not None

    def rewrite(self, slices: Sequence[Slice], checkpoint: Checkpoint) -> tuple[str, int]:
        """Gives each group a new base file. Returns the instant, and the bytes written."""
        self._require_whole([slice_.files for slice_ in slices])
        return self._direct(self._table.path).rewrite(slices, checkpoint)

    def rebuild(self, rows: Iterable[pa.Table], checkpoint: Checkpoint) -> None:
        """Builds a new table beside the old one, in the checkpoint's layout, and swaps."""
        before, pieces = self._completed_changes(), chain([pa.table({})], rows)
        self._create(self._swap.building, ((piece, checkpoint) for piece in pieces))
        failpoint("rebuild.built")
        if self._completed_changes() - before:
            self._swap.clear_up(self.lease)
            cause = "Another program wrote to it while it was being copied. It is left as it was."
            raise Outage(f"Table {self._table.name}", cause, "Try again when that has finished.")
        save_summary(self._swap.building, self.lease)
        self._swap.mark_whole(self.lease)
        failpoint("rebuild.marked_whole")
        self._swap_in_rebuild()

    def match_indexes(self, spec: TableSpec, checkpoint: Checkpoint) -> None:
        """Builds and drops query indexes to match the table file."""
        path, wanted = self._table.path, wanted_indexes(spec, checkpoint)
        if wanted.keys() == (built := built_indexes(path)) == defined_indexes(path):
            return
        # Hudi builds no index while a compaction is pending. A later commit will.
        if self._table.pending("compaction"):
            return
        with self._no_service():
            if not defined_indexes(path) <= built & wanted.keys():
                self._remake_metadata_table(checkpoint, checkpoint)
            for name in sorted(wanted.keys() - built_indexes(path)):
                self._commit_nothing(checkpoint, {**wanted[name], **BUILD_ONLY})
            self._commit_nothing(checkpoint, {})
        if missing := wanted.keys() - built_indexes(path):
            cause = f"Hudi did not build {', '.join(sorted(missing))}."
            raise Outage(spec.file, cause, "See Spark's log, or remove the index from the file.")

    def renew_metadata_table(
        self, spec: TableSpec, checkpoint: Checkpoint, first_delete_ms: int | None
    ) -> None:
        """Rebuilds Hudi's metadata table. Does nothing while a compaction is pending."""
        if self._table.pending("compaction"):
            return
        renewed = checkpoint.but(first_delete_ms=first_delete_ms)
        with self._no_service():
            self._remake_metadata_table(checkpoint, renewed)
        self.match_indexes(spec, renewed)

    def clean(self, files: Sequence[DataFile], readable_from: str) -> None:
        """Delete these files, finish any earlier clean, and roll back failed writes.

        In a shared table, a write counts as failed once its heartbeat has expired.
        """
        commit = self._table.last_commit()
        if commit is None:
            self._remove_table()
            return
        if files:
            request_clean(self._table.path, files, readable_from, self.lease)
            failpoint("cleaning.requested")
        # The cleaner's own procedure cannot take a path, so it is run at the end of a commit.
        self._commit_nothing(commit.checkpoint, PLANNED_CLEANING)
        failpoint("cleaning.deleted")

    def clean_at_once(self, files: Sequence[DataFile], readable_from: str) -> None:
        """Like `clean`, but without Spark where the table allows it."""
        if self._table.pending("clean") or not self.writes_directly():
            self.clean(files, readable_from)
        else:
            clean_directly(self._table.path, files, readable_from, self.lease)

    def withdraw_compactions(self, but: Collection[str]) -> list[str]:
        """Cancels unstarted plans that are not in `but`. Returns the remaining plans."""
        standing = []
        for plan in self._table.pending("compaction"):
            if plan.time in but or plan.state == "inflight":
                standing.append(plan.time)
            else:
                narrow_compaction(self._table.path, plan.time, (), self.lease)
        return standing

    def _require_whole(self, slices: Iterable[Sequence[DataFile]]) -> None:
        """A listing that archiving overtakes can miss a commit, whose log would then be lost."""
        named = self._table.require_intact()
        for files in slices:
            its = {name for name in named if parse_name(name)[0] == files[0].group}
            if its != {file.name for file in files}:
                raise Outage(f"Table {self._table.name}", "It keeps changing.", "Try again.")

    def _remove_table(self) -> None:
        self.announce_creation()
        self.lease.remove_tree(self._table.path)

    def _completed_changes(self) -> set[str]:
        """In a shared table, the completed writes that are not compactions."""
        instants = active_instants(self._table.path)
        return {i.time for i in instants if i.completed and i.is_write and i.action != "commit"}

    def _remake_metadata_table(self, old: Checkpoint, new: Checkpoint) -> None:
        self._commit_nothing(old, WITHOUT_METADATA_TABLE)
        forget_indexes(self._table.path)
        self._commit_nothing(new, {})

    def _commit_nothing(self, checkpoint: Checkpoint, options: Mapping[str, str]) -> None:
        self._write((), checkpoint, options)

    def _swap_in_rebuild(self) -> None:
        if self._swap.is_due:
            with self._no_service():
                self._swap.carry_out(self.lease)
                failpoint("rebuild.swapped")
        self._swap.clear_up(self.lease)

    def _no_service(self) -> AbstractContextManager[TableServices]:
        return servicing(self._table, self._locks, self._fenced.spark, self._tuning)

    def _direct(self, path: Location) -> DirectWriter:
        return DirectWriter(self._table.name, path, self.lease, self._table.spills)

    def _groups_for_direct_writer(self) -> Mapping[Bucket, GroupId] | None:
        groups = {parse_name(path)[0] for path in self._table.require_intact()}
        return by_bucket(groups) if self._table.takes_direct_commits() else None

    def _create(self, path: Location, pieces: Iterator[tuple[pa.Table, Checkpoint]]) -> None:
        # Only a cluster makes the number of rows matter, and that shows in the first few pieces.
        seen = [next(pieces)]
        while self._tuning.has_cluster and seen[-1][1].rows < ON_A_CLUSTER_FROM:
            if (piece := next(pieces, None)) is None:
                break
            seen.append(piece)
        checkpoint, pieces = seen[-1][1], chain(seen, pieces)
        if not self._tuning.needs_spark(checkpoint.layout, checkpoint.rows):
            self._direct(path).load(pieces)
            return
        with staging(self._table.work_folder, checkpoint) as staged:
            for rows, checkpoint in pieces:  # noqa: B007
                staged.add(rows)
            self._save(staged, path, "bulk_insert" if staged.count else "upsert", checkpoint, {})

    def _write(
        self,
        pieces: Iterable[tuple[pa.Table, bool]],
        checkpoint: Checkpoint,
        more_options: Mapping[str, str] | None = None,
    ) -> None:
        for_expressions = expression_index_options(path := self._table.path)
        options = {**for_expressions, **(more_options or {})}
        needs_a_file = for_expressions and not BUILD_ONLY.items() <= options.items()
        with staging(self._table.work_folder, checkpoint) as staged:
            for rows, deleted in pieces:
                staged.add(rows, deleted=deleted)
            if needs_a_file and not staged.count:
                staged.add(pa.table(_NO_ROW), deleted=True)
            self._save(staged, path, "upsert", checkpoint, options)

    def _save(
        self,
        staged: Staged,
        path: Location,
        operation: Operation,
        checkpoint: Checkpoint,
        more_options: Mapping[str, str],
    ) -> None:
        options = write_options(self._table.name, operation, checkpoint, self._tuning, staged.count)
        if path == self._table.path and (previous := self._table.last_commit()):
            options[PREVIOUS_KEY] = previous.instant
        if not checkpoint.layout.is_shared:
            _allow_late_rollback(path)
        # Some stores keep an emptied folder, which Hudi would take for a damaged table.
        starts_anew = isinstance(path, ObjectPath) and not active_instants(path)
        staged.close()
        with self._fenced.call("write", path) as spark:
            writer = staged.frame(spark).write.format("hudi")
            writer = writer.mode("overwrite" if starts_anew else "append")
            writer.options(**options | dict(more_options)).save(for_spark(path))


def _allow_late_rollback(table: Location) -> None:
    """Lets Hudi roll back a killed write even if a compaction has completed since.

    Hudi refuses that rollback, and so every later write, unless the killed write has a
    heartbeat file. The compaction read only completed logs, so the order does not matter.
    """
    heartbeats = table / ".hoodie" / ".heartbeat"
    remove_tree(heartbeats)  # Hudi leaves them after the rollback.
    for instant in active_instants(table):
        if instant.action == "deltacommit" and not instant.completed:
            heartbeats.mkdir(exist_ok=True)
            (heartbeats / instant.time).touch()
