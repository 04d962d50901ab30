"""Which tables refer to which: by foreign keys, or else by the names of their columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.words import folded, names_for_id, noun


@dataclass(frozen=True)
class Link:
    by: tuple[str, ...]
    """In the order of the other table's key."""
    table: str
    is_declared: bool
    is_plain: bool
    """The column is named after the other table, like `customer_id` and unlike `approved_by`."""
    is_in_key: bool
    is_required: bool
    is_named_after: bool
    """Its table's name starts with the other's, as `order_lines` does with `orders`."""


def links_from(table: Evidence, tables: Mapping[str, Evidence]) -> Iterator[Link]:
    declared = {column for foreign in table.foreign_keys for column in foreign.columns}
    undeclared = {folded(column): column for column in table.columns if column not in declared}
    for name, other in tables.items():
        for by, is_declared in _references(table, undeclared, other):
            names = names_for_id(other.table.name) | _names_for_key(other)
            yield Link(
                by,
                name,
                is_declared,
                is_plain=any(folded(column) in names for column in by),
                is_in_key=set(by) <= set(table.key.columns),
                is_required=set(by) <= table.required,
                is_named_after=noun(table.table.name).startswith(noun(other.table.name))
                and other is not table,
            )


def _references(
    table: Evidence, undeclared: Mapping[str, str], other: Evidence
) -> Iterator[tuple[tuple[str, ...], bool]]:
    key = other.key.columns
    if not key or any(other.columns[column] == "other" for column in key):
        return
    for foreign in table.foreign_keys:
        if foreign.table == other.table and set(foreign.referred) == set(key):
            ours = dict(zip(foreign.referred, foreign.columns, strict=True))
            if table.columns.keys() >= set(foreign.columns):
                yield tuple(ours[column] for column in key), True
    if len(key) == 1 and other is not table and other.table.schema == table.table.schema:
        for column in filter(None, map(undeclared.get, _names_for_key(other))):
            if table.columns[column] == other.columns[key[0]]:
                yield (column,), False


def _names_for_key(table: Evidence) -> set[str]:
    """Likely names for a column that refers to this table, such as `customer_id` or `kundenr`."""
    row = noun(table.table.name).replace("_", "")
    keys = (folded(column) for column in table.key.columns)
    return {key if key.startswith(row) else row + key for key in keys}
