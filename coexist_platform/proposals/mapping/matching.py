"""Finds the register table that a source's table is a copy of, and pairs their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.keys import key_text
from coexist_platform.core.names import KEY
from coexist_platform.core.values import to_text
from coexist_platform.core.words import ID_WORDS, noun, words
from coexist_platform.proposals.evidence import Evidence, Sample
from coexist_platform.proposals.mapping.likeness import (
    Agreement,
    Values,
    can_hold,
    comparable,
    name_likeness,
)
from coexist_platform.proposals.nouns import role_of
from coexist_platform.sources.databases.catalogue import Kind
from coexist_platform.table.stored import StoredTable

_ROWS_READ, _TABLES_TRIED = 2000, 5
_AGREES, _DISAGREES, _ENOUGH = 0.7, 0.2, 5
_KINDS: tuple[Kind, ...] = ("whole", "number", "text", "time", "other")


class Pair(NamedTuple):
    ours: str
    theirs: str
    why: str
    weight: float
    """Above 1 only if their values show it."""
    is_proof: bool = False
    """Many different texts are equal, which two unrelated tables' are not."""


@dataclass
class RegisterTable:
    store: StoredTable

    @cached_property
    def columns(self) -> list[Column]:
        return [column for column in self.store.checkpoint().columns if not column.type.children]

    @cached_property
    def key(self) -> list[Column]:
        return self.store.checkpoint().key_columns

    @cached_property
    def texts(self) -> set[str]:
        """Of its first rows. Unlike numbers, they are seldom equal by chance."""
        columns = [column for column in self.columns if column.type.kind == "string"]
        first = next(
            iter(self.store.scan(self.store.checkpoint().but(columns=tuple(columns)))), None
        )
        values = (_comparable(first[:_ROWS_READ], c) for c in columns) if first else ()
        return {text for its in values for text in its if text and len(text) > 3}

    def rows(self, keys: Values) -> tuple[list[int], dict[str, Values]]:
        """Which of these keys it has, and those rows' values."""
        wanted = pa.array([key for key in keys if key is not None], pa.string())
        if not (found := self.store.find(wanted, self.store.checkpoint())):
            return [], {column.name: [] for column in self.columns}
        rows = pa.concat_tables(found)
        places = {key: number for number, key in enumerate(rows[KEY].to_pylist())}
        numbers = [number for number, key in enumerate(keys) if key in places]
        rows = rows.take(pa.array([places[keys[number]] for number in numbers], pa.int64()))
        return numbers, {column.name: _comparable(rows, column) for column in self.columns}


def _comparable(rows: pa.Table, column: Column) -> Values:
    kind = next(kind for kind in _KINDS if can_hold(column.type, kind))
    values = plain_values(rows[column.name], column.type)
    return [comparable(None if v is None else to_text(v, column.type), kind) for v in values]


@dataclass
class TableMatch:
    """A source's table, with some of its columns taken as a register table's key."""

    table: RegisterTable
    evidence: Evidence
    sample: Sample
    link: tuple[str, ...]
    translated: Mapping[str, Values] = field(default_factory=dict)
    """For a column that refers to another table's own key, the register's keys."""

    @cached_property
    def _paired(self) -> tuple[list[int], dict[str, Values]]:
        parts = zip(*(self.sample.values[name] for name in self.link), strict=True)
        keys = [None if None in key else "|".join(key_text(str(p)) for p in key) for key in parts]
        return self.table.rows(keys)

    @property
    def found(self) -> int:
        return len(self._paired[0])

    @property
    def is_named_alike(self) -> bool:
        ours, theirs = self.table.store.name, self.evidence.table.name
        return noun(ours) == noun(theirs) or role_of(ours) == role_of(theirs) == "customer"

    @property
    def is_shown_by_values(self) -> bool:
        return any(pair.weight > 1 for pair in self.pairs)

    @property
    def is_likely(self) -> bool:
        """Small numbers overlap by chance, so the rows with one key have to agree in more."""
        if self.is_shown_by_values:
            shown = [pair for pair in self.pairs if pair.weight > 1]
            return self.is_named_alike or len(shown) > 1 or shown[0].is_proof
        ours = (column.name for column in self.table.columns if column not in self.table.key)
        is_untested = not any(self._disagree(name, name) for name in ours if name in self._theirs)
        return self.is_named_alike and is_untested and len(self.pairs) >= 2

    @property
    def score(self) -> tuple[float, ...]:
        key_words = {word for name in self.link for word in words(name)}
        # With nothing else to go by, `erp_no` is likelier to be the ERP's key than `id` is.
        is_foreign = self.link != self.evidence.key.columns and bool(key_words & set(ID_WORDS))
        return (
            round(sum(pair.weight for pair in self.pairs), 1),
            self.is_named_alike,
            self.found,
            is_foreign,
        )

    @cached_property
    def pairs(self) -> list[Pair]:
        """Of the other columns. Each is in one pair at most, and the best are chosen first."""
        chosen: list[Pair] = []
        for pair in sorted(self._possible_pairs(), key=lambda pair: -pair.weight):
            if all(pair.ours != one.ours and pair.theirs != one.theirs for one in chosen):
                chosen.append(pair)
        return chosen

    def agreement(self, ours: str, theirs: str) -> Agreement:
        return Agreement.of(self._paired[1][ours], self._theirs[theirs])

    @cached_property
    def _theirs(self) -> dict[str, Values]:
        every = {**self.sample.values, **self.translated}
        return {
            name: [comparable(values[n], self.sample.columns[name]) for n in self._paired[0]]
            for name, values in every.items()
        }

    def _disagree(self, ours: str, theirs: str) -> bool:
        agreement = self.agreement(ours, theirs)
        return agreement.compared >= _ENOUGH and agreement.share < _DISAGREES

    def _possible_pairs(self) -> Iterator[Pair]:
        tables = self.table.store.name, self.evidence.table.name
        taken = {*self.link, *self.evidence.key.columns}
        for column in (column for column in self.table.columns if column not in self.table.key):
            for name, kind in (one for one in self.sample.columns.items() if one[0] not in taken):
                if not (can_hold(column.type, kind) or name in self.translated):
                    continue
                likeness = name_likeness(column.name, name, tables)
                agreement = self.agreement(column.name, name)
                # Two flags, or two columns of zeros, agree whatever they mean.
                is_telling = agreement.distinct >= (2 if likeness or kind == "text" else 3)
                if agreement.share >= _AGREES and is_telling:
                    yield Pair(
                        column.name,
                        name,
                        str(agreement),
                        1 + agreement.share + likeness / 2,
                        kind == "text" and agreement.distinct >= _ENOUGH,
                    )
                elif likeness == 1 and not self._disagree(column.name, name):
                    compared = f", and {agreement}" if agreement.compared else ""
                    yield Pair(column.name, name, f"alike in name and type{compared}", 0.5)


def best_match(evidence: Evidence, tables: Sequence[RegisterTable]) -> TableMatch | None:
    if not (evidence.sample and evidence.key.columns):
        return None
    sample = evidence.sample
    texts = {
        comparable(v, "text")
        for n, its in sample.values.items()
        if sample.columns[n] == "text"
        for v in its
    }

    def promise(table: RegisterTable) -> tuple[bool, int]:
        return TableMatch(table, evidence, sample, ()).is_named_alike, len(table.texts & texts)

    promising = sorted(
        (t for t in tables if any(promise(t))), key=lambda t: promise(t)[::-1], reverse=True
    )
    matches = (
        TableMatch(table, evidence, sample, link)
        for table in promising[:_TABLES_TRIED]
        for link in _links(table, evidence, sample)
    )
    return max((one for one in matches if one.is_likely), key=lambda one: one.score, default=None)


def _links(table: RegisterTable, evidence: Evidence, sample: Sample) -> Iterator[tuple[str, ...]]:
    """The columns that may hold the register's key: their values are distinct, and fit it."""
    own, key = evidence.key.columns, table.key
    if len(key) > 1:
        same_names = tuple(column.name for column in key)
        yield from [same_names] * (set(same_names) == set(own)) or [own] * (len(own) == len(key))
        return
    for name, kind in sample.columns.items():
        is_named = (name,) == own or words(name)[-1] in ID_WORDS
        given = [value for value in sample.values[name] if value is not None]
        if can_hold(key[0].type, kind) and len(set(given)) == len(given) and (given or is_named):
            yield (name,)
