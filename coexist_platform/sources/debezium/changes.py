"""A batch of changes: an Arrow table with a row for each Kafka record."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from coexist_platform.core.errors import TableStopped
from coexist_platform.core.masks import Mask, Numbers, grouped, ranks, to_mask
from coexist_platform.core.records import Record, Records
from coexist_platform.sources.debezium.documents import Values, field_of, is_given
from coexist_platform.sources.debezium.fields import Field, RowSchema
from coexist_platform.sources.debezium.origin import SourceInfo

NO_INFO = SourceInfo()

RowName = Literal["after", "before", "key", "old_key"]
"""`old_key` is the key that a row had, in the second half of a key change."""

SCHEMA = pa.schema(
    [
        ("record", pa.int64()),  # Its number in `ChangeBatch.records`.
        ("group", pa.int64()),  # Its number in `ChangeBatch.groups`,
        ("member", pa.int64()),  # and its place in that group's rows.
        ("topic", pa.string()),
        ("partition", pa.int32()),
        ("offset", pa.int64()),
        ("position", pa.string()),
        ("step", pa.string()),
        ("time_ms", pa.int64()),
        ("transaction", pa.string()),
        ("order", pa.int64()),  # Its number within that transaction.
        ("is_unordered", pa.bool_()),
        ("incremental", pa.bool_()),
        ("is_mid_snapshot", pa.bool_()),
        ("fingerprint", pa.int64()),  # The same when the change is sent again.
        ("fault", pa.string()),  # Why it has to be dead-lettered.
    ]
)


class Op(Enum):
    INSERT = "c"
    UPDATE = "u"
    SNAPSHOT = "r"
    DELETE = "d"
    TRUNCATE = "t"
    UPSERT = "upsert"
    """A flattened row that does not say what happened to it."""
    NOTHING = "m"
    """A heartbeat, a transaction marker, a schema change, or a record that cannot be read."""


class SentRows(NamedTuple):
    """As the source sent them."""

    schema: RowSchema
    documents: Values

    def take(self, numbers: Numbers) -> "SentRows":
        is_all = np.array_equal(numbers, np.arange(len(self.documents)))
        return self if is_all else SentRows(self.schema, self.documents.take(numbers))

    def count_given(self, fields: Sequence[Field]) -> Numbers:
        """For each row, how many of these are not null."""
        counts = np.zeros(len(self.documents), np.int64)
        for field in fields:
            counts += is_given(field_of(self.documents, field.wire_name))
        return counts


@dataclass
class RecordGroup:
    """Records that have the same op and schemas, and differ only in their values."""

    op: Op
    rows: dict[RowName, SentRows]
    is_tombstone: bool = False
    stop: TableStopped | None = None
    """Why the table cannot go past them."""
    info: SourceInfo = NO_INFO


@dataclass(frozen=True)
class ChangeBatch:
    """The table starts with the columns of `SCHEMA`. Each step of ingest adds its own."""

    table: pa.Table
    records: Records
    groups: Sequence[RecordGroup]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> pa.Array:
        column = self.table[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def numbers(self, name: str, null: int = 0) -> Numbers:
        return np.asarray(self[name].fill_null(null), np.int64)

    def has(self, name: str) -> Mask:
        return to_mask(self[name].is_valid())

    def whose_group(self, test: Callable[[RecordGroup], object]) -> Mask:
        answers = np.array([bool(test(group)) for group in self.groups], np.bool_)
        return answers[self.numbers("group")]

    def are(self, *ops: Op) -> Mask:
        return self.whose_group(lambda group: group.op in ops)

    def carry(self, name: RowName) -> Mask:
        return self.whose_group(lambda group: name in group.rows)

    def sent(self, name: RowName, chosen: Mask) -> Iterator[tuple[Numbers, RecordGroup, SentRows]]:
        """Those rows of the chosen changes, a group at a time, with the changes' numbers."""
        numbers = np.flatnonzero(chosen & self.carry(name))
        labels, members = self.numbers("group"), self.numbers("member")
        for its in (numbers[some] for some in grouped(labels[numbers])):
            group = self.groups[labels[its[0]]]
            yield its, group, group.rows[name].take(members[its])

    def first_of_each_group(self, chosen: Mask) -> Iterator[tuple[int, RecordGroup]]:
        """Among the chosen changes, in their order."""
        numbers, labels = np.flatnonzero(chosen), self.numbers("group")
        for number in np.sort(numbers[np.unique(labels[numbers], return_index=True)[1]]).tolist():
            yield number, self.groups[labels[number]]

    def record(self, number: int) -> Record:
        return self.records[int(self["record"][number].as_py())]

    def where(self, chosen: Mask) -> Self:
        return self if chosen.all() else replace(self, table=self.table.filter(chosen))

    def but(self, **columns: Any) -> Self:
        kept: Mapping[str, Any] = dict(
            zip(self.table.column_names, self.table.columns, strict=True)
        )
        return replace(self, table=pa.table({**kept, **columns}))

    def in_source_order(self) -> Self:
        """Interleaves the partitions as the source wrote them, keeping each one's own order."""
        partitions = grouped(self.numbers("partition"))
        if len(partitions) < 2:
            return self
        # The two halves of a key change share a position, and the delete comes first.
        keys = np.stack([~self.are(Op.DELETE), ranks(self["position"]), self.numbers("time_ms")])
        order, turns = np.lexsort(keys), np.zeros(len(self), np.int64)
        turns[order[1:]] = np.diff(keys[:, order]).any(axis=0).cumsum()
        precedence = np.empty_like(turns)
        for its in partitions:
            turns[its], precedence[its] = np.maximum.accumulate(turns[its]), its[0]
        return replace(self, table=self.table.take(np.lexsort((precedence, turns))))
