"""Rows pieced together from the values of other rows, for tables that several sources write."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from decimal import MAX_PREC, Context, Decimal
from functools import cache, partial
from operator import ne
from typing import Any, cast

import pyarrow as pa

from coexist_platform.core.arrow import plain_values, values_differ
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import Mask, Numbers, nullable
from coexist_platform.core.values import to_text


def comparable(values: pa.ChunkedArray, column: Column) -> list[Hashable]:
    """Equal where the values are, NaN included."""
    plain = plain_values(values, column.type)
    if column.type.kind == "decimal_text":
        return [None if value is None else _number(value) for value in plain]
    if column.type.children or column.type.kind in ("float", "double"):
        return [None if value is None else repr(value) for value in plain]
    return plain


def differing_rows(
    values: pa.ChunkedArray, first: Numbers, second: Numbers, column: Column
) -> Mask:
    """Whether `comparable` would tell each pair of rows apart."""
    pair = [values.take(nullable(numbers)) for numbers in (first, second)]
    differs = values_differ(pair[0], pair[1], column.type)
    if column.type.kind == "decimal_text":
        differs[differs] = list(
            map(ne, *(comparable(side.filter(differs), column) for side in pair))
        )
    return differs


def _number(text: str) -> Hashable:
    return number.normalize(Context(MAX_PREC)) if (number := Decimal(text)).is_finite() else text


class Cells:
    """A pieced row gets the next number after the given ones, and can be pieced from in turn."""

    def __init__(
        self, rows: pa.Table, columns: Sequence[Column], used: Collection[int] | None = None
    ) -> None:
        """Only the values of the `used` rows are brought into Python."""
        self._rows = rows
        self._columns = {column.name: column for column in columns}
        self._pieced: list[dict[str, int]] = []
        numbers = range(len(rows)) if used is None else sorted(used)

        def values(
            name: str, convert: Callable[[pa.ChunkedArray, Column], list[Any]]
        ) -> dict[int, Any]:
            chosen = rows[name] if used is None else rows[name].take(pa.array(numbers, pa.int64()))
            return dict(zip(numbers, convert(chosen, self._columns[name]), strict=True))

        self._comparable = cache(partial(values, convert=comparable))
        self._plain = cache(partial(values, convert=lambda array, c: plain_values(array, c.type)))

    def value(self, row: int, name: str) -> Hashable:
        return cast(Hashable, self._comparable(name)[self._origin(row, name)])

    def texts(self, row: int) -> partial[str | None]:
        return partial(self._text, row)

    def differing(self, row: int, other: int, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.value(row, name) != self.value(other, name)]

    def overlaid(self, row: int, other: int, names: Iterable[str]) -> int:
        """`row`, with these columns of `other`."""
        origins = {name: self._origin(row, name) for name in self._columns}
        self._pieced.append(origins | {name: self._origin(other, name) for name in names})
        return len(self._rows) + len(self._pieced) - 1

    def table(self) -> pa.Table:
        """For rows that were given with their columns in order, and no others."""
        numbers = (
            pa.array([row[name] for row in self._pieced], pa.int64()) for name in self._columns
        )
        arrays = [self._rows[name].take(n) for name, n in zip(self._columns, numbers, strict=True)]
        return pa.concat_tables(
            [self._rows, pa.Table.from_arrays(arrays, schema=self._rows.schema)]
        )

    def _origin(self, row: int, name: str) -> int:
        return row if row < len(self._rows) else self._pieced[row - len(self._rows)][name]

    def _text(self, row: int, name: str) -> str | None:
        value = self._plain(name)[self._origin(row, name)] if name in self._columns else None
        return None if value is None else to_text(value, self._columns[name].type).rstrip(" ")
