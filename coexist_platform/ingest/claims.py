"""Which rows are an erased person's, and what is to become of them.

Ingest, erasure and the proof all ask here, so they cannot disagree.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.ledger.suppressions import Listed, SuppressionList
from coexist_platform.model.arrow import plain_values
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.keys import record_keys
from coexist_platform.model.names import KEY
from coexist_platform.model.personal_data import PersonalData
from coexist_platform.model.project import Project
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.model.values import MICROS_PER_DAY

_NUMBERS = ("int", "long", "decimal", "decimal_text")
_TICKS_IN_DAY = {"date": 1, "timestamp_ns": 1000 * MICROS_PER_DAY}
_TICKS_IN_DAY |= dict.fromkeys(("timestamp", "timestamp_ntz"), MICROS_PER_DAY)
_EPOCH = date(1970, 1, 1)


def id_scope(subject: str, are_numbers: Iterable[bool]) -> str:
    """As a number, 042 and 42 are one id. As text they are two."""
    return f"id:{subject}:{','.join('number' if part else 'text' for part in are_numbers)}"


def key_scope(table: str, key: Sequence[str]) -> str:
    return f"key:{table}:{','.join(key)}"


class Claim(NamedTuple):
    row: int
    erasure: int
    blank: tuple[str, ...]
    """With none, the row is to be deleted."""
    held_until: date | None
    is_exposed: bool
    """Whether the row has anything that should be gone by now."""

    @property
    def dooms(self) -> bool:
        return self.is_exposed and not self.blank


@dataclass(frozen=True)
class _Rule:
    subject: str
    scope: str
    by: Sequence[Column]
    blank: tuple[str, ...]


class Claims:
    """For one table. Raises UsageError if its file names columns that do not fit."""

    def __init__(
        self, project: Project, spec: TableSpec, checkpoint: Checkpoint, listed: SuppressionList
    ) -> None:
        self.spec = spec
        self.checkpoint = checkpoint
        self.listed = listed
        self._rules = [self._rule(project, rule) for rule in spec.personal_data]
        self._dated = self._hold_column()
        self._key_scope = key_scope(spec.name, checkpoint.layout.key)
        self._keys = {self._key_scope: checkpoint.key_columns} if checkpoint.layout.key else {}
        self._source_scope = key_scope(spec.name, checkpoint.source_key or checkpoint.layout.key)
        if checkpoint.source_key:
            self._keys[self._source_scope] = list(map(self._column, checkpoint.source_key))

    @property
    def telling_columns(self) -> list[Column]:
        """Those whose values say whose a row is, and whether it is held."""
        groups = [*(rule.by for rule in self._rules), *self._keys.values(), [self._dated]]
        return list(dict.fromkeys(column for group in groups for column in group if column))

    @property
    def needed_columns(self) -> list[Column]:
        blanked = [self._column(name) for rule in self._rules for name in rule.blank]
        return list(dict.fromkeys([*self.telling_columns, *blanked]))

    @property
    def has_personal_key(self) -> bool:
        if self.spec.personal_key is not None:
            return self.spec.personal_key
        return any(column.type.kind not in _NUMBERS for column in self.checkpoint.key_columns)

    def with_list(self, listed: SuppressionList) -> Self:
        (other := copy(self)).listed = listed
        return other

    def is_told_by(self, columns: Collection[Column]) -> bool:
        """Whether these alone say whose a row is."""
        return all(column in columns for rule in self._rules for column in rule.by)

    def blanked_for(self, erasure: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for rule in self._rules_of(erasure) for name in rule.blank))

    def deletes_for(self, erasure: int) -> bool:
        return any(not rule.blank for rule in self._rules_of(erasure))

    def on(self, rows: pa.Table) -> list[Claim]:
        """A row is theirs if it names them, or has a key of theirs and names nobody else."""
        found: list[tuple[int, int, _Rule]] = []
        for rule in self._rules:
            if rule.subject in self.listed.subjects.values():
                named = self.listed.find(rule.scope, _texts(rows, rule.by))
                found += [
                    (row, erasure, rule)
                    for row, erasures in named.items()
                    for erasure in erasures
                    if self.listed.subjects[erasure] == rule.subject
                ]
        found += self._unlinked(rows)
        held = self._held_until(rows, {row for row, _, _ in found})
        claims = {
            Claim(row, erasure, rule.blank, held[row], not held[row] and _has(rows, row, rule))
            for row, erasure, rule in found
        }
        return sorted(claims, key=lambda claim: claim[:3])

    def on_keys(self, texts: Sequence[str | None] | pa.ChunkedArray) -> list[Listed]:
        """Of keys that stand alone, as in an index."""
        return self._find(self._key_scope, texts)

    def on_source_keys(self, texts: Sequence[str | None] | pa.ChunkedArray) -> list[Listed]:
        return self._find(self._source_scope, texts)

    def own_key(self, text: str, erasure: int) -> Listed:
        return Listed(self._key_scope, text, erasure)

    def keys_of(self, rows: pa.Table, claims: Sequence[Claim]) -> set[Listed]:
        chosen = rows.take(pa.array([claim.row for claim in claims], pa.int64()))
        return {
            Listed(scope, text, claim.erasure)
            for scope, columns in self._keys.items()
            for claim, text in zip(claims, _texts(chosen, columns).to_pylist(), strict=True)
            if text is not None
        }

    def listed_keys(self, rows: pa.Table) -> set[Listed]:
        """Whether or not those rows are still theirs."""
        keys = self._keys.items()
        return {key for scope, columns in keys for key in self._find(scope, _texts(rows, columns))}

    def _find(self, scope: str, texts: Sequence[str | None] | pa.ChunkedArray) -> list[Listed]:
        array = texts if isinstance(texts, pa.ChunkedArray) else pa.array(texts, pa.string())
        found = self.listed.find(scope, array)
        return [Listed(scope, array[n].as_py(), erasure) for n in found for erasure in found[n]]

    def _unlinked(self, rows: pa.Table) -> Iterator[tuple[int, int, _Rule]]:
        for subject in {rule.subject for rule in self._rules} & {*self.listed.subjects.values()}:
            rules = [rule for rule in self._rules if rule.subject == subject]
            nameless = np.logical_and.reduce([_lacks(rows, rule.by) for rule in rules])
            numbers = np.flatnonzero(nameless)
            mildest = max(rules, key=lambda rule: bool(rule.blank))
            for scope, columns in self._keys.items() if len(numbers) else ():
                keys = _texts(rows, columns)
                if scope == self._key_scope and KEY in rows.column_names:
                    keys = pc.coalesce(keys, rows[KEY])
                for n, erasures in self.listed.find(scope, keys.take(numbers)).items():
                    theirs = (e for e in erasures if self.listed.subjects[e] == subject)
                    yield from ((int(numbers[n]), erasure, mildest) for erasure in theirs)

    def _held_until(self, rows: pa.Table, numbers: set[int]) -> dict[int, date | None]:
        """A row without a date has no term that could begin, and is not held."""
        hold, dated, held = self.spec.legal_hold, self._dated, dict.fromkeys(numbers)
        if hold and dated and numbers and dated.name in rows.column_names:
            today = datetime.fromtimestamp(time.time(), UTC).date()
            ticks = plain_values(rows[dated.name].take(list(held)), dated.type)
            for number, tick in zip(list(held), ticks, strict=True):
                if tick is not None:
                    last = hold.last_day(_day(tick // _TICKS_IN_DAY[dated.type.kind]))
                    held[number] = last if last >= today else None
        return held

    def _rules_of(self, erasure: int) -> list[_Rule]:
        return [rule for rule in self._rules if rule.subject == self.listed.subjects[erasure]]

    def _rule(self, project: Project, rule: PersonalData) -> _Rule:
        by, blank = ([self._column(name) for name in names] for names in (rule.by, rule.blank))
        layout = self.checkpoint.layout
        partition = [layout.partition_by.column] if layout.partition_by else []
        for name in (*layout.key, *self.checkpoint.source_key, *partition):
            if self.checkpoint.column(name) in blank:
                cause = f"Rows are found by `{name}`, so it cannot be blanked."
                raise UsageError(self.spec.file, cause, "Remove `blank` to delete the row.")
        if rule.through:
            scope = key_scope(rule.through, project.table(rule.through).key)
        else:
            scope = id_scope(rule.subject, (column.type.kind in _NUMBERS for column in by))
        return _Rule(rule.subject, scope, by, tuple(column.name for column in blank))

    def _hold_column(self) -> Column | None:
        column = self._column(self.spec.legal_hold.column) if self.spec.legal_hold else None
        if column and column.type.kind not in _TICKS_IN_DAY:
            cause = f"`legal_hold` runs from `{column.name}`, which is {column.type}."
            raise UsageError(self.spec.file, cause, "Name a date or a timestamp.")
        return column

    def _column(self, name: str) -> Column:
        if (column := self.checkpoint.column(name)) is None:
            cause = f"What it says of personal data names `{name}`, which is no column."
            names = (column.name for column in self.checkpoint.columns)
            raise UsageError(self.spec.file, cause, suggest(name, names))
        return column


def blanked(rows: pa.Table, claims: Iterable[Claim]) -> pa.Table:
    emptied = defaultdict(set)
    for claim in claims:
        for name in claim.blank if claim.is_exposed else ():
            emptied[name].add(claim.row)
    for name in emptied.keys() & set(rows.column_names):
        kept = pa.array(np.arange(len(rows)), mask=among(len(rows), emptied[name]))
        rows = rows.set_column(rows.schema.get_field_index(name), name, rows[name].take(kept))
    return rows


def among(count: int, numbers: Iterable[int]) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    mask = np.zeros(count, np.bool_)
    mask[list(numbers)] = True
    return mask


def _texts(rows: pa.Table, columns: Sequence[Column]) -> pa.ChunkedArray:
    """A file from before a column was added has nothing in it."""
    if all(column.name in rows.column_names for column in columns):
        return record_keys(rows, columns)
    return pa.chunked_array([pa.nulls(len(rows), pa.string())])


def _lacks(rows: pa.Table, columns: Sequence[Column]) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    lacking = np.zeros(len(rows), np.bool_)
    for name in (column.name for column in columns):
        lacking |= rows[name].is_null().to_numpy() if name in rows.column_names else True
    return lacking


def _has(rows: pa.Table, row: int, rule: _Rule) -> bool:
    present = [name for name in rule.blank if name in rows.column_names]
    return not rule.blank or any(rows[name][row].is_valid for name in present)


def _day(since_1970: int) -> date:
    return _EPOCH + timedelta(
        min(max(since_1970, (date.min - _EPOCH).days), (date.max - _EPOCH).days)
    )
