"""A table and its journal, written together."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from coexist_platform.config.clock import trusted_now
from coexist_platform.config.failure_points import passing
from coexist_platform.hudi.file_groups import FileView, file_view
from coexist_platform.hudi.locks import SPARK_ROLES, TableLocks
from coexist_platform.hudi.options import Tuning
from coexist_platform.hudi.spark_calls import CLOCK_TOLERANCE, GetSpark
from coexist_platform.hudi.table import HudiTable
from coexist_platform.hudi.table_services import TableServices, servicing
from coexist_platform.hudi.writer import HudiWriter, locked_writer
from coexist_platform.ingest.outside import audit_commits
from coexist_platform.journal.conflicts import ConflictFile
from coexist_platform.journal.files import Journal
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.model.checkpoint import Checkpoint, ClockReset
from coexist_platform.model.keys import partition_names
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE
from coexist_platform.model.project import Project
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.storage.leases import Lease
from coexist_platform.storage.locations import (
    Location,
    is_there,
)
from coexist_platform.storage.owner import require_ownership

_ROWS_A_SECOND = 50_000
"""About what a rebuild copies."""


@dataclass(frozen=True)
class Write:
    """One commit. `rows` and `deleted` have a key and a sequence beside the table's columns."""

    checkpoint: Checkpoint
    entries: pa.Table
    rows: pa.Table
    deleted: pa.Table
    conflicts: pa.Table | None = None
    """All that are open afterwards, if that is news."""

    @classmethod
    def progress_only(cls, checkpoint: Checkpoint) -> "Write":
        nothing = pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64())]).empty_table()
        return cls(checkpoint, nothing, nothing, nothing)


class Store:
    def __init__(self, project: Project, spec: TableSpec, spark: GetSpark, ledger: Ledger) -> None:
        self.table = HudiTable.of(project, spec.name)
        self.journal = Journal(self.table.storage, spec.name)
        self.conflicts = ConflictFile(self.journal.folder)
        work = self.table.work_folder
        local = work if isinstance(work, Path) else project.state_folder / "work" / spec.name
        self.locks = TableLocks(local, ledger.database.lock, work)
        self._project = project
        self._ledger = ledger
        self._spec = spec
        self._spark = spark
        self._tuning = Tuning.of(spec)

    @property
    def folders(self) -> tuple[Location, ...]:
        return self.table.path, self.journal.folder, self.table.work_folder

    def checkpoint(self) -> Checkpoint:
        commit = self.table.last_commit()
        if commit is None:
            return Checkpoint(layout=self._spec.layout)
        topics = {name: source.topic for name, source in self._spec.sources.items()}
        return commit.checkpoint.with_sources_renamed(topics)

    def scan(self, checkpoint: Checkpoint) -> Iterable[pa.Table]:
        return self.table.scan(checkpoint.columns) if checkpoint.sequence else ()

    def recounted(self, checkpoint: Checkpoint) -> Checkpoint:
        """With the rows that are really there, which another writer may have changed."""
        return checkpoint.but(rows=sum(map(len, self.scan(checkpoint.but(columns=())))))

    def files(self) -> FileView:
        return file_view(self.table.path, is_shared=self.checkpoint().layout.is_shared)

    def require_ownership(self, *, claim: bool = True) -> None:
        require_ownership(self._project, self._ledger.database.id, claim=claim)

    def needs_repair(self, checkpoint: Checkpoint) -> bool:
        """Whether readers are waiting for something that taking the lock puts right."""
        table = self.table
        marked = (role for role in SPARK_ROLES if is_there(table.marker_path(role)))
        return bool(
            any(not self.locks.is_held(role) for role in marked)
            or table.torn_commits()
            or (checkpoint.layout.is_shared and table.groups_misread_by_hudi_rs())
        )

    @contextmanager
    def locked(self) -> Iterator[HudiWriter]:
        self.require_ownership()
        trusted_now(self._project)  # A jump shows only against an earlier reading.
        with locked_writer(self.table, self.locks, self._spark, self._tuning) as writer:
            checkpoint = self.checkpoint()
            if any(file.last > checkpoint.sequence for file in self.journal.all_files()):
                self.table.require_intact()  # Or entries of a lost commit would be dropped.
            self._follow_clock(writer, checkpoint)
            if checkpoint.layout.is_shared and (groups := self.table.groups_misread_by_hudi_rs()):
                writer.compact_now(groups)
            yield writer

    def servicing(self) -> AbstractContextManager[TableServices]:
        self.require_ownership()
        return servicing(self.table, self.locks, self._spark, self._tuning)

    def tidying(self) -> AbstractContextManager[Lease]:
        """For whoever rewrites the journal's committed files."""
        self.require_ownership()
        return self.locks.leasing("tidying")

    def rewrite(self, writer: HudiWriter, rows: Iterable[pa.Table], checkpoint: Checkpoint) -> None:
        """Put these rows in the table's place, on a new timeline."""
        audit_commits(self.table, self._ledger)  # The old one is about to go.
        writer.rebuild(rows, checkpoint)

    def commit(self, writer: HudiWriter, write: Write) -> Checkpoint:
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
            passing("ingest.conflicts_written")
        rows, deleted = (with_partition(part, checkpoint) for part in (write.rows, write.deleted))
        bookkeeping = [name for name in (KEY, SEQUENCE, PARTITION) if name in deleted.column_names]
        writer.upsert(rows, deleted.select(bookkeeping), checkpoint)
        passing("ingest.committed")
        if self._spec.has_several_sources or write.conflicts is not None:
            self.conflicts.drop_others(checkpoint, writer.lease)
        return checkpoint

    def load(self, writer: HudiWriter, writes: Iterable[Write]) -> None:
        """A new table's first commit, of inserts that need not all be in memory together."""

        def journaled() -> Iterator[tuple[pa.Table, Checkpoint]]:
            for write in writes:
                self._journal(writer, write)
                yield with_partition(write.rows, write.checkpoint), write.checkpoint

        writer.load(journaled())

    def _journal(self, writer: HudiWriter, write: Write) -> None:
        earlier = write.checkpoint.sequence - len(write.entries)
        if not earlier:
            writer.announce_creation()
        self.journal.append(write.entries, earlier, write.checkpoint.columns, writer.lease)
        passing("ingest.journaled")

    def _follow_clock(self, writer: HudiWriter, checkpoint: Checkpoint) -> None:
        """Hudi dates each instant by the clock, and they must be in order.

        If the clock has been set back, the table starts a new timeline, unless waiting is quicker.
        """
        behind = writer.clock_behind_by()
        if behind > max(CLOCK_TOLERANCE, timedelta(seconds=checkpoint.rows / _ROWS_A_SECOND)):
            now = datetime.now(UTC)
            reset = ClockReset(checkpoint.sequence, _in_ms(now + behind) + 1000, _in_ms(now))
            resets = (*checkpoint.clock_resets, reset)
            rows = (with_partition(piece, checkpoint) for piece in self.scan(checkpoint))
            self.rewrite(writer, rows, checkpoint.but(clock_resets=resets, first_delete_ms=None))
            self._ledger.audits.start_over(self.table.name)


def _in_ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def with_partition(rows: pa.Table, checkpoint: Checkpoint) -> pa.Table:
    partitioning = checkpoint.layout.partition_by
    column = partitioning and checkpoint.column(partitioning.column)
    if not partitioning or not column or not len(rows):
        return rows
    return rows.append_column(PARTITION, partition_names(rows, column, partitioning.by))
