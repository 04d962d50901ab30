"""Tries a table's file on a sample of one source, and gives counts. Nothing is stored.

A count under an expression or a guess of the drafter's own could spell out a row's value. So
computed columns are not tried, and `where` and `codes` only on columns whose few values repeat.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from coexist_platform.context import Context
from coexist_platform.core.arrow import plain_values, stored_type
from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import BadRecord, UsageError, suggest
from coexist_platform.core.names import safe_name
from coexist_platform.ingest.multisource.references import References
from coexist_platform.joins.changes import every_row
from coexist_platform.joins.inputs import rows_through
from coexist_platform.joins.plan import plan_now
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals import gathering
from coexist_platform.sources.databases.tables import SourceTable
from coexist_platform.sources.databases.values import driver_reader

Columns = Mapping[str, Sequence[Any]]
_ROWS, _MOST_CODES = 20_000, 300
_MARK = "coexist_matched_"


@dataclass
class Trial:
    source: str
    rows: int = 0
    repeated_keys: int = 0
    null_keys: int = 0
    unmatched_joins: list[dict[str, Any]] = field(default_factory=list)
    """For each join, the rows for which it picks none."""
    dead_lettered: dict[str, int] = field(default_factory=dict)
    """By column: the values that have no code, refer to no row, or do not fit its type."""
    not_tried: list[str] = field(default_factory=list)


def try_on_sample(ctx: Context, spec: TableSpec) -> Trial:
    source, trial = spec.source, Trial(spec.source_name)
    sent = _joined(ctx, spec, trial) if source.root else _sampled(ctx, spec)
    columns = {safe_name(ours): its for n, its in sent.items() if (ours := source.stored_as(n))}
    trial.rows = max(map(len, columns.values()), default=0)
    key = source.own_key or spec.key
    for name in (name for name in key if columns and name not in columns):
        cause = f"{spec.source_name} has no column `{name}` for the key."
        raise UsageError(spec.file, cause, suggest(name, columns))
    keys = list(zip(*(map(_text, columns.get(name, ())) for name in key), strict=True))
    given = [one for one in keys if any(part is not None for part in one)]
    trial.repeated_keys, trial.null_keys = len(given) - len(set(given)), len(keys) - len(given)
    for name, values in columns.items():
        if name in source.codes and not _is_category(values):
            trial.not_tried.append(name)
            continue
        fits = _test_for(ctx, spec, name, values)
        if unfit := sum(not fits(value) for value in values if value is not None):
            trial.dead_lettered[name] = unfit
    return trial


def _sampled(ctx: Context, spec: TableSpec) -> Columns:
    if database := ctx.sources.database(spec.source_name):
        table = SourceTable(database, *spec.source.relation)
        names = [name for name in table.columns if name not in spec.source.exclude]
        with closing(table.rows(names)) as pieces:
            rows = next(pieces, [])[:_ROWS]
        return {name: [row[name] for row in rows] for name in names}
    seen = gathering.read_topic(ctx, spec.source_name, spec.source.topic, False)
    if not (seen and seen.sample):
        raise UsageError(
            spec.file, f"{spec.source.topic} has no rows to try.", "Check its `topic`."
        )
    return seen.sample.values


def _joined(ctx: Context, spec: TableSpec, trial: Trial) -> Columns:
    """Each join also gives a column of its `match`, which is null only where it finds no row."""
    joins = tuple(
        join.but(columns=join.columns | {f"{_MARK}{n}": next(iter(join.match))})
        for n, join in enumerate(spec.source.join)
    )
    marked = spec.but(
        sources=spec.sources | {spec.source_name: spec.source.but(join=joins, computed={})}
    )
    stores = {store.name: store for store in ctx.inputs(spec)}
    if (plan := plan_now(ctx.project, marked)) is None:
        raise UsageError(spec.file, f"{spec.source.root} has no rows to try.", "Ingest it first.")
    sequences = {name: store.checkpoint().sequence for name, store in stores.items()}
    trial.not_tried += spec.source.computed
    for step in plan.steps:
        for column in (choices[0].column for choices in step.where):
            pieces = rows_through(stores[step.table], sequences[step.table], [column])
            values = (plain_values(piece[column.name], column.type) for piece in pieces)
            if not _is_category(list(islice(chain.from_iterable(values), _ROWS))):
                cause = f"`where` on `{column.name}` could single out a row, so it is not tried."
                raise UsageError(spec.file, cause, "Try it without that.")
    rows = next(filter(len, every_row(plan, stores, sequences)), pa.table({}))[:_ROWS]
    columns = {c.name: plain_values(rows[c.name], c.type) for c in plan.columns if len(rows)}
    for n, join in enumerate(joins):
        found = sum(value is not None for value in columns.pop(f"{_MARK}{n}", ()))
        trial.unmatched_joins.append({"table": join.table, "rows": len(rows) - found})
    return columns


def _test_for(
    ctx: Context, spec: TableSpec, name: str, values: Sequence[Any]
) -> Callable[[Any], bool]:
    source = spec.source
    if name in source.codes:
        return lambda value: _text(value) in source.codes[name]
    parent = ctx.project.tables.get(source.references.get(name, ""))
    if parent and spec.source_name in parent.sources:
        texts = set(filter(None, map(_text, values)))
        _, known = References.of(ctx, spec).resolve(parent.name, texts)
        return lambda value: _text(value) in known
    stored = ctx.store(spec).checkpoint().column(name) if spec.name in ctx.project.tables else None
    type_ = spec.types.get(name)
    # A stored column widens for another number, but keeps its type against a text.
    if (
        type_ is None
        and stored
        and stored.type.kind in ("int", "long", "decimal")
        and any(isinstance(v, str) for v in values)
    ):
        type_ = stored.type
    if type_ is None or (source.root and type_.kind.startswith(("date", "time"))):
        return lambda _: True
    return lambda value: _fits(value, type_)


def _is_category(values: Sequence[Any]) -> bool:
    given = [_text(value) for value in values if value is not None]
    return len(set(given)) <= min(_MOST_CODES, len(given) // 2)


def _fits(value: Any, type_: ColumnType) -> bool:
    try:
        pa.array([driver_reader(type_)(value)], stored_type(type_))
    except (BadRecord, ArithmeticError, TypeError, ValueError, pa.ArrowException):
        return False
    return True


def _text(value: Any) -> str | None:
    return None if value is None else str(driver_reader(STRING)(value)).rstrip(" ")
