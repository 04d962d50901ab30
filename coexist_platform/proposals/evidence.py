"""Observations of a source table. Only `Sample` has row values, and it is never stored."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.units import count, format_seconds
from coexist_platform.ledger.spending import DAY
from coexist_platform.sources.databases.catalogue import ForeignKey, Kind, TableName
from coexist_platform.sources.databases.sampling import KeyTest, Texts

# Hudi's five columns and our two, measured in zstd Parquet.
_BOOKKEEPING_PER_ROW = 11
_ROWS_KEPT = 500


@dataclass(frozen=True, repr=False)
class Sample:
    columns: Mapping[str, Kind]
    rows: Sequence[Texts]
    is_whole: bool
    flags: frozenset[str] = frozenset()
    """The boolean columns."""

    def without(self, names: Collection[str]) -> "Sample":
        columns = {name: kind for name, kind in self.columns.items() if name not in names}
        kept = [number for number, name in enumerate(self.columns) if name in columns]
        rows = [tuple(row[n] for n in kept) for row in self.rows] if names else self.rows
        return replace(self, columns=columns, rows=rows)

    def head(self) -> "Sample":
        return replace(self, rows=self.rows[:_ROWS_KEPT], is_whole=False)

    @cached_property
    def values(self) -> dict[str, Sequence[str | None]]:
        return {name: [row[n] for row in self.rows] for n, name in enumerate(self.columns)}

    def try_key(self, key: Sequence[str]) -> KeyTest:
        keys = [
            row for row in zip(*map(self.values.__getitem__, key), strict=True) if None not in row
        ]
        rows = len(self.rows)
        return KeyTest(rows, len(keys) - len(set(keys)), rows - len(keys), self.is_whole)

    @property
    def has_infinity(self) -> bool:
        times = (self.values[name] for name, kind in self.columns.items() if kind == "time")
        return any(value in ("infinity", "-infinity") for each in times for value in each)

    @property
    def stored_row_size(self) -> float:
        """Bytes per row, estimated by compressing the sample as the register would."""
        if not self.rows:
            return _BOOKKEEPING_PER_ROW + 4 * len(self.columns)
        texts = [[v and v.encode(errors="replace") for v in each] for each in self.values.values()]
        table = pa.table(
            [pa.array(each, pa.binary()) for each in texts], list(map(str, range(len(texts))))
        )
        sizes = []
        for rows in (table, table[:1]):
            pq.write_table(rows, sink := pa.BufferOutputStream(), compression="zstd")
            sizes.append(sink.tell())
        return _BOOKKEEPING_PER_ROW + max(0, int(sizes[0] - sizes[1])) / len(table)


@dataclass(frozen=True)
class Traffic:
    seen_in: str
    seconds: float
    inserts: int
    updates: int
    deletes: int
    busy_seconds: int | None = None
    """The number of seconds that had a change, if known."""

    @property
    def changes(self) -> int:
        return self.inserts + self.updates + self.deletes

    @property
    def changes_per_day(self) -> float:
        return self.changes * DAY / self.seconds

    @property
    def spans_a_day(self) -> bool:
        """Anything shorter misses the nightly jobs, and says nothing of growth."""
        return self.seconds >= 0.9 * DAY

    def __str__(self) -> str:
        seen = (
            f"{count(self.changes, 'change')} in {format_seconds(self.seconds)} of {self.seen_in}"
        )
        return f"{seen}, or {self.changes_per_day:,.0f} a day" if self.changes else seen


@dataclass(frozen=True)
class KeyFinding:
    columns: tuple[str, ...]
    """Empty if no key is safe."""
    reasons: Sequence[str]
    alternatives: Sequence[tuple[str, ...]] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class PersonalColumn:
    holds: str
    told_by: str
    is_certain: bool = True
    """False for columns like `name` or `city`, which are personal only in a table of people."""


@dataclass(frozen=True)
class TypedReference:
    """A column that may refer to another table's rows, which no foreign key could say."""

    column: str
    model: str
    """What the sample calls the table, such as `party.party`."""
    separator: str = ""
    """If the model is in the same text as the id."""
    type_column: str = ""
    json_path: str = ""

    @property
    def settings(self) -> dict[str, Any]:
        """As `personal_data` says it."""
        if self.json_path:
            return {"json_path": self.json_path}
        if self.separator:
            return {"prefix": self.model + self.separator}
        return {"where": {self.type_column: self.model}}


@dataclass(frozen=True)
class DraftedDecision:
    """One setting of a drafted table file, with its evidence and warnings."""

    setting: str
    value: Any
    evidence: Sequence[str] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Evidence:
    topic: str
    table: TableName
    columns: Mapping[str, Kind]
    key: KeyFinding
    personal: Mapping[str, PersonalColumn]
    row_size: float
    rows: int | None
    traffic: Traffic | None = None
    changed: Counter[frozenset[str]] = field(default_factory=Counter)
    """How often each set of columns was seen to change in a row."""
    foreign_keys: Sequence[ForeignKey] = ()
    required: frozenset[str] = frozenset()
    source_settings: Sequence[DraftedDecision] = ()
    has_infinity: bool = False
    truncates: int = 0
    warnings: Sequence[str] = ()
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Each with what shows it to be one. They are not among `columns`."""
    secret_key: Sequence[str] = ()
    """The secrets that Debezium puts in Kafka's key, where no setting can leave them out."""
    unsent: Mapping[str, str] = field(default_factory=dict)
    """The columns whose values Debezium cannot send, and why. They are not among `columns`."""
    amounts: Mapping[str, ColumnType | None] = field(default_factory=dict)
    """A type for each decimal column without a fixed scale."""
    references: Sequence[TypedReference] = field(default=(), repr=False)
    """Any that names no table may be a row's value."""
    sample: Sample | None = field(default=None, repr=False)
    """A few of its rows, to look for in the register."""

    @property
    def has_figures(self) -> bool:
        """Whether it could record a transaction, unlike a list of payment terms."""
        dates = (name for name, kind in self.columns.items() if kind == "time")
        is_dated = any(not re.search(r"(?i)creat|writ|updat|modif", name) for name in dates)
        return is_dated or "number" in self.columns.values()
