"""Encodes one commit's base files and log files."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.table.hudi.columns import META_FIELDS
from coexist_platform.table.hudi.direct.metadata import avro_schema
from coexist_platform.table.hudi.file_groups import GroupId
from coexist_platform.table.hudi.log_blocks import delete_block, parquet_block

ROW_GROUP = 8192
"""A lookup by key decodes this many rows for each row that it finds."""

# Hudi puts a Spark task's numbers here. There is only ever one try at a file.
_WRITE_TOKEN = "0-0-0"
_CONSTANT = ["_hoodie_commit_time", "_hoodie_partition_path", "_hoodie_file_name", PARTITION]


@dataclass(frozen=True)
class FileEncoder:
    table: str
    instant: str
    schema: pa.Schema
    """Without Hudi's meta fields."""

    def base_path(self, group: GroupId) -> str:
        return _within(group, f"{group.file_id}_{_WRITE_TOKEN}_{self.instant}.parquet")

    def log_path(self, group: GroupId) -> str:
        return _within(group, f".{group.file_id}_{self.instant}.log.1_{_WRITE_TOKEN}")

    def write_base(self, out: BinaryIO, group: GroupId, pieces: Iterable[pa.Table]) -> int:
        """Returns the number of rows."""
        name, count = self.base_path(group).rpartition("/")[2], 0
        with self._parquet(pa.PythonFile(out, "w"), has_statistics=True) as parquet:
            for rows in pieces:
                parquet.write_table(self._with_meta_fields(rows, group, name, count), ROW_GROUP)
                count += len(rows)
        return count

    def log(self, group: GroupId, rows: pa.Table, deleted: pa.Table) -> bytes:
        blocks = []
        if len(rows):
            # Readers cannot skip a log's rows, so statistics would only take room.
            with self._parquet(content := pa.BufferOutputStream(), has_statistics=False) as parquet:
                parquet.write_table(self._with_meta_fields(rows, group, group.file_id), ROW_GROUP)
            encoded = content.getvalue().to_pybytes()
            blocks.append(parquet_block(self.instant, self._avro_schema, encoded))
        if len(deleted):
            deletes = zip(deleted[KEY].to_pylist(), deleted[SEQUENCE].to_pylist(), strict=True)
            blocks.append(delete_block(self.instant, group.partition, deletes))
        return b"".join(blocks)

    @cached_property
    def _stored(self) -> pa.Schema:
        return pa.schema([*META_FIELDS, *self.schema])

    @cached_property
    def _avro_schema(self) -> str:
        return avro_schema(self.table, self._stored)

    def _parquet(self, out: pa.NativeFile, *, has_statistics: bool) -> pq.ParquetWriter:
        return pq.ParquetWriter(
            out,
            self._stored,
            compression="zstd",
            use_dictionary=_CONSTANT,
            write_statistics=has_statistics and self.schema.names,
            write_page_checksum=True,
            store_schema=False,
        )

    def _with_meta_fields(
        self, rows: pa.Table, group: GroupId, file_name: str, first: int = 0
    ) -> pa.Table:
        count, numbers = len(rows), pa.array(np.arange(first, first + len(rows))).cast(pa.string())
        meta = [
            pa.repeat(self.instant, count),
            pc.binary_join_element_wise(f"{self.instant}_{int(group.file_id[:8])}", numbers, "_"),
            rows[KEY],
            pa.repeat(group.partition, count),
            pa.repeat(file_name, count),
        ]
        return pa.Table.from_arrays([*meta, *rows.columns], schema=self._stored)


def _within(group: GroupId, name: str) -> str:
    return f"{group.partition}/{name}".lstrip("/")
