"""A table and its journal, written together."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from coexist_platform.hudi.table import HudiTable
from coexist_platform.hudi.writer import GetSpark, HudiWriter, locked_writer
from coexist_platform.journal.files import Journal
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.keys import partition_names
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE
from coexist_platform.model.project import Project
from coexist_platform.model.table_spec import TableSpec


@dataclass(frozen=True)
class Write:
    """One commit. `rows` and `deleted` have a key and a sequence beside the table's columns."""

    checkpoint: Checkpoint
    entries: pa.Table
    rows: pa.Table
    deleted: pa.Table

    @classmethod
    def progress_only(cls, checkpoint: Checkpoint) -> "Write":
        nothing = pa.schema([(KEY, pa.string()), (SEQUENCE, pa.int64())]).empty_table()
        return cls(checkpoint, nothing, nothing, nothing)


class Store:
    def __init__(self, project: Project, spec: TableSpec, spark: GetSpark) -> None:
        self.table = HudiTable(project.storage_folder, spec.name)
        self.journal = Journal(project.storage_folder, spec.name)
        self._spec = spec
        self._spark = spark

    def checkpoint(self) -> Checkpoint:
        commit = self.table.last_commit()
        return commit.checkpoint if commit else Checkpoint(layout=self._spec.layout)

    def scan(self, checkpoint: Checkpoint) -> Iterable[pa.Table]:
        return self.table.scan(checkpoint.columns) if checkpoint.sequence else ()

    @contextmanager
    def locked(self) -> Iterator[HudiWriter]:
        with locked_writer(self.table, self._spark) as writer:
            yield writer

    def commit(self, writer: HudiWriter, write: Write) -> None:
        checkpoint = write.checkpoint
        committed = checkpoint.sequence - len(write.entries)
        self.journal.append(write.entries, committed, checkpoint.columns)
        rows, deleted = (with_partition(part, checkpoint) for part in (write.rows, write.deleted))
        bookkeeping = [name for name in (KEY, SEQUENCE, PARTITION) if name in deleted.column_names]
        writer.upsert(rows, deleted.select(bookkeeping), checkpoint)


def with_partition(rows: pa.Table, checkpoint: Checkpoint) -> pa.Table:
    partitioning = checkpoint.layout.partition_by
    column = partitioning and checkpoint.column(partitioning.column)
    if not partitioning or not column or not len(rows):
        return rows
    return rows.append_column(PARTITION, partition_names(rows, column, partitioning.by))
