"""Row filters for reads."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import BadRecord, UsageError
from coexist_platform.read.literals import literal

Filter = tuple[str, str, Any]

_COMPARISONS: dict[str, tuple[Callable[..., Any], Callable[[Any, Any], bool]]] = {
    "=": (pc.equal, operator.eq),
    "==": (pc.equal, operator.eq),
    "!=": (pc.not_equal, operator.ne),
    "<": (pc.less, operator.lt),
    "<=": (pc.less_equal, operator.le),
    ">": (pc.greater, operator.gt),
    ">=": (pc.greater_equal, operator.ge),
}
_EQUALITIES = ("=", "==", "!=")
_MEMBERSHIPS = ("in", "not in")


@dataclass(frozen=True)
class Predicate:
    """One filter. As in SQL, a null matches only an explicit test for null."""

    column: Column
    comparison: str
    values: Sequence[Any]

    def is_met(self, rows: pa.Table) -> pa.ChunkedArray:
        cells = rows[self.column.name]
        if self.comparison in _COMPARISONS and self.values[0] is None:
            return cells.is_valid() if self.comparison == "!=" else cells.is_null()
        if self.column.type.kind == "decimal_text":
            met = [cell is not None and self._fits(Decimal(cell)) for cell in cells.to_pylist()]
            return pa.chunked_array([met], pa.bool_())
        if self.comparison in _EQUALITIES and _is_nan(self.values[0]):
            return pc.equal(pc.is_nan(cells), self.comparison != "!=")
        if self.comparison in _COMPARISONS:
            return _COMPARISONS[self.comparison][0](cells, self.values[0])
        is_among = pc.is_in(cells, pa.array(self.values, cells.type))
        return is_among if self.comparison == "in" else pc.and_not(cells.is_valid(), is_among)

    def _fits(self, number: Decimal) -> bool:
        if self.comparison in _COMPARISONS:
            return not number.is_nan() and _COMPARISONS[self.comparison][1](number, self.values[0])
        return (number in self.values) == (self.comparison == "in")


def condition(place: str, column: Column, comparison: str, value: Any) -> Predicate:
    place = f"{place}, column `{column.name}`"
    if comparison not in (*_COMPARISONS, *_MEMBERSHIPS):
        remedy = f"Choose from: {', '.join((*_COMPARISONS, *_MEMBERSHIPS))}."
        raise UsageError(place, f"There is no comparison `{comparison}`.", remedy)
    if value is None and comparison in _EQUALITIES:
        return Predicate(column, comparison, [None])
    is_many = isinstance(value, Collection) and not isinstance(value, str | bytes)
    if is_many != (comparison in _MEMBERSHIPS):
        raise UsageError(
            place, "`in` takes a list, and the others one value.", "Change one of them."
        )
    try:
        values = [literal(one, column.type) for one in (value if is_many else [value])]
    except (ArithmeticError, BadRecord, IndexError, TypeError, ValueError, pa.ArrowException):
        cause = f"It is {column.type}, and cannot be compared with the value given."
        raise UsageError(place, cause, "Write the value as `coexist show` prints it.") from None
    return Predicate(column, comparison, values)


def key_filters(place: str, key: Sequence[Column], given: Any) -> list[Filter]:
    """Filters for a key given as one value, a sequence in key order, or a mapping by column."""
    names = [column.name for column in key]
    if not names:
        raise UsageError(place, "It has no key.", "Filter by its columns instead.")
    if isinstance(given, Mapping):
        given = [given[name] for name in names] if set(given) == set(names) else []
    values = given if isinstance(given, tuple | list) else [given]
    if len(values) != len(names) or any(value is None for value in values):
        raise UsageError(place, f"Its key is ({', '.join(names)}).", "Give one value for each.")
    return [(name, "=", value) for name, value in zip(names, values, strict=True)]


def _is_nan(value: pa.Scalar) -> bool:
    return bool(pa.types.is_floating(value.type) and pc.is_nan(value).as_py())
