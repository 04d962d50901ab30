"""How to read one column's values."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.values import Convert
from coexist_platform.sources.debezium.documents import Values

ReadAll = Callable[[Values], pa.Array | None]


@dataclass(frozen=True)
class Reader:
    type: ColumnType
    read: Convert | None = None
    """Takes a value that is not null. None where the value is right as it comes."""
    text: Convert | None = None
    """Reads it as text where `read` might refuse it."""
    read_all: ReadAll | None = None
    """Does what `read` does to a whole column. Gives None if a value is unusual."""
    untyped: "Reader | None" = None
    """For a column that holds the text which these numbers are sent as."""
    as_decimal: "Callable[[ColumnType], Reader] | None" = None
    """For a column that gives these numbers the scale that they lack."""


def chain(first: Convert | None, second: Convert | None) -> Convert | None:
    if first is None or second is None:
        return first or second
    return lambda value: None if (middle := first(value)) is None else second(middle)
