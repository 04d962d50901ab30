"""A table's rows, without its bookkeeping columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from coexist_platform.hudi.table import HudiTable
from coexist_platform.model.arrow import plain_values
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.names import SEQUENCE

_MOST_ROWS_SORTED = 200_000


def scan_columns(
    table: HudiTable, names: Sequence[str] | None = None
) -> tuple[list[Column], Iterator[pa.Table]]:
    """The named columns, or all, and their rows. A small table comes in the order of its key."""
    commit = table.last_commit()
    if commit is None or not commit.checkpoint.columns:
        return [], iter(())
    checkpoint = commit.checkpoint
    columns = [_column(table, checkpoint, name) for name in dict.fromkeys(names or ())]
    columns = columns or list(checkpoint.columns)
    key = [column for column in checkpoint.key_columns if not column.type.children]
    pieces = table.scan([*columns, *(column for column in key if column not in columns)])
    if checkpoint.rows <= _MOST_ROWS_SORTED and (everything := list(pieces)):
        order = [(name, "ascending") for name in [column.name for column in key] or [SEQUENCE]]
        pieces = iter([pa.concat_tables(everything).sort_by(order)])
    return columns, (piece.select([column.name for column in columns]) for piece in pieces)


def plain_rows(
    table: HudiTable, names: Sequence[str] | None = None
) -> tuple[list[Column], Iterator[tuple[Any, ...]]]:
    columns, pieces = scan_columns(table, names)
    by_column = ([plain_values(piece[c.name], c.type) for c in columns] for piece in pieces)
    return columns, (row for values in by_column for row in zip(*values, strict=True))


def _column(table: HudiTable, checkpoint: Checkpoint, name: str) -> Column:
    if (column := checkpoint.column(name)) is None:
        remedy = suggest(name, (column.name for column in checkpoint.columns))
        raise UsageError(f"Table {table.name}", f"It has no column `{name}`.", remedy)
    return column
