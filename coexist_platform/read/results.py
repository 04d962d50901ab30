"""The results that the Python API returns: a version of a table, or its changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from coexist_platform.core.arrow import public_type
from coexist_platform.core.point import Point
from coexist_platform.read.filters import Filter
from coexist_platform.read.versions import VersionRead

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

    from coexist_platform.read.delivery import Delivery


class Version:
    """A table at one point. Every read of it gives the same rows, while retention lasts."""

    def __init__(self, version_read: VersionRead) -> None:
        self._read = version_read
        self._point = version_read.point

    @property
    def instant(self) -> str | None:
        """The Hudi commit that this version shows. None if the table has no commit yet."""
        return self._point.instant if self._point else None

    @property
    def cut_at(self) -> datetime | None:
        """In a read of several tables, the time of the first source commit that is left out."""
        return self._point.cut_at if self._point else None

    def to_pandas(
        self,
        *,
        columns: Sequence[str] | None = None,
        filters: Sequence[Filter] | None = None,
        key: Any = ...,
    ) -> pd.DataFrame:
        """Columns are backed by Arrow, so decimals and nulls stay exact."""
        return as_frame(self.to_batches(columns=columns, filters=filters, key=key))

    def to_batches(
        self,
        *,
        columns: Sequence[str] | None = None,
        filters: Sequence[Filter] | None = None,
        key: Any = ...,
    ) -> pa.RecordBatchReader:
        """Like `to_pandas`, but streamed, for tables larger than memory."""
        rows = self._read.rows(columns, filters, key)
        schema = pa.schema([(column.name, public_type(column.type)) for column in rows.columns])
        return _stream(rows.pieces, schema, self._point)


class Changes:
    """A batch of changes, from `Table.changes`.

    As a context manager it advances the consumer's cursor, if the block reads every change and
    raises no error. Otherwise the cursor does not move.
    """

    def __init__(
        self, delivery: Delivery, confirming: Callable[[], AbstractContextManager[Delivery]]
    ) -> None:
        self._delivery = delivery
        self._confirming = confirming
        self._exits = ExitStack()

    @property
    def is_snapshot(self) -> bool:
        """Whether these are all the table's rows, which replace the consumer's earlier copy."""
        return self._delivery.is_snapshot

    @property
    def instant(self) -> str | None:
        """The Hudi commit that these changes lead up to."""
        return self._delivery.until.instant if self._delivery.until else None

    @property
    def sequence(self) -> int:
        """The sequence number through which these changes are complete."""
        return self._delivery.until.sequence if self._delivery.until else 0

    def to_batches(self) -> pa.RecordBatchReader:
        schema = self._delivery.shape.schema(public_type)
        return _stream(self._delivery.pieces(), schema, self._delivery.until)

    def to_pandas(self) -> pd.DataFrame:
        return as_frame(self.to_batches())

    def to_spark(self, spark: SparkSession) -> DataFrame:
        """A Spark DataFrame in the table's stored types. The data passes through this process."""
        nothing = self._delivery.shape.schema().empty_table()
        changes = pa.concat_tables([nothing, *self._delivery.pieces()]).combine_chunks()
        frame: DataFrame = spark.createDataFrame(changes)
        return frame

    def __enter__(self) -> Self:
        # Resolved again under the lock, since the cursor may have moved in between.
        self._delivery = self._exits.enter_context(self._confirming())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._exits.__exit__(kind, error, traceback)


def _stream(
    pieces: Iterable[pa.Table], schema: pa.Schema, point: Point | None
) -> pa.RecordBatchReader:
    seen = {"instant": point.instant} if point else {}
    seen |= {"cut_at": point.cut_at.isoformat()} if point and point.cut_at else {}
    schema = schema.with_metadata(seen)
    batches = (batch for piece in pieces for batch in piece.cast(schema).to_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)


def as_frame(batches: pa.RecordBatchReader) -> pd.DataFrame:
    import pandas as pd

    frame: pd.DataFrame = batches.read_all().to_pandas(types_mapper=pd.ArrowDtype)
    seen = {name.decode(): text.decode() for name, text in (batches.schema.metadata or {}).items()}
    frame.attrs = {"instant": None, **seen}
    return frame
