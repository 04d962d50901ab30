"""Every version of a row that a batch touches, as one Arrow table.

Later steps pass row numbers around, so no value goes through Python twice.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from coexist_platform.core.arrow import stored_schema, stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.keys import record_keys
from coexist_platform.core.values import Convert, converter
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.sources.debezium.events import Row
from coexist_platform.sources.debezium.fields import Field, RowSchema
from coexist_platform.sources.debezium.readers import chain

_UNFIT = (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeError)


@dataclass(slots=True)
class PooledRow:
    number: int
    fault: str | None = None
    unavailable: tuple[str, ...] = ()


class RowPool:
    def __init__(self, plan: ColumnPlan) -> None:
        self.plan = plan
        self.keys: list[str | None] = []
        self.identities: list[str | None] = []
        self._schema = stored_schema(plan.columns)
        self._pieces = [self._schema.empty_table()]

    def add_sent(self, rows: Sequence[Row], only: Collection[str] | None = None) -> list[PooledRow]:
        """Convert rows as the source sent them; with `only`, just those columns."""
        groups: dict[RowSchema, list[int]] = {}
        for position, row in enumerate(rows):
            groups.setdefault(row.schema, []).append(position)
        placed: dict[int, PooledRow] = {}
        for schema, positions in groups.items():
            slots = [PooledRow(len(self.keys) + n) for n in range(len(positions))]
            fields = {n: f for n, f in self.plan.bindings[schema].items() if not only or n in only}
            converted = self._convert([rows[p].values for p in positions], fields, slots)
            if not only or all(column.name in only for column in self.plan.key):
                converted = self.plan.with_new_keys(converted)
            self._add(converted, len(slots))
            placed.update(zip(positions, slots, strict=True))
        return [placed[position] for position in range(len(rows))]

    def add_stored(self, rows: pa.Table) -> range:
        start = len(self.keys)
        self._add(rows.select(self._schema.names), len(rows))
        return range(start, len(self.keys))

    def table(self, fills: Mapping[str, Mapping[int, int]]) -> pa.Table:
        """All rows, with each unavailable value taken from the row that `fills` names."""
        rows = pa.concat_tables(self._pieces)
        for name, sources in fills.items():
            filled = rows[name].take([sources.get(number, number) for number in range(len(rows))])
            rows = rows.set_column(rows.schema.get_field_index(name), name, filled)
        return rows

    def _add(self, rows: pa.Table, length: int) -> None:
        self._pieces.append(rows)
        key, identity = self.plan.key, self.plan.identity
        is_keyed = key and self.plan.has_whole_key
        keys = record_keys(rows, key).to_pylist() if is_keyed else [None] * length
        self.keys += keys
        self.identities += keys if identity == key else record_keys(rows, identity).to_pylist()

    def _convert(
        self, rows: list[Mapping[str, Any]], fields: Mapping[str, Field], slots: list[PooledRow]
    ) -> pa.Table:
        arrays = [
            read_column(
                [row[fields[column.name].wire_name] for row in rows],
                fields[column.name],
                column,
                slots,
            )
            if column.name in fields
            else pa.nulls(len(rows), stored_type(column.type))
            for column in self.plan.columns
        ]
        return pa.Table.from_arrays(arrays, schema=self._schema)


def read_column(
    values: list[Any], field: Field, column: Column, slots: list[PooledRow]
) -> pa.Array:
    """Each value's slot is told if it is unavailable, or does not fit."""
    if any(placeholder in values for placeholder in field.placeholders):
        for position, value in enumerate(values):
            if value in field.placeholders:
                values[position] = None
                slots[position].unavailable += (column.name,)
    read, type_ = _reader(field, column), stored_type(column.type)
    try:
        converted = [None if v is None else read(v) for v in values] if read else values
        return pa.array(converted, type_)
    except (BadRecord, *_UNFIT):
        checked = [_checked(v, read, column, slot) for v, slot in zip(values, slots, strict=True)]
        return pa.array(checked, type_)


def _reader(field: Field, column: Column) -> Convert | None:
    reader = field.reader
    if reader.type == column.type:
        return reader.read
    if reader.text and column.type.kind in ("string", "decimal_text"):
        return reader.text
    return chain(reader.read, converter(reader.type, column.type))


def _checked(value: Any, read: Convert | None, column: Column, slot: PooledRow) -> Any:
    try:
        converted = read(value) if read and value is not None else value
        pa.array([converted], stored_type(column.type))
    except (BadRecord, *_UNFIT) as error:
        cause = error if isinstance(error, BadRecord) else f"is not a valid {column.type}"
        slot.fault = slot.fault or f"The value of `{column.name}` {cause}."
        return None
    return converted
