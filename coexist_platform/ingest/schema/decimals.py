"""Widens a declared decimal for a source column that has no fixed scale."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.column_types import ColumnType
from coexist_platform.core.decimals import holding
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import exact_number
from coexist_platform.sources.debezium.documents import Values
from coexist_platform.sources.debezium.fields import Field


def widened(type_: ColumnType, field: Field, sent: Iterable[Values]) -> ColumnType:
    """A value that no decimal holds is passed over, and will be dead-lettered."""
    for values in (values for values in sent if not _fit(values, type_)):
        for number in _numbers(field, values):
            type_ = holding(type_, [number]) or type_
    return type_


def _fit(values: Values, type_: ColumnType) -> bool:
    """A quick test for numbers that are sent as text."""
    with suppress(pa.ArrowException, TypeError, ValueError):
        texts = values if isinstance(values, pa.Array) else pa.array(values.tolist(), pa.string())
        return texts.cast(stored_type(type_)) is not None
    return False


def _numbers(field: Field, values: Values) -> Iterator[Decimal]:
    for value in values.tolist():
        with suppress(BadRecord):
            if value is not None and value not in field.placeholders and field.reader.read:
                yield exact_number(field.reader.read(value))
