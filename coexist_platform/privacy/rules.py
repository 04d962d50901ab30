"""A table file's `personal_data`, bound to the columns that the table has."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
from coexist_platform.core.masks import Numbers, to_mask
from coexist_platform.privacy.embedded_ids import embedded_ids
from coexist_platform.privacy.spelling import canonical, id_kinds
from coexist_platform.project.personal_data import IdKind, PersonalData
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.sources.translations import is_new_key


def id_scope(subject: str, are_numbers: Iterable[bool]) -> str:
    """As a number, 042 and 42 are one id. As text they are two."""
    return f"id:{subject}:{','.join('number' if part else 'text' for part in are_numbers)}"


def key_scope(table: str, key: Sequence[str]) -> str:
    return f"key:{table}:{','.join(key)}"


def is_number(column: Column) -> bool:
    return column.type.kind in ("int", "long", "decimal", "decimal_text")


class Named(NamedTuple):
    """Ids, as the suppression list has them. Whole numbers may be left as numbers."""

    rows: Numbers
    ids: pa.ChunkedArray


@dataclass(frozen=True)
class Rule:
    subject: str
    scope: str
    by: Sequence[Column]
    where: Mapping[Column, Sequence[str]]
    kinds: Mapping[int, IdKind]
    blank: tuple[str, ...]
    blank_if_held: tuple[str, ...]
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
        awaited = awaited_columns(spec, checkpoint)
        by, where, blank, if_held, _ = (
            [awaited.get(name) or declared_column(spec, checkpoint, name) for name in names or ()]
            for names in (
                *(declared.by, declared.where, declared.blank),
                *(declared.blank_if_held, declared.identifiers),
            )
        )
        _require_usable(spec, checkpoint, [*by, *where], [*blank, *if_held])
        if declared.is_embedded and by[0].type != STRING:
            cause = f"`{by[0].name}` is {by[0].type}, so it has no text to find an id in."
            raise UsageError(spec.file, cause, "Remove `prefix` and `json_path`.")
        if declared.through:
            scope = key_scope(declared.through, project.table(declared.through).key)
        else:
            scope = id_scope(declared.subject, map(is_number, by))
        is_spelled = not declared.through and any(column.type == STRING for column in by)
        is_key = by == checkpoint.key_columns and declared.is_plain
        return cls(
            declared.subject,
            scope,
            by,
            dict(zip(where, declared.where.values(), strict=True)),
            id_kinds(project, declared.subject) if is_spelled else {},
            tuple(column.name for column in blank),
            tuple(column.name for column in if_held),
            declared,
            _link(declared) if len(spec.rules_for(declared.subject)) > 1 else "",
            is_key,
            tuple(name for name, source in spec.sources.items() if is_key and source.own_key),
        )

    @property
    def telling(self) -> list[Column]:
        return [*self.by, *self.where]

    @property
    def is_own_record(self) -> bool:
        return self.is_key or self.declared.own_record

    @property
    def text_scope(self) -> str:
        """Where the id is listed for the columns that have it as text."""
        return id_scope(self.subject, [False] * len(self.by))

    def named_in(self, rows: pa.Table) -> list[Named]:
        """The ids as they are written, and then in their canonical spelling if that differs."""
        if not all(column.name in rows.column_names for column in self.telling):
            return []
        numbers, ids = np.arange(len(rows)), rows.select([column.name for column in self.by])
        for column, values in self.where.items():
            text = pc.utf8_rtrim(rows[column.name].take(numbers).cast(pa.string()), " ")
            fits = to_mask(pc.is_in(text, pa.array(values)))
            numbers, ids = numbers[fits], ids.filter(fits)
        if self.declared.is_embedded:
            within, texts = embedded_ids(ids[0], self.declared)
            numbers, ids = numbers[within], pa.table([texts], ids.column_names)
        written = respelled = dict(zip(ids.column_names, ids.columns, strict=True))
        for n, name in ((n, c.name) for n, c in enumerate(self.by) if c.type == STRING):
            if not self.declared.through:  # A CHAR column is padded with spaces.
                written = written | {name: pc.utf8_rtrim(written[name], " ")}
            respelled = respelled | {name: canonical(written[name], self.kinds.get(n))}
        forms = [pa.table(written), pa.table(respelled)]
        forms = forms[:1] if respelled is written or forms[0].equals(forms[1]) else forms
        return [Named(numbers, listable(form, self.by, whole_keys)) for form in forms]

    def names_nobody(self, rows: pa.Table) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        lacking = self.is_made_up(rows)
        for name in (column.name for column in self.telling):
            lacking |= rows[name].is_null().to_numpy() if name in rows.column_names else True
        return lacking

    def is_made_up(self, rows: pa.Table) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        """Marks generated ids, which derive from a module's own key and name nobody."""
        made_up = np.zeros(len(rows), np.bool_)
        for column in (c for c in self.by if self.modules and c.name in rows.column_names):
            made_up |= is_new_key(rows[column.name], column, self.modules).to_numpy()
        return made_up


def parent_links(parent: TableSpec, subject: str) -> tuple[list[str], list[str]]:
    """The links of the rules that make a row the person's, and of those that only name them in it.

    The lines of an order are not the person's for having paid or approved it. If all of a table's
    rules blank, they are how its rows belong to people.
    """
    rules = parent.rules_for(subject)
    owning = [r for r in rules if not r.blank or r.is_home_in(parent.key)] or rules
    return list(map(_link, owning)), [_link(rule) for rule in rules if rule not in owning]


def _link(declared: PersonalData) -> str:
    narrowing = [declared.prefix, declared.json_path, declared.where]
    return f":{','.join(declared.by)}" + (f":{json.dumps(narrowing)}" if any(narrowing) else "")


def awaited_columns(spec: TableSpec, checkpoint: Checkpoint) -> dict[str, Column]:
    """Stand-ins for the joined columns that are not stored yet, and so are null."""
    names = (name for name in spec.joined_columns if not checkpoint.column(name))
    return {name: Column(name=name, type=STRING, source_name=name) for name in names}


def declared_column(
    spec: TableSpec,
    checkpoint: Checkpoint,
    name: str,
    setting: str = "`personal_data` or `legal_hold`",
) -> Column:
    if (column := checkpoint.column(name)) is None:
        cause = f"{setting} names `{name}`, which is no column."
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


def listable(
    rows: pa.Table,
    columns: Sequence[Column],
    keys: Callable[[pa.Table, Sequence[Column]], pa.ChunkedArray] = record_keys,
) -> pa.ChunkedArray:
    """Like `key_texts`, but a whole number stays one, which is far quicker to look up."""
    first = columns[0]
    is_whole = len(columns) == 1 and first.type.kind in ("int", "long")
    is_there = first.name in rows.column_names
    return rows[first.name] if is_whole and is_there else key_texts(rows, columns, keys)


def placing_columns(checkpoint: Checkpoint) -> list[Column]:
    """The columns that rows are found by, which erasure can therefore not change."""
    layout = checkpoint.layout
    partition = [layout.partition_by.column] if layout.partition_by else []
    source_keys = (name for stream in checkpoint.streams.values() for name in stream.source_key)
    return list(filter(None, map(checkpoint.column, (*layout.key, *source_keys, *partition))))


def _require_usable(
    spec: TableSpec, checkpoint: Checkpoint, by: Sequence[Column], blank: Sequence[Column]
) -> None:
    for column in (column for column in placing_columns(checkpoint) if column in blank):
        cause = f"Rows are found by `{column.name}`, so it cannot be blanked."
        raise UsageError(spec.file, cause, "Remove `blank` to delete the row.")
    for column in by:
        if column.type.children or column.type.kind in ("float", "double"):
            cause = f"`{column.name}` is {column.type}, which cannot be matched with an id."
            raise UsageError(spec.file, cause, "Store it as `long` or `string`, with `types`.")


def lost_erasures(spec: TableSpec) -> TableStopped:
    return TableStopped(
        StopReason.LOST_ERASURES,
        f"Table {spec.name}",
        "It has had erasures that the ledger does not know, so those people could come back.",
        "Run `coexist erasures reapply --list FILE` with the latest export. If there is none, "
        f"{accept_command(spec.name)}, and erase them again.",
    )
