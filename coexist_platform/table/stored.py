"""A table and its journal, written together."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint, ClockReset
from coexist_platform.core.errors import CoexistError, StopReason, TableStopped
from coexist_platform.core.keys import partition_names
from coexist_platform.core.layout import Layout
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import (
    Location,
    is_there,
)
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.project import Project
from coexist_platform.project.storage_owner import require_ownership
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.history import History
from coexist_platform.table.hudi.commits import Commit
from coexist_platform.table.hudi.file_groups import FileView, file_view
from coexist_platform.table.hudi.locks import SPARK_ROLES, TableLocks
from coexist_platform.table.hudi.options import Tuning, merges_logs
from coexist_platform.table.hudi.spark_calls import CLOCK_TOLERANCE, GetSpark
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.hudi.table_services import TableServices, servicing
from coexist_platform.table.hudi.writer import HudiWriter, locked_writer
from coexist_platform.table.journal.conflicts import ConflictFile
from coexist_platform.table.journal.files import Journal

if TYPE_CHECKING:
    from coexist_platform.ledger.ledger import Ledger

_ROWS_A_SECOND = 50_000
"""The approximate speed of a rebuild."""


@dataclass(frozen=True)
class Write:
    """One commit. `rows` and `deleted` have a key and a sequence beside the table's columns."""

    checkpoint: Checkpoint
    entries: pa.Table
    rows: pa.Table
    deleted: pa.Table
    conflicts: pa.Table | None = None
    """All conflicts open after this commit, or None if they are unchanged."""

    @classmethod
    def progress_only(cls, checkpoint: Checkpoint) -> "Write":
        nothing = pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64())]).empty_table()
        return cls(checkpoint, nothing, nothing, nothing)


class Writer(Protocol):
    """The interface through which commits reach Hudi. A writer has the table's writing lock."""

    @property
    def lease(self) -> Lease: ...

    def announce_creation(self) -> None:
        """Call before the first journal file, so that a failed first commit is recognised."""

    def upsert(self, rows: pa.Table, deleted: pa.Table, checkpoint: Checkpoint) -> None:
        """Makes one commit, which stores the checkpoint."""

    def load(self, pieces: Iterator[tuple[pa.Table, Checkpoint]]) -> None:
        """Makes a new table's first commit, which stores the last piece's checkpoint."""


class StoredTable:
    """A table and its journal. Reading them needs neither the ledger nor Spark."""

    def __init__(
        self,
        project: Project,
        spec: TableSpec,
        spark: GetSpark | None = None,
        ledger: "Ledger | None" = None,
    ) -> None:
        self.project, self.spec = project, spec
        self.table = HudiTable.of(project, spec.name)
        self.journal = Journal(self.table.storage, spec.name)
        self.conflicts = ConflictFile(self.journal.folder)
        self.history = History(self.journal.folder)
        self._spark = spark
        self._ledger = ledger
        self._tuning = Tuning.of(spec, has_cluster=bool(project.settings.spark.remote))

    @classmethod
    def of(cls, project: Project, name: str) -> Self:
        """Opens a table for reading only."""
        return cls(project, project.table(name))

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def place(self) -> str:
        return f"Table {self.name}"

    @cached_property
    def ledger(self) -> "Ledger":
        """Opened on first use, since a reader may lack permission to open it."""
        from coexist_platform.ledger.ledger import Ledger

        return self._ledger or Ledger(self.project)

    @cached_property
    def locks(self) -> TableLocks:
        work = self.table.work_folder
        local = work if isinstance(work, Path) else self.project.state_folder / "work" / self.name
        return TableLocks(local, self.ledger.database.lock, work, self.folders)

    @property
    def folders(self) -> tuple[Location, ...]:
        return self.table.path, self.journal.folder, self.table.work_folder

    @cached_property
    def merges_logs(self) -> bool:
        return merges_logs(self.spec, in_bucket=self.project.settings.storage.is_bucket)

    def checkpoint(self) -> Checkpoint:
        commit = self.table.last_commit()
        if commit is None:
            return Checkpoint(layout=self.spec.layout)
        topics = {name: source.feed_name for name, source in self.spec.sources.items()}
        return commit.checkpoint.with_sources_renamed(topics)

    def scan(self, checkpoint: Checkpoint) -> Iterable[pa.Table]:
        return self.table.scan(checkpoint.columns) if checkpoint.sequence else ()

    def find(self, keys: pa.Array, checkpoint: Checkpoint) -> list[pa.Table]:
        """Like `scan`, but only the rows with these keys."""
        return (
            self.table.find(keys, checkpoint.columns) if checkpoint.sequence and len(keys) else []
        )

    def warm_up(self) -> None:
        """Starts Spark if this table's commits need it, so that no lock is held meanwhile."""
        if self._spark and self._tuning.needs_spark(self.spec.layout):
            self._spark()

    def recounted(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint with a fresh row count, which another writer may have changed."""
        return checkpoint.but(rows=sum(map(len, self.scan(checkpoint.but(columns=())))))

    def files(self) -> FileView:
        return file_view(self.table.path, is_shared=self.checkpoint().layout.is_shared)

    def pace(self, after: Commit | None = None) -> timedelta:
        """A source's wait after that commit, or else after one that touches every file group."""
        sizes = []
        if self.spec.commit_interval is None and self.spec.type == "merge_on_read":
            # Archiving can overtake this. Damage is for the next read or commit to report.
            with suppress(CoexistError, FileNotFoundError):
                sizes = self.table.group_sizes(after)
        # Logs that pile up are evidently not being merged.
        piled = self.spec.compaction.piled_up
        size = sum(
            self.spec.paced_size(sum(files), merges_logs=self.merges_logs and len(files) <= piled)
            for files in sizes
        )
        return self.spec.pace(size * len(self.spec.sources))  # They share the budget.

    def require_ownership(self, *, claim: bool = True) -> None:
        require_ownership(self.project, self.ledger.database.id, claim=claim)

    def require_erasures_applied(self, through: int | None = None) -> None:
        """Raises if the table was restored from before an erasure, and would show the person.

        `through` is the last erasure that some part of it has had, if not its checkpoint's.
        """
        marker = self.table.erasure_marker
        through = self.checkpoint().erased_through if through is None else through
        if not is_there(marker) or int(marker.read_text()) <= through:
            return
        for receipt in (erasure.receipt for erasure in self.ledger.erasures.all()):
            is_undone = receipt.erasure > through and receipt.hidden_at and not receipt.lifted
            if is_undone and self.name in receipt.tables and self.checkpoint().sequence:
                cause = f"It has been restored from before erasure {receipt.erasure}."
                raise CoexistError(self.place, cause, "Run `coexist erasures reapply --now`.")

    def needs_repair(self, checkpoint: Checkpoint) -> bool:
        """Whether the table needs the recovery that runs when its writing lock is taken."""
        table = self.table
        marked = (role for role in SPARK_ROLES if is_there(table.marker_path(role)))
        return bool(
            any(not self.locks.is_held(role) for role in marked)
            or table.torn_commits()
            or (checkpoint.layout.is_shared and table.groups_misread_by_hudi_rs())
        )

    @contextmanager
    def locked(self) -> Iterator[HudiWriter]:
        assert self._spark
        self.require_ownership()
        trusted_now(self.project)  # Takes a reading, so that a later clock jump is detected.
        with locked_writer(self.table, self.locks, self._spark, self._tuning) as writer:
            checkpoint = self.checkpoint()
            if any(file.last > checkpoint.sequence for file in self.journal.all_files()):
                self.table.require_intact()  # Or entries of a lost commit would be dropped.
            self._follow_clock(writer, checkpoint)
            if checkpoint.layout.is_shared and (groups := self.table.groups_misread_by_hudi_rs()):
                writer.compact_now(groups)
            yield writer

    def servicing(self) -> AbstractContextManager[TableServices]:
        assert self._spark
        self.require_ownership()
        return servicing(self.table, self.locks, self._spark, self._tuning)

    def tidying(self) -> AbstractContextManager[Lease]:
        """Takes the lock for rewriting committed journal files."""
        self.require_ownership()
        return self.locks.leasing("tidying")

    def rewrite(self, writer: HudiWriter, rows: Iterable[pa.Table], checkpoint: Checkpoint) -> None:
        """Replaces the table's contents with these rows, on a new timeline."""
        from coexist_platform.table.outside_commits import audit_commits

        audit_commits(self.table, self.ledger)  # The old timeline is about to be removed.
        writer.rebuild(rows, checkpoint)

    def commit(self, writer: Writer, write: Write) -> Checkpoint:
        checkpoint = write.checkpoint
        if len(write.deleted) and checkpoint.first_delete_ms is None:
            checkpoint = checkpoint.but(first_delete_ms=int(time.time() * 1000))
        self._journal(writer, write)
        if write.conflicts is not None:
            version, count = checkpoint.conflicts.version + 1, len(write.conflicts) // 2
            checkpoint = checkpoint.but(
                conflicts=checkpoint.conflicts.but(version=version, open=count)
            )
            self.conflicts.write(write.conflicts, checkpoint, writer.lease)
            failpoint("ingest.conflicts_written")
        rows, deleted = (with_partition(part, checkpoint) for part in (write.rows, write.deleted))
        bookkeeping = [name for name in (KEY, SEQUENCE, PARTITION) if name in deleted.column_names]
        writer.upsert(rows, deleted.select(bookkeeping), checkpoint)
        failpoint("ingest.committed")
        if self.spec.has_several_sources or write.conflicts is not None:
            self.conflicts.drop_others(checkpoint, writer.lease)
        return checkpoint

    def load(self, writer: Writer, writes: Iterable[Write]) -> None:
        """Makes a new table's first commit from a stream of inserts, in bounded memory."""

        def journaled() -> Iterator[tuple[pa.Table, Checkpoint]]:
            for write in writes:
                self._journal(writer, write)
                yield with_partition(write.rows, write.checkpoint), write.checkpoint

        writer.load(journaled())

    def _journal(self, writer: Writer, write: Write) -> None:
        earlier = write.checkpoint.sequence - len(write.entries)
        if not earlier:
            writer.announce_creation()
            writer.lease.remove_tree(self.history.folder)  # A table that starts over has none.
        self.journal.append(write.entries, earlier, write.checkpoint.columns, writer.lease)
        failpoint("ingest.journaled")

    def _follow_clock(self, writer: HudiWriter, checkpoint: Checkpoint) -> None:
        """Keeps instants in order, since Hudi timestamps them by the clock.

        If the clock has been set back, the table starts a new timeline, unless waiting is quicker.
        """
        behind = writer.clock_behind_by()
        if behind > max(CLOCK_TOLERANCE, timedelta(seconds=checkpoint.rows / _ROWS_A_SECOND)):
            now = datetime.now(UTC)
            reset = ClockReset(checkpoint.sequence, _in_ms(now + behind) + 1000, _in_ms(now))
            resets = (*checkpoint.clock_resets, reset)
            rows = (with_partition(piece, checkpoint) for piece in self.scan(checkpoint))
            self.rewrite(writer, rows, checkpoint.but(clock_resets=resets, first_delete_ms=None))
            self.ledger.audits.start_over(self.table.name)


def _in_ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def with_partition(rows: pa.Table, checkpoint: Checkpoint) -> pa.Table:
    partitioning = checkpoint.layout.partition_by
    column = partitioning and checkpoint.column(partitioning.column)
    if not partitioning or not column or not len(rows):
        return rows
    return rows.append_column(PARTITION, partition_names(rows, column, partitioning.by))


def layout_stop(spec: TableSpec, stored: Layout) -> TableStopped:
    changed = [f"`{name}`" for name, value in spec.layout if value != getattr(stored, name)]
    return TableStopped(
        StopReason.LAYOUT,
        spec.file,
        f"The stored table has another {' and '.join(changed)}.",
        f"Run `coexist rebuild {spec.name}` to copy it into the new layout, or undo the edit.",
    )
