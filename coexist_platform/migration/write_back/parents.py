"""A target's own keys for the rows that a child refers to, as far as it has those rows."""

import time
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.arrow import plain_values
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.keys import key_text
from coexist_platform.core.names import KEY
from coexist_platform.core.values import converter
from coexist_platform.ingest.multisource.references import References
from coexist_platform.joins.inputs import rows_through
from coexist_platform.migration.write_back.position import cursor_of
from coexist_platform.project.table_spec import TableSpec

Keys = Mapping[str, Any]
"""Record keys, with the values that they stand for."""


def parents_of(spec: TableSpec) -> dict[str, str]:
    """Each column that some source declares to refer to another table, with that table."""
    return {n: table for source in spec.sources.values() for n, table in source.references.items()}


def is_made_up(value: Any, spec: TableSpec) -> bool:
    """Whether it is the key that the register gives to a row which is born in a module."""
    if isinstance(value, str):
        return any(s.own_key and value.startswith(f"{n}:") for n, s in spec.sources.items())
    return isinstance(value, int) and value < 0 and any(s.own_key for s in spec.sources.values())


def from_text(text: str, type_: ColumnType) -> Any:
    convert = converter(STRING, type_)
    return convert(text) if convert else text


def keys_there(ctx: Context, child: TableSpec, table: str, keys: Collection[Any]) -> dict[Any, Any]:
    """`child` is through the target. A key is None until an echo tells which of two it is."""
    if child.source_name not in (parent := ctx.project.table(table)).sources:
        return {key: key for key in keys}
    parent, texts = parent.through(child.source_name), {key_text(str(key)): key for key in keys}
    if not (key_columns := ctx.store(parent).checkpoint().key_columns):
        return {}
    if table in child.source.references.values():
        return _own_keys(ctx, parent, texts)
    born = {
        t: key for t, key in texts.items() if parent.source.write_back and is_made_up(key, parent)
    }
    numbers = _assigned(ctx, parent, born, key_columns[0])
    return {key: key for text, key in texts.items() if text not in born} | numbers


def unsent(ctx: Context, child: TableSpec, table: str, keys: Collection[Any]) -> set[Any]:
    """Those of a parent's rows that its own write-back has yet to come to."""
    parent = ctx.project.table(table)
    if not (keys and parent.through(child.source_name) in parent.write_back_streams):
        return set()
    parent = parent.through(child.source_name)
    texts = {key_text(str(key)): key for key in keys if not is_made_up(key, parent)}
    sequence, wanted = cursor_of(ctx, parent).sequence, pa.array(list(texts), pa.string())
    found = rows_through(ctx.store(parent), sequence, [], wanted) if sequence and texts else ()
    there = {text for rows in found for text in rows[KEY].to_pylist()}
    return {key for text, key in texts.items() if text not in there}


def _own_keys(ctx: Context, parent: TableSpec, keys: Keys) -> dict[Any, Any]:
    checkpoint = (store := ctx.store(parent)).checkpoint()
    found = _assigned(ctx, parent, keys, own := checkpoint.column(parent.source.own_key[0]))
    if own is None:
        return found
    # A row that has been numbered since is stored under its number.
    numbers = References.of(ctx, parent).renumbered(keys)
    stored_as = {key: key_text(numbers[t]) if t in numbers else t for t, key in keys.items()}
    links = dict[str, Any]()
    for rows in store.find(pa.array(set(stored_as.values()), pa.string()), checkpoint):
        links.update(
            zip(rows[KEY].to_pylist(), plain_values(rows[own.name], own.type), strict=True)
        )
    linked = {key: links[text] for key, text in stored_as.items() if links.get(text) is not None}
    # A late echo can link a row to the one that had its key before.
    differing = {
        t: k for t, k in keys.items() if k in found and linked.get(k, found[k]) != found[k]
    }
    in_doubt = {
        differing[text]: None
        for text, one in ctx.ledger.write_backs.assigned(parent, differing).items()
        if abs(time.time() - one.at) < parent.echo_wait.total_seconds()
    }
    return found | linked | in_doubt


def _assigned(ctx: Context, parent: TableSpec, keys: Keys, column: Column | None) -> dict[Any, Any]:
    assigned = ctx.ledger.write_backs.assigned(parent, keys)
    type_ = column.type if column else STRING
    return {keys[t]: from_text(one.text, type_) for t, one in assigned.items() if one.is_committed}
