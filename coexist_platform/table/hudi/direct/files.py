"""Encodes one commit's base files and log files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.core.errors import TableDamaged
from coexist_platform.core.masks import codes, to_mask
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.io.locations import Location
from coexist_platform.table.hudi.columns import DELETED, FILE_NAME, META_FIELDS
from coexist_platform.table.hudi.direct.metadata import avro_schema
from coexist_platform.table.hudi.file_groups import DIRECT_TOKEN, GroupId
from coexist_platform.table.hudi.log_blocks import delete_block, parquet_block
from coexist_platform.table.hudi.row_versions import versions, winners

ROW_GROUP = 8192
"""A lookup by key decodes this many rows for each row that it finds."""

_CONSTANT = ["_hoodie_commit_time", "_hoodie_partition_path", FILE_NAME, PARTITION]


@dataclass(frozen=True)
class FileEncoder:
    table: str
    instant: str
    schema: pa.Schema
    """Without Hudi's meta fields."""

    def base_path(self, group: GroupId, token: str = DIRECT_TOKEN) -> str:
        return _within(group, f"{group.file_id}_{token}_{self.instant}.parquet")

    def log_path(self, group: GroupId, token: str = DIRECT_TOKEN, version: int = 1) -> str:
        return _within(group, f".{group.file_id}_{self.instant}.log.{version}_{token}")

    def write_base(self, out: BinaryIO, group: GroupId, pieces: Iterable[pa.Table]) -> int:
        """Returns the number of rows."""
        name, count = self.base_path(group).rpartition("/")[2], 0
        with self._parquet(pa.PythonFile(out, "w"), has_statistics=True) as parquet:
            for rows in pieces:
                parquet.write_table(self._with_meta_fields(rows, group, name, count), ROW_GROUP)
                count += len(rows)
        return count

    def write_merged(
        self, out: BinaryIO, group: GroupId, base: Location, logs: Iterable[Location]
    ) -> int:
        """A base file with the logs applied, in which each row keeps its commit time."""
        name, count = self.base_path(group).rpartition("/")[2], 0
        with self._parquet(pa.PythonFile(out, "w"), has_statistics=True) as parquet:
            for rows in filter(len, self._merged(base, logs)):
                at = rows.schema.get_field_index(FILE_NAME)
                parquet.write_table(
                    rows.set_column(at, FILE_NAME, pa.repeat(name, len(rows))), ROW_GROUP
                )
                count += len(rows)
        return count

    def _merged(self, base: Location, logs: Iterable[Location]) -> Iterator[pa.Table]:
        logged = _latest(pa.concat_tables(piece for log in logs for piece in self._read(log)))
        keys, rivals = logged[KEY].combine_chunks(), []
        for rows in self._read(base):
            is_logged = pc.is_in(rows[KEY], keys)
            rivals.append(rows.filter(is_logged))
            yield rows.filter(pc.invert(is_logged))
        latest = _latest(pa.concat_tables([*rivals, logged]))
        yield latest.filter(~to_mask(latest[DELETED]))

    def log(self, group: GroupId, rows: pa.Table, deleted: pa.Table) -> bytes:
        return self._blocks(group, self._with_meta_fields(rows, group, group.file_id), deleted)

    def merged_log(self, group: GroupId, logs: Iterable[Location]) -> bytes:
        """Each row keeps its commit time, so that an incremental query sees no change."""
        rows = pa.concat_tables(piece for log in logs for piece in self._read(log))
        latest = _latest(rows)
        # A delete stays even if its key came back: the deleted row is still to be compacted away.
        deletes = _latest(rows.filter(rows[DELETED]))
        return self._blocks(group, latest.filter(~to_mask(latest[DELETED])), deletes)

    def _read(self, path: Location) -> Iterator[pa.Table]:
        try:
            yield from versions(path, self._stored)
        except (ValueError, OSError) as error:
            if getattr(error, "errno", None):  # Arrow's own errors have none.
                raise
            raise TableDamaged(str(path), "This file is damaged.") from None

    def _blocks(self, group: GroupId, rows: pa.Table, deleted: pa.Table) -> bytes:
        blocks = []
        if len(deleted):
            deletes = zip(deleted[KEY].to_pylist(), deleted[SEQUENCE].to_pylist(), strict=True)
            blocks.append(delete_block(self.instant, group.partition, deletes))
        if len(rows):
            # Readers cannot skip a log's rows, so statistics would only take room.
            with self._parquet(content := pa.BufferOutputStream(), has_statistics=False) as parquet:
                parquet.write_table(rows, ROW_GROUP)
            encoded = content.getvalue().to_pybytes()
            blocks.append(parquet_block(self.instant, self._avro_schema, encoded))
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


def _latest(rows: pa.Table) -> pa.Table:
    return rows.take(winners(rows, codes(rows[KEY].combine_chunks())))


def _within(group: GroupId, name: str) -> str:
    return f"{group.partition}/{name}".lstrip("/")
