"""A table file's `personal_data` and `legal_hold`, bound to the columns that the table has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.column_types import STRING
from coexist_platform.core.errors import (
    StopReason,
    TableStopped,
    UsageError,
    accept_command,
    suggest,
)
from coexist_platform.core.keys import record_keys, whole_keys
from coexist_platform.core.values import MICROS_PER_DAY
from coexist_platform.project.clock import trusted_now
from coexist_platform.project.personal_data import LegalHold, PersonalData
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.translations import is_new_key

_TICKS_IN_DAY = {"date": 1, "timestamp_ns": 1000 * MICROS_PER_DAY}
_TICKS_IN_DAY |= dict.fromkeys(("timestamp", "timestamp_ntz"), MICROS_PER_DAY)
_EPOCH = date(1970, 1, 1)


def id_scope(subject: str, are_numbers: Iterable[bool]) -> str:
    """As a number, 042 and 42 are one id. As text they are two."""
    return f"id:{subject}:{','.join('number' if part else 'text' for part in are_numbers)}"


def key_scope(table: str, key: Sequence[str]) -> str:
    return f"key:{table}:{','.join(key)}"


def is_number(column: Column) -> bool:
    return column.type.kind in ("int", "long", "decimal", "decimal_text")


@dataclass(frozen=True)
class Rule:
    subject: str
    scope: str
    by: Sequence[Column]
    blank: tuple[str, ...]
    declared: PersonalData
    link: str
    """A suffix for key scopes that identifies this rule, if the subject has several."""
    is_key: bool
    """The id is the table's key, so the row is the person's own record."""
    modules: tuple[str, ...]
    """If `is_key`: the sources with an `own_key`, whose rows can get a generated key."""

    @classmethod
    def of(
        cls, project: Project, spec: TableSpec, checkpoint: Checkpoint, declared: PersonalData
    ) -> Self:
        by = [declared_column(spec, checkpoint, name) for name in declared.by]
        blank = [declared_column(spec, checkpoint, name) for name in declared.blank]
        _require_usable(spec, checkpoint, by, blank)
        if declared.through:
            scope = key_scope(declared.through, project.table(declared.through).key)
        else:
            scope = id_scope(declared.subject, map(is_number, by))
        link = f":{','.join(declared.by)}" if len(spec.rules_for(declared.subject)) > 1 else ""
        is_key = by == checkpoint.key_columns and not declared.through
        modules = tuple(name for name, source in spec.sources.items() if is_key and source.own_key)
        return cls(
            declared.subject,
            scope,
            by,
            tuple(c.name for c in blank),
            declared,
            link,
            is_key,
            modules,
        )

    def named_in(self, rows: pa.Table) -> pa.ChunkedArray:
        if not self.declared.through:
            # A CHAR column is padded with spaces, which are no part of an id.
            texts = (c.name for c in self.by if c.type == STRING and c.name in rows.column_names)
            trimmed = {name: pc.utf8_rtrim(rows[name], " ") for name in texts}
            rows = pa.table({name: trimmed.get(name, rows[name]) for name in rows.column_names})
        return key_texts(rows, self.by, whole_keys)

    def names_nobody(self, rows: pa.Table) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        lacking = self.is_made_up(rows)
        for name in (column.name for column in self.by):
            lacking |= rows[name].is_null().to_numpy() if name in rows.column_names else True
        return lacking

    def is_made_up(self, rows: pa.Table) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """Marks generated ids, which derive from a module's own key and name nobody."""
        made_up = np.zeros(len(rows), np.bool_)
        for column in (c for c in self.by if self.modules and c.name in rows.column_names):
            made_up |= is_new_key(rows[column.name], column, self.modules).to_numpy()
        return made_up

    def has_work(self, rows: pa.Table, row: int) -> bool:
        """False for a row that is blank already."""
        present = [name for name in self.blank if name in rows.column_names]
        return not self.blank or any(rows[name][row].is_valid for name in present)


@dataclass(frozen=True)
class Hold:
    declared: LegalHold
    column: Column
    today: date

    @classmethod
    def of(cls, project: Project, spec: TableSpec, checkpoint: Checkpoint) -> Self | None:
        if spec.legal_hold is None:
            return None
        column = declared_column(spec, checkpoint, spec.legal_hold.column)
        if column.type.kind not in _TICKS_IN_DAY:
            cause = f"`legal_hold` runs from `{column.name}`, which is {column.type}."
            raise UsageError(spec.file, cause, "Name a date or a timestamp.")
        return cls(spec.legal_hold, column, trusted_now(project).date())

    def last_days(self, rows: pa.Table, numbers: Sequence[int]) -> dict[int, date | None]:
        """Each row's last day under legal hold. None if that has passed or there is no date."""
        name, type_, held = self.column.name, self.column.type, dict.fromkeys(numbers)
        if numbers and name in rows.column_names:
            ticks = plain_values(rows[name].take(numbers), type_)
            for number, tick in zip(numbers, ticks, strict=True):
                if tick is not None:
                    last = self.declared.last_day(_day(tick // _TICKS_IN_DAY[type_.kind]))
                    held[number] = last if last >= self.today else None
        return held


def declared_column(spec: TableSpec, checkpoint: Checkpoint, name: str) -> Column:
    if (column := checkpoint.column(name)) is None:
        cause = f"`personal_data` or `legal_hold` names `{name}`, which is no column."
        raise UsageError(spec.file, cause, suggest(name, (c.name for c in checkpoint.columns)))
    return column


def key_texts(
    rows: pa.Table,
    columns: Sequence[Column],
    keys: Callable[[pa.Table, Sequence[Column]], pa.ChunkedArray] = record_keys,
) -> pa.ChunkedArray:
    """The rows' keys as text. All null for a file that predates one of the columns."""
    if all(column.name in rows.column_names for column in columns):
        return keys(rows, columns)
    return pa.chunked_array([pa.nulls(len(rows), pa.string())])


def _require_usable(
    spec: TableSpec, checkpoint: Checkpoint, by: Sequence[Column], blank: Sequence[Column]
) -> None:
    layout = checkpoint.layout
    partition = [layout.partition_by.column] if layout.partition_by else []
    source_keys = (name for stream in checkpoint.streams.values() for name in stream.source_key)
    for name in (*layout.key, *source_keys, *partition):
        if checkpoint.column(name) in blank:
            cause = f"Rows are found by `{name}`, so it cannot be blanked."
            raise UsageError(spec.file, cause, "Remove `blank` to delete the row.")
    for column in by:
        if column.type.children or column.type.kind in ("float", "double"):
            cause = f"`{column.name}` is {column.type}, which cannot be matched with an id."
            raise UsageError(spec.file, cause, "Store it as `long` or `string`, with `types`.")


def _day(since_1970: int) -> date:
    first, last = ((end - _EPOCH).days for end in (date.min, date.max))
    return _EPOCH + timedelta(min(max(since_1970, first), last))


def lost_erasures(spec: TableSpec) -> TableStopped:
    return TableStopped(
        StopReason.LOST_ERASURES,
        f"Table {spec.name}",
        "It has had erasures that the ledger does not know, so those people could come back.",
        "Run `coexist erasures reapply --list FILE` with the latest export. If there is none, "
        f"{accept_command(spec.name)}, and erase them again.",
    )
