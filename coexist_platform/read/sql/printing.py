"""Gives a query's results the types of a table's columns, so that they print as rows do."""

import pyarrow as pa

from coexist_platform.core.arrow import SQL_KINDS
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.column_types import ColumnType, container_type, decimal_type
from coexist_platform.io.duck import Connection, quoted
from coexist_platform.read.rows import Rows


def column_type(type_: pa.DataType) -> ColumnType | None:
    """None for a type that no table can have."""
    if pa.types.is_decimal128(type_):
        return decimal_type(type_.precision, type_.scale)
    if pa.types.is_map(type_):
        element = column_type(type_.item_type) if type_.key_type == pa.string() else None
        return element and container_type("map", element)
    if pa.types.is_list(type_):
        element = column_type(type_.value_type)
        return element and container_type("array", element)
    if pa.types.is_struct(type_):
        known = [(field.name, its) for field in type_ if (its := column_type(field.type))]
        return ColumnType("struct", children=tuple(known)) if len(known) == len(type_) else None
    return ColumnType(SQL_KINDS[type_]) if type_ in SQL_KINDS else None


def as_printable(connection: Connection, query: str) -> str:
    relation = connection.sql(query)
    schema = relation.limit(0).to_arrow_table().schema
    if all(column_type(field.type) for field in schema):
        return query
    shown = (
        f"#{n}{'' if column_type(field.type) else '::VARCHAR'} AS {quoted(field.name)}"
        for n, field in enumerate(schema, 1)
    )
    return relation.project(", ".join(shown)).sql_query()


def as_rows(batches: pa.RecordBatchReader) -> Rows:
    """A name that the result has twice gets a number, or JSON would lose a column."""
    columns: dict[str, Column] = {}
    for n, field in enumerate(batches.schema, 1):
        name, type_ = (
            f"{field.name}_{n}" if field.name in columns else field.name,
            column_type(field.type),
        )
        assert type_
        columns[name] = Column(name=name, type=type_, source_name=name)
    return Rows(list(columns.values()), (pa.table(b.columns, list(columns)) for b in batches))
