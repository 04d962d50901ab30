"""A table and its journal, written together."""

import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from coexist_platform.config.failure_points import passing
from coexist_platform.config.locks import MakeLock
from coexist_platform.hudi.file_groups import FileView, file_view
from coexist_platform.hudi.locks import TableLocks
from coexist_platform.hudi.options import Tuning
from coexist_platform.hudi.spark_calls import GetSpark
from coexist_platform.hudi.table import HudiTable
from coexist_platform.hudi.table_services import TableServices, servicing
from coexist_platform.hudi.writer import HudiWriter, locked_writer
from coexist_platform.journal.conflicts import ConflictFile
from coexist_platform.journal.files import Journal
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.keys import partition_names
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE
from coexist_platform.model.project import Project
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.storage.locations import (
    Location,
    storage_of,
)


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
    def __init__(
        self, project: Project, spec: TableSpec, spark: GetSpark, make_lock: MakeLock
    ) -> None:
        self.table = HudiTable(storage_of(project), spec.name)
        self.journal = Journal(storage_of(project), spec.name)
        self.conflicts = ConflictFile(self.journal.folder)
        work = self.table.work_folder
        local = work if isinstance(work, Path) else project.state_folder / "work" / spec.name
        self.locks = TableLocks(local, make_lock)
        self._spec = spec
        self._spark = spark
        self._tuning = Tuning.of(spec)

    @property
    def folders(self) -> tuple[Location, ...]:
        return self.table.path, self.journal.folder, self.table.work_folder

    def checkpoint(self) -> Checkpoint:
        commit = self.table.last_commit()
        return commit.checkpoint if commit else Checkpoint(layout=self._spec.layout)

    def scan(self, checkpoint: Checkpoint) -> Iterable[pa.Table]:
        return self.table.scan(checkpoint.columns) if checkpoint.sequence else ()

    def recounted(self, checkpoint: Checkpoint) -> Checkpoint:
        """With the rows that are really there, which another writer may have changed."""
        return checkpoint.but(rows=sum(map(len, self.scan(checkpoint.but(columns=())))))

    def files(self) -> FileView:
        return file_view(self.table.path, is_shared=self.checkpoint().layout.is_shared)

    def locked(self) -> AbstractContextManager[HudiWriter]:
        return locked_writer(self.table, self.locks, self._spark, self._tuning)

    def servicing(self) -> AbstractContextManager[TableServices]:
        return servicing(self.table, self.locks, self._spark, self._tuning)

    @contextmanager
    def tidying(self) -> Iterator[Journal]:
        """For whoever rewrites the journal's committed files."""
        with self.locks.holding("tidying") as lock:
            yield self.journal.under(lock.confirm)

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
            self.conflicts.write(write.conflicts, checkpoint)
            passing("ingest.conflicts_written")
        rows, deleted = (with_partition(part, checkpoint) for part in (write.rows, write.deleted))
        bookkeeping = [name for name in (KEY, SEQUENCE, PARTITION) if name in deleted.column_names]
        writer.upsert(rows, deleted.select(bookkeeping), checkpoint)
        passing("ingest.committed")
        if self._spec.has_several_sources or write.conflicts is not None:
            self.conflicts.drop_others(checkpoint)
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
        self.journal.under(writer.confirm_lock).append(
            write.entries, earlier, write.checkpoint.columns
        )
        passing("ingest.journaled")


def with_partition(rows: pa.Table, checkpoint: Checkpoint) -> pa.Table:
    partitioning = checkpoint.layout.partition_by
    column = partitioning and checkpoint.column(partitioning.column)
    if not partitioning or not column or not len(rows):
        return rows
    return rows.append_column(PARTITION, partition_names(rows, column, partitioning.by))
