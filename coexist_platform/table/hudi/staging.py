"""Passes rows to Spark in a Parquet file: no size limit, and no values in plans or logs."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.io.atomic import replacing
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.locations import (
    Location,
    for_spark,
    matching,
)
from coexist_platform.table.hudi.columns import as_written, written_schema

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# Spark splits a file among its tasks by row group.
_ROW_GROUP = 16_384


class Staged:
    def __init__(self, path: Location, schema: pa.Schema, writing: ExitStack) -> None:
        self.count = 0
        self._path = path
        self._writing = writing
        out = path if isinstance(path, Path) else writing.enter_context(replacing(path, path))
        self._file = writing.enter_context(
            pq.ParquetWriter(out, schema, use_dictionary=False, write_statistics=False)
        )

    def add(self, rows: pa.Table, *, deleted: bool = False) -> None:
        self._file.write_table(as_written(rows, self._file.schema, deleted=deleted), _ROW_GROUP)
        self.count += len(rows)

    def close(self) -> None:
        self._writing.close()
        failpoint("write.staged")

    def frame(self, spark: SparkSession) -> DataFrame:
        from pyspark.sql.pandas.types import from_arrow_schema

        reader = spark.read.schema(from_arrow_schema(self._file.schema))
        return reader.parquet(re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", for_spark(self._path)))


@contextmanager
def staging(folder: Location, checkpoint: Checkpoint) -> Iterator[Staged]:
    # A unique name, so that a delayed Spark request cannot pick up a later write's rows.
    path = folder / f"staged-{uuid.uuid4().hex}.parquet"
    try:
        with ExitStack() as writing:
            yield Staged(path, written_schema(checkpoint), writing)
    finally:
        path.unlink(missing_ok=True)


def remove_staged(folder: Location) -> None:
    for path in matching(folder, "staged*"):
        path.unlink(missing_ok=True)
