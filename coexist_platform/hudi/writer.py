"""Writes to one table, through Spark, under the table's lock."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from coexist_platform.hudi.fence import announced_write, end_abandoned_write
from coexist_platform.hudi.options import DELETED, Operation, write_options
from coexist_platform.hudi.table import HudiTable
from coexist_platform.model.arrow import stored_schema
from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.errors import Outage
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

GetSpark = Callable[[], "SparkSession"]

_LOCK_PATIENCE = 600


@contextmanager
def locked_writer(table: HudiTable, spark: GetSpark) -> Iterator[HudiWriter]:
    """Take the lock, and clear up after a holder that was killed."""
    table.work_folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(table.work_folder / "lock", timeout=_LOCK_PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        cause = f"Another process has been writing it for {_LOCK_PATIENCE // 60} minutes."
        raise Outage(f"Table {table.name}", cause, "Wait for it, or end it.") from None
    try:
        writer = HudiWriter(table, spark)
        writer.recover()
        yield writer
    finally:
        lock.release()


class HudiWriter:
    """Each method makes one commit. Hudi rolls back an unfinished one as the next begins."""

    def __init__(self, table: HudiTable, spark: GetSpark) -> None:
        self._table = table
        self._spark = spark
        self._note = table.work_folder / "writing.json"
        self._staged = table.work_folder / "staged.parquet"
        self._building = table.work_folder / "building"
        self._replaced = table.work_folder / "replaced"

    def recover(self) -> None:
        # Removed first: a request that Spark has yet to start then has nothing to write.
        self._staged.unlink(missing_ok=True)
        if self._note.exists():
            with spark_errors(f"Table {self._table.name}"):
                end_abandoned_write(self._spark(), self._note)
        shutil.rmtree(self._building, ignore_errors=True)
        self._swap_in_rebuild()

    def upsert(self, rows: pa.Table, deleted: pa.Table, checkpoint: Checkpoint) -> None:
        """Write rows and delete others. Deleted ones need only the bookkeeping columns."""
        is_new = self._table.last_commit() is None
        if is_new:
            # A first write that was killed may have left the properties of another layout.
            shutil.rmtree(self._table.path, ignore_errors=True)
        pieces = [(rows, False), (deleted, True)]
        operation: Operation = "bulk_insert" if is_new and len(rows) else "upsert"
        self._write(self._table.path, operation, pieces, checkpoint)

    def overwrite(self, rows: Iterable[pa.Table], checkpoint: Checkpoint) -> None:
        """Replace every row. hudi-rs cannot merge files whose column types differ."""
        pieces = ((piece, False) for piece in rows)
        self._write(self._table.path, "insert_overwrite_table", pieces, checkpoint)

    def rebuild(self, rows: Iterable[pa.Table], checkpoint: Checkpoint) -> None:
        """Build the table anew beside the old one, in the checkpoint's layout, and swap."""
        operation: Operation = "bulk_insert" if checkpoint.rows else "upsert"
        self._write(self._building, operation, ((piece, False) for piece in rows), checkpoint)
        self._building.rename(self._table.rebuilt_path)
        self._swap_in_rebuild()

    def _swap_in_rebuild(self) -> None:
        if self._table.rebuilt_path.exists():
            if self._table.path.exists():
                self._table.path.rename(self._replaced)
            self._table.rebuilt_path.rename(self._table.path)
        shutil.rmtree(self._replaced, ignore_errors=True)

    def _write(
        self,
        path: Path,
        operation: Operation,
        pieces: Iterable[tuple[pa.Table, bool]],
        checkpoint: Checkpoint,
    ) -> None:
        from pyspark.sql.pandas.types import from_arrow_schema

        schema = _written_schema(checkpoint)
        options = write_options(self._table.name, operation, checkpoint)
        try:
            # Through a file, rows have no size limit and stay out of Spark's plans and logs.
            with pq.ParquetWriter(self._staged, schema) as file:
                for rows, deleted in pieces:
                    file.write_table(_complete(rows, deleted, schema))
            with spark_errors(f"Table {self._table.name}"):
                spark = self._spark()
                with announced_write(spark, self._note):
                    reader = spark.read.schema(from_arrow_schema(schema))
                    frame = reader.parquet(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(self._staged)))
                    frame.write.format("hudi").options(**options).mode("append").save(str(path))
        finally:
            self._staged.unlink(missing_ok=True)


@contextmanager
def spark_errors(place: str, what: str = "Spark failed to write it") -> Iterator[None]:
    """Keep only the names of Spark's exceptions, since Hudi's messages can quote a key."""
    import grpc
    from pyspark.errors import PySparkException

    try:
        yield
    except (PySparkException, grpc.RpcError) as error:
        names = dict.fromkeys(re.findall(r"\b[A-Z]\w*(?:Exception|Error)\b", str(error)))
        cause = f"{what} ({', '.join([*names][:4]) or type(error).__name__})."
        remedy = "Check that Spark runs, and see its log: .coexist/logs/spark.log if embedded."
        raise Outage(place, cause, remedy) from None


def _written_schema(checkpoint: Checkpoint) -> pa.Schema:
    bookkeeping = [(KEY, pa.string()), (SEQUENCE, pa.int64()), (DELETED, pa.bool_())]
    partition = [(PARTITION, pa.string())] if checkpoint.layout.partition_by else []
    return pa.schema([*bookkeeping, *partition, *stored_schema(checkpoint.columns)])


def _complete(rows: pa.Table, deleted: bool, schema: pa.Schema) -> pa.Table:
    rows = rows.append_column(DELETED, pa.repeat(deleted, len(rows)))
    present = set(rows.column_names)
    arrays = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(arrays, schema=schema)
