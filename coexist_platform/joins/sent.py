"""Joined rows in the form in which a source sends its changes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from coexist_platform.core.arrow import plain_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.records import Record, Records
from coexist_platform.joins.changes import Difference
from coexist_platform.joins.inputs import TIME
from coexist_platform.joins.plan import JoinPlan
from coexist_platform.sources.debezium.changes import (
    SCHEMA,
    ChangeBatch,
    Op,
    RecordGroup,
    RowName,
    SentRows,
)
from coexist_platform.sources.debezium.column_readers import as_sent
from coexist_platform.sources.debezium.fields import Field, RowSchema
from coexist_platform.sources.debezium.reader import Reader


class Sender:
    def __init__(self, plan: JoinPlan, name: str) -> None:
        self._plan, self._record = plan, Record(name, 0, -1, None, None)
        self.schema, self._key = _schema(plan.columns), _schema(plan.key)

    def rows(self, rows: pa.Table) -> SentRows:
        return SentRows(self.schema, _documents(rows, self._plan.columns))

    def snapshot(self, rows: pa.Table, time_ms: int | None) -> ChangeBatch:
        stamped = rows.append_column(TIME, pa.repeat(pa.scalar(time_ms, pa.int64()), len(rows)))
        return self._batch([(Op.SNAPSHOT, {"after": stamped})])

    def changes(self, difference: Difference) -> ChangeBatch:
        """Deletes come first, so that another row can take a key that they free."""
        return self._batch(
            [
                (Op.DELETE, {"before": difference.deleted}),
                (Op.UPDATE, {"after": difference.after, "before": difference.before}),
                (Op.INSERT, {"after": difference.inserted}),
            ]
        )

    def _batch(self, kinds: Sequence[tuple[Op, dict[RowName, pa.Table]]]) -> ChangeBatch:
        groups, times = [], []
        for op, images in kinds:
            if len(rows := next(iter(images.values()))):
                sent = {name: self.rows(its) for name, its in images.items()}
                sent["key"] = SentRows(self._key, _documents(rows, self._plan.key))
                groups.append(RecordGroup(op, sent))
                times.append(rows[TIME].combine_chunks())
        sizes = list(map(len, times))
        count = sum(sizes)
        columns = {
            "record": np.zeros(count, np.int64),
            "group": np.repeat(np.arange(len(sizes)), sizes),
            "member": np.concatenate([np.arange(size) for size in (0, *sizes)]),
            "topic": pa.repeat(self._record.topic, count),
            "step": pa.repeat("", count),
            "time_ms": pa.concat_arrays([pa.array([], pa.int64()), *times]),
            **dict.fromkeys(
                ("is_unordered", "incremental", "is_mid_snapshot"), np.zeros(count, bool)
            ),
        }
        arrays = [columns.get(field.name, pa.nulls(count, field.type)) for field in SCHEMA]
        return ChangeBatch(
            pa.table(arrays, schema=SCHEMA), Records.of([self._record] * bool(count)), groups
        )


def _schema(columns: Sequence[Column]) -> RowSchema:
    readers = (Reader(c.type, read_all=partial(as_sent, c.type)) for c in columns)
    return RowSchema(
        tuple(Field(c.name, c.name, r, "", ()) for c, r in zip(columns, readers, strict=True))
    )


def _documents(rows: pa.Table, columns: Sequence[Column]) -> pa.StructArray:
    arrays = [rows[c.name].cast(plain_type(c.type)).combine_chunks() for c in columns]
    return pa.StructArray.from_arrays(arrays, [column.name for column in columns])
