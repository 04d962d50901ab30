"""Finds references by type and id: in one text, in two columns, or inside JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from coexist_platform.core.words import ID_WORDS, folded, noun, singular, words
from coexist_platform.privacy.embedded_ids import parsed_json
from coexist_platform.proposals.evidence import Evidence, Sample, TypedReference

References = dict[str, list[tuple[TypedReference, str]]]
"""For each table, its references, each with the table that it names."""

_MODEL = r"[A-Za-z][\w.\\:]{0,99}"
_MODEL_AND_ID = re.compile(rf"({_MODEL})([,:/#])[\w-]+", re.ASCII)
_TYPE_COLUMN = re.compile(r"(.*?)(doctype|type|model|table|entity|class|kind)(name)?")
_ID_STEMS = ("res", "record", "row", "object", "entity", "item", "target", "ref", "parent")
_ANNOTATIONS = {"note", "attachment", "message", "comment", "log", "audit", "email", "chat"}
_ANNOTATIONS |= {"activity", "follower", "notification", "version", "notat", "vedlegg", "logg"}
_MOST_MODELS, _DEEPEST = 500, 4


def sampled_references(sample: Sample) -> list[TypedReference]:
    found: set[TypedReference] = set()
    for name in (name for name, kind in sample.columns.items() if kind in ("text", "other")):
        values = set(filter(None, sample.values[name]))
        if all(both := list(map(_MODEL_AND_ID.fullmatch, values))):
            found |= {TypedReference(name, one[1], one[2]) for one in both if one}
        if (id_column := _id_beside(name, sample)) and len(values) <= _MOST_MODELS:
            found |= {TypedReference(id_column, model, type_column=name) for model in values}
        documents = (parsed_json(value) for value in values if value[0] in "{[")
        paths = {path for document in documents for path in _paths(document, ())}
        found |= {
            TypedReference(name, model, json_path=".".join(path))
            for path in paths
            if (model := _model_at(path))
        }
    return sorted(found, key=str)


def is_annotation(table: Evidence) -> bool:
    """Its rows are about whatever they refer to, as notes and audit logs are."""
    return bool(_ANNOTATIONS.intersection(map(singular, words(table.table.name))))


def find_references(tables: Mapping[str, Evidence]) -> References:
    """A table of notes that is empty yet is taken to refer as the others with that column do."""
    names = {_row_name(t.table.name): name for name, t in tables.items() if len(t.key.columns) == 1}
    found: References = {name: [] for name in tables}
    by_column: References = defaultdict(list)
    for name, table in tables.items():
        for reference in table.references:
            spellings = (reference.model, re.split(r"[.\\:]", reference.model)[-1] or "_")
            if target := next(filter(None, (names.get(_row_name(s)) for s in spellings)), None):
                found[name].append((reference, target))
                by_column[reference.column] += [(reference, target)] * is_annotation(table)
    for name, table in ((name, table) for name, table in tables.items() if is_annotation(table)):
        alike = (pair for column in table.columns for pair in by_column[column])
        fitting = (
            p for p in alike if not p[0].json_path and p[0].type_column in ("", *table.columns)
        )
        found[name] = list(dict.fromkeys([*found[name], *fitting]))
    return found


def by_convention(
    seen: list[tuple[TypedReference, str]], tables: Mapping[str, Evidence], target: str
) -> Iterator[TypedReference]:
    """How these columns would refer to a table that the sample has no reference to."""
    for reference, its in seen:
        for separator in "._" if not reference.json_path else ():
            if reference.model == tables[its].table.name.replace("_", separator):
                yield replace(reference, model=tables[target].table.name.replace("_", separator))
                break


def _row_name(name: str) -> str:
    return noun(name).replace("_", "")


def _id_beside(name: str, sample: Sample) -> str | None:
    if not (match := _TYPE_COLUMN.fullmatch(folded(name))):
        return None
    stems = [match[1]] if match[1] else [match[2], *_ID_STEMS]
    columns = {folded(column): column for column in sample.columns}
    wanted = (stem + ending for stem in stems for ending in ("id", "key", "pk"))
    return next((columns[one] for one in wanted if one in columns), None)


def _paths(node: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(node, list):
        for element in node:
            yield from _paths(element, path)
    elif isinstance(node, dict) and len(path) < _DEEPEST:
        for key in (key for key in node if key.isascii() and key.isidentifier()):
            yield from _paths(node[key], (*path, key))
    elif isinstance(node, str) and path:
        yield path


def _model_at(path: tuple[str, ...]) -> str:
    """`customer` for `customer_id` and for `customer.id`."""
    *before, last = words(path[-1]) or [""]
    return ("_".join(before) or "".join(path[-2:-1])) if singular(last) in ID_WORDS else ""
