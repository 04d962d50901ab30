"""Recognises the mentions of erased people that a search has listed, by keyed hashes alone.

The suppression list has each mentioned value, and each mentioning cell by its text and its key.
So a cell is known when it comes again, whether it has been edited or has moved.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.column_types import STRING
from coexist_platform.ledger.suppressions import MENTION, SuppressedKey, SuppressionList
from coexist_platform.privacy.phrases import phrase, phrases_in
from coexist_platform.privacy.rules import (
    awaited_columns,
    declared_column,
    key_texts,
    listable,
    placing_columns,
)
from coexist_platform.project.table_spec import TableSpec

_CELLS = f"{MENTION}cell:"
VALUES, SHARED_VALUES = f"{MENTION}value", f"{MENTION}shared-value"
"""A shared value is somebody else's too, as a namesake's name is."""


class Mention(NamedTuple):
    row: int
    erasure: int
    column: str
    to_redact: frozenset[str]
    """The phrases. None of them if the mention is left as it is."""


def cell_scope(table: str, column: str, by: str) -> str:
    return f"{table_prefix(table)}{column}:{by}"


def choice_scope(table: str, column: str, values: str) -> str:
    """A requester's choice to redact the values of that scope."""
    return f"{values}:{table}:{column}"


def table_prefix(table: str) -> str:
    return f"{_CELLS}{table}:"


def mentioning_tables(listed: SuppressionList) -> set[str]:
    return {scope.split(":")[2] for scope in list(listed.scopes) if scope.startswith(_CELLS)}


def can_redact(spec: TableSpec, checkpoint: Checkpoint, column: Column) -> bool:
    """Not where the row would then be lost, or be taken for somebody else's."""
    whole = (name for rule in spec.personal_data if not rule.json_path for name in rule.telling)
    return column not in [*placing_columns(checkpoint), *map(checkpoint.column, whole)]


def cell_texts(cells: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    if column.type == STRING:
        return cells
    return pa.chunked_array(
        [[repr(cell) if cell else None for cell in cells.to_pylist()]], pa.string()
    )


class ListedMentions:
    """In one table."""

    def __init__(self, spec: TableSpec, checkpoint: Checkpoint, listed: SuppressionList) -> None:
        self._spec, self._checkpoint, self._listed = spec, checkpoint, listed
        self._listed_as = dict(self._columns())
        self.columns = list(self._listed_as)
        self._changeable = {c.name for c in self.columns if can_redact(spec, checkpoint, c)}
        chosen = () if isinstance(spec.redact_mentions, bool) else spec.redact_mentions
        self._by_policy = [
            declared_column(spec, checkpoint, n, "`redact_mentions`")
            for n in chosen
            if n not in awaited_columns(spec, checkpoint)
        ]

    def on(self, rows: pa.Table) -> Iterator[Mention]:
        key = self._checkpoint.key_columns
        has_key = bool(key) and all(column.name in rows.column_names for column in key)
        for column in (column for column in self.columns if column.name in rows.column_names):
            cells, find = rows[column.name], self._listed.find
            by_key = find(self._scope(column, "key"), listable(rows, key)) if has_key else {}
            known = [*by_key | find(self._scope(column, "text"), cell_texts(cells, column))]
            if not known:
                continue
            chosen = cells.take(known).to_pylist()
            for mention in self._in_cells(column, found := dict(zip(known, chosen, strict=True))):
                # A new row with nothing but the name is as likely a namesake's.
                cell, is_new = found[mention.row], has_key and mention.row not in by_key
                if not (is_new and isinstance(cell, str) and _is_name(cell, mention.to_redact)):
                    yield mention

    def keys_of(self, rows: pa.Table, cells: Sequence[tuple[int, int, str]]) -> set[SuppressedKey]:
        """`cells` has the row, the erasure and the column of each."""
        if not (cells and (key := self._checkpoint.key_columns)):
            return set()
        names = {column.name: listed.name for column, listed in self._listed_as.items()}
        texts = key_texts(rows.take([row for row, _, _ in cells]), key).to_pylist()
        return {
            SuppressedKey(
                cell_scope(self._spec.name, names.get(column, column), "key"), text, erasure
            )
            for (_, erasure, column), text in zip(cells, texts, strict=True)
            if text is not None
        }

    def _in_cells(self, column: Column, cells: Mapping[int, object]) -> Iterator[Mention]:
        pairs = [(row, one) for row, cell in cells.items() for one in phrases_in(cell)]
        phrases = pa.array([one for _, one in pairs], pa.string())
        here, found = self._listed.scopes[self._scope(column, "text")], defaultdict(set)
        for values in (VALUES, SHARED_VALUES):
            for n, erasures in self._listed.find(values, phrases).items():
                row, one = pairs[n]
                for erasure in erasures & here:
                    found[row, erasure, self._is_chosen(column, values, erasure)].add(one)
        for (row, erasure, is_chosen), its in found.items():
            yield Mention(row, erasure, column.name, frozenset(its if is_chosen else ()))

    def _is_chosen(self, column: Column, values: str, erasure: int) -> bool:
        listed_as = self._listed_as[column]
        is_policy = self._spec.redact_mentions is True or {column, listed_as} & {*self._by_policy}
        by_policy = bool(is_policy) and values == VALUES
        asking = self._listed.scopes.get(choice_scope(self._spec.name, listed_as.name, values), ())
        return (by_policy or erasure in asking) and column.name in self._changeable

    def _columns(self) -> Iterator[tuple[Column, Column]]:
        """Each with the column that it is listed as. An undeclared rename makes a new column."""
        sent = {name for stream in self._checkpoint.streams.values() for name in stream.columns}
        dropped = None
        for column in self._checkpoint.columns:
            if cell_scope(self._spec.name, column.name, "text") in self._listed.scopes:
                dropped = dropped if column.name in sent else column
                yield column, column
            elif dropped and dropped.type == column.type:
                yield column, dropped

    def _scope(self, column: Column, by: str) -> str:
        return cell_scope(self._spec.name, self._listed_as[column].name, by)


def _is_name(cell: str, phrases: Container[str]) -> bool:
    return (whole := phrase(cell)) in phrases and whole.replace(" ", "").isalpha()
