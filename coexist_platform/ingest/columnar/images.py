"""A batch's rows and keys, in the table's columns and types."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema, stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import Irregular
from coexist_platform.ingest.pool import PooledRow, read_column
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.sources.debezium.envelopes import Envelopes, Mask
from coexist_platform.sources.debezium.fields import Field, RowSchema


class Images:
    def __init__(self, batch: Envelopes, plan: ColumnPlan) -> None:
        self._batch = batch
        self._plan = plan

    def rows(self, part: str, only: Collection[Column] | None = None) -> pa.Table:
        """`key`, `before` or `after`, with a row of nulls for a change that has none."""
        sent, schema = self._batch.changes[part].combine_chunks(), self.schema(part)
        fields = self._plan.bindings[schema] if schema else {}
        values = dict(zip(sent.type.names, sent.flatten(), strict=True))
        arrays = [
            _column(values[fields[column.name].wire_name], fields[column.name], column)
            if column.name in fields and (only is None or column in only)
            else pa.nulls(len(sent), stored_type(column.type))
            for column in self._plan.columns
        ]
        return pa.Table.from_arrays(arrays, schema=stored_schema(self._plan.columns))

    def schema(self, part: str) -> RowSchema | None:
        rows = (getattr(event, part) for event in self._batch.samples)
        return next((row.schema for row in rows if row), None)

    def proves_before_whole(self) -> Mask:
        sent = self._batch.changes["before"].combine_chunks()
        values = dict(zip(sent.type.names, sent.flatten(), strict=True))
        is_proved = np.zeros(len(sent), np.bool_)
        for name in {name for event in self._batch.samples for name in event.witnesses}:
            is_proved |= np.asarray(values[name].is_valid())
        return is_proved


def _column(values: pa.Array, field: Field, column: Column) -> pa.Array:
    if field.placeholders:
        kind = str if values.type == pa.string() else bytes
        markers = [marker for marker in field.placeholders if isinstance(marker, kind)]
        Irregular.unless(not pc.any(pc.is_in(values, pa.array(markers, values.type))).as_py())
    read_all = field.reader.read_all if field.reader.type == column.type else None
    if read_all and (whole := read_all(values)) is not None:
        return whole
    # One slot stands for every row, since a fault in any leaves the batch to the pipeline.
    slot = PooledRow(0)
    read = read_column(values.to_pylist(), field, column, [slot] * len(values))
    Irregular.unless(not slot.fault)
    return read
