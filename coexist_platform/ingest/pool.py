"""Every version of a row that a batch touches, in the table's types, as one Arrow table.

Later steps pass row numbers around, so no value is copied until the write is assembled.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.arrow import stored_schema, stored_type, values_differ
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.keys import record_keys, whole_keys
from coexist_platform.core.masks import NO_ROW, Mask, Numbers, among, nullable, to_mask
from coexist_platform.core.values import Convert, converter
from coexist_platform.ingest.schema.columns import ColumnPlan
from coexist_platform.sources.debezium.changes import ChangeBatch, RowName, SentRows
from coexist_platform.sources.debezium.documents import Values, field_of
from coexist_platform.sources.debezium.fields import Field
from coexist_platform.sources.debezium.reader import chain

_UNFIT = (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, UnicodeError)
_FEWEST = 256
"""A column with an unusual value is halved down to this, and then read value by value."""


class RowPool:
    def __init__(self, plan: ColumnPlan) -> None:
        self.plan = plan
        self.faults: dict[int, str] = {}
        self.unavailable: dict[int, list[str]] = defaultdict(list)
        """For a row, the columns that the source left out as unchanged."""
        self.nulled: dict[int, set[str]] = defaultdict(set)
        """For a row, the columns that are null although the source sent something."""
        self.keys = self.identities = pa.array([], pa.string())
        self._schema = stored_schema(plan.columns)
        self._pieces = [self._schema.empty_table()]

    def __len__(self) -> int:
        return len(self.keys)

    def add_images(
        self, changes: ChangeBatch, name: RowName, chosen: Mask, only: Collection[str] | None = None
    ) -> Numbers:
        """Adds that row of each chosen change. Returns each change's row number."""
        numbers = np.full(len(changes), NO_ROW)
        for its, _, rows in changes.sent(name, chosen):
            numbers[its] = self.add_sent(rows, only)
        return numbers

    def add_sent(self, rows: SentRows, only: Collection[str] | None = None) -> Numbers:
        """Converts rows as the source sent them; with `only`, just those columns."""
        fields, count = self.plan.bindings[rows.schema], len(rows.documents)
        arrays = [
            self._column(field_of(rows.documents, field.wire_name), field, column)
            if (field := fields.get(column.name)) and (not only or column.name in only)
            else pa.nulls(count, stored_type(column.type))
            for column in self.plan.columns
        ]
        converted = pa.Table.from_arrays(arrays, schema=self._schema)
        if not only or all(column.name in only for column in self.plan.key):
            converted = self.plan.with_new_keys(converted)
        # A null counts as a part of a key only if the source has sent it as one.
        unread = {c.name for c in self.plan.columns if c.name not in fields} | {
            name for name in fields if only and name not in only
        }
        unread.update(*(names for row, names in self.nulled.items() if row >= len(self)))
        return self._add(converted, count, unread)

    def add_stored(self, rows: pa.Table) -> Numbers:
        return self._add(rows.select(self._schema.names), len(rows))

    def identify(self, numbers: Numbers, identities: pa.Array) -> None:
        """For rows that were stored without a part of their key in the source."""
        chosen = pa.array(among(len(self), numbers))
        self.identities = pc.replace_with_mask(self.identities, chosen, identities)

    def differ(self, first: int, second: int, names: Collection[str]) -> bool:
        """In any of these columns that both rows have a value for, or a null."""
        if len(self._pieces) > 1:
            self.table()
        unknown = {*self.unavailable.get(first, ()), *self.unavailable.get(second, ())}
        pair = [self._pieces[0].slice(number, 1) for number in (first, second)]
        return any(
            values_differ(pair[0][column.name], pair[1][column.name], column.type)[0]
            for column in self.plan.columns
            if column.name in names and column.name not in unknown
        )

    def keys_of(self, numbers: Numbers) -> pa.Array:
        return self.keys.take(nullable(numbers))

    def identities_of(self, numbers: Numbers) -> pa.Array:
        return self.identities.take(nullable(numbers))

    def identity(self, number: int) -> str | None:
        return cast(str | None, self.identities[number].as_py())

    def faults_of(self, numbers: Numbers) -> pa.Array:
        places = pc.index_in(numbers, pa.array(list(self.faults), pa.int64()))
        return pa.array(list(self.faults.values()), pa.string()).take(places)

    def are_partial(self, numbers: Numbers) -> Mask:
        return np.isin(numbers, list(self.unavailable))

    def table(self, fills: Mapping[str, Mapping[int, int]] | None = None) -> pa.Table:
        """All rows, with each unavailable value taken from the row that `fills` names."""
        self._pieces = [rows := pa.concat_tables(self._pieces).combine_chunks()]
        for name, sources in (fills or {}).items():
            numbers = np.arange(len(rows))
            numbers[list(sources)] = list(sources.values())
            rows = rows.set_column(rows.column_names.index(name), name, rows[name].take(numbers))
        return rows

    def _add(self, rows: pa.Table, count: int, unread: Collection[str] = ()) -> Numbers:
        def extended(known: pa.Array, columns: list[Column]) -> pa.Array:
            is_read = not self.plan.has_own_key and all(c.name not in unread for c in columns)
            keys = record_keys if is_read else whole_keys
            more = keys(rows, columns).chunks if columns else [pa.nulls(count, pa.string())]
            return pa.concat_arrays([known, *more])

        key, identity = self.plan.key, self.plan.identity
        self._pieces.append(rows)
        self.keys = extended(self.keys, key if self.plan.has_whole_key else [])
        self.identities = self.keys if identity == key else extended(self.identities, identity)
        return np.arange(len(self) - count, len(self))

    def _column(self, values: Values, field: Field, column: Column) -> pa.ChunkedArray:
        return pa.chunked_array(
            self._read(values, field, column, len(self)), stored_type(column.type)
        )

    def _read(self, values: Values, field: Field, column: Column, first: int) -> list[pa.Array]:
        read_all = field.reader.read_all if field.reader.type == column.type else None
        if read_all and (whole := read_all(values)) is not None and not _has_marker(whole, field):
            return [whole]
        if read_all and (half := len(values) // 2) >= _FEWEST:
            earlier = self._read(values[:half], field, column, first)
            return earlier + self._read(values[half:], field, column, first + half)
        return [self._read_each(values.tolist(), field, column, first)]

    def _read_each(self, sent: list[Any], field: Field, column: Column, first: int) -> pa.Array:
        read, type_, values = _reader(field, column), stored_type(column.type), list(sent)
        for n in (n for n, value in enumerate(sent) if value in field.placeholders):
            values[n] = None
            self.unavailable[first + n].append(column.name)
        for n, value in enumerate(values) if read else ():
            try:
                values[n] = None if value is None or read is None else read(value)
            except (BadRecord, *_UNFIT) as error:
                values[n] = self._refuse(first + n, column, error)
        try:
            array = pa.array(values, type_)
        except _UNFIT:
            array = pa.array(
                [self._fitted(v, first + n, column) for n, v in enumerate(values)], type_
            )
        for n in np.flatnonzero(to_mask(array.is_null())).tolist():
            if sent[n] is not None:
                self.nulled[first + n].add(column.name)
        return array

    def _fitted(self, value: Any, number: int, column: Column) -> Any:
        try:
            pa.array([value], stored_type(column.type))
        except _UNFIT as error:
            return self._refuse(number, column, error)
        return value

    def _refuse(self, number: int, column: Column, error: Exception) -> Any:
        cause = error if isinstance(error, BadRecord) else f"is not a valid {column.type}"
        self.faults.setdefault(number, f"The value of `{column.name}` {cause}.")


def _has_marker(values: pa.Array, field: Field) -> bool:
    kind = {pa.string(): str, pa.binary(): bytes}.get(values.type)
    markers = [marker for marker in field.placeholders if type(marker) is kind]
    return bool(markers and pc.is_in(values, pa.array(markers, values.type)).true_count)


def _reader(field: Field, column: Column) -> Convert | None:
    reader = field.reader
    if reader.type == column.type:
        return reader.read
    if reader.text and column.type.kind in ("string", "decimal_text"):
        return reader.text
    return chain(reader.read, converter(reader.type, column.type))
