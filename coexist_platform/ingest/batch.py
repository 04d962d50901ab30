"""What the steps of a batch pass to one another."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import StopReason, TableStopped
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, among, nullable
from coexist_platform.core.records import Record
from coexist_platform.sources.debezium.changes import ChangeBatch, Op, RecordGroup

IN_FLIGHT_MS = 10_000
"""A record this young may have overtaken one in another partition or topic."""

EntryOp = Literal["insert", "update", "delete", "unchanged"]


@dataclass(slots=True, repr=False)
class Change:
    """One row of a batch's table, for the rules that need a row at a time.

    `after`, `before` and `key_row` are row numbers in the batch's `RowPool`.
    """

    number: int
    """Its row in the table that it was taken from."""
    record: Record
    group: RecordGroup
    index: int
    """Its place in the batch as decoded."""
    position: str | None
    step: str
    time_ms: int | None
    transaction: str | None
    order: int | None
    is_unordered: bool
    incremental: bool
    fingerprint: int | None
    fault: str | None
    key: str | None
    identity: str | None
    """The row's key in the source. It differs from `key` where Kafka's key does."""
    old_identity: str | None
    after: int | None
    key_row: int | None
    """Its key alone, where it has no `after`."""
    server: str = ""
    """Empty for the stream's first."""
    before: int | None = None
    """The row as the source had it. Only tables with several sources need it."""
    is_listed: bool = False
    """Its row is or was an erased person's, so the table may not hold what the source does."""
    is_suppressed: bool = False

    @property
    def op(self) -> Op:
        return self.group.op

    @property
    def is_rekeyed(self) -> bool:
        return self.op is Op.UPDATE and self.old_identity not in (None, self.identity)


def is_in_flight(record: Record) -> bool:
    return abs(time.time() * 1000 - record.timestamp_ms) < IN_FLIGHT_MS


def each(changes: ChangeBatch, chosen: Mask) -> list[Change]:
    if not chosen.any():
        return []
    table = changes.table.filter(chosen)
    names = [field.name for field in fields(Change)[3:] if field.name in table.column_names]
    columns = (table[name].to_pylist() for name in ("record", "group", *names))
    return [
        Change(
            number,
            changes.records[record],
            changes.groups[group],
            **dict(zip(names, values, strict=True)),
        )
        for number, record, group, *values in zip(
            np.flatnonzero(chosen).tolist(), *columns, strict=True
        )
    ]


def with_edits(changes: ChangeBatch, edited: Sequence[Change], *names: str) -> ChangeBatch:
    """Writes these attributes of single changes back to their table."""
    chosen, columns = pa.array(among(len(changes), (one.number for one in edited))), {}
    for name in names if edited else ():
        values = pa.array([getattr(one, name) for one in edited], changes[name].type)
        columns[name] = pc.replace_with_mask(changes[name], chosen, values)
    return changes.but(**columns)


class Entry(NamedTuple):
    """What a change did to one key: a line of the journal. The last two are rows of the pool."""

    change: int
    op: EntryOp
    key: str
    before: int | None
    after: int | None


_ENTRIES = pa.schema(
    zip(Entry._fields, ("int64", "string", "string", "int64", "int64"), strict=True)
)
_OPS = ("unchanged", "insert", "delete", "update")


def entry_table(
    one_by_one: Sequence[Entry], others: Mask, keys: pa.Array, befores: Numbers, afters: Numbers
) -> pa.Table:
    """In order. Each of the `others` has one entry, which the three columns give."""
    ops = pa.array(_OPS).take((afters != NO_ROW) + 2 * (befores != NO_ROW))
    columns = [np.arange(len(others)), ops, keys, nullable(befores), nullable(afters)]
    entries = pa.table(columns, schema=_ENTRIES).filter(others)
    if not one_by_one:
        return entries
    listed = pa.table(list(map(list, zip(*one_by_one, strict=True))), schema=_ENTRIES)
    return pa.concat_tables([entries, listed]).sort_by("change")


class EndBatch(Exception):
    """The batch must end before the change with this index. The earlier ones can be committed."""

    def __init__(self, index: int, stop: TableStopped | None = None) -> None:
        self.index = index
        self.stop = stop


class Waiting(EndBatch):
    """Another source or table has to catch up first."""

    def __init__(self, index: int, what_for: str) -> None:
        super().__init__(index)
        self.what_for = what_for


class EndBeforeTruncate(EndBatch):
    """A truncate is applied by itself, since it touches rows that no event names."""


class EndBeforeReturn(EndBatch):
    """A dropped column is back, so its old values have to go first."""

    def __init__(self, index: int, columns: Mapping[str, Column | None]) -> None:
        super().__init__(index)
        self.columns = columns
        """With what each becomes, if its old type cannot hold the new values."""


@dataclass
class Override:
    """A person's acceptance of one stop, given with `coexist resume --accept`."""

    accepted: str | None = None
    used: bool = False

    def passes(self, reason: StopReason) -> bool:
        if self.used or self.accepted != reason:
            return False
        self.used = True
        return True


class Applied(NamedTuple):
    """A batch after its changes have been applied to the rows in memory."""

    changes: ChangeBatch
    entries: pa.Table
    """With the columns of `Entry`."""
    rows: pa.Table
    checkpoint: Checkpoint
    disputes: Counter[str]
    conflicts: pa.Table | None = None
    """All that are open afterwards, if they have changed."""
    echoes: Sequence[int] = ()
    """The changes that echo another source's values, and change some of their own."""
