"""What a database says of its own tables: columns, keys and foreign keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import DOMAIN

from coexist_platform.sources.databases.connection import SourceDatabase

Kind = Literal["whole", "number", "text", "time", "other"]
"""Enough of a column's type to tell whether it could be a key, or say something of a person."""


class TableName(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: TableName
    referred: tuple[str, ...]
    follows_updates: bool = False


@dataclass(frozen=True)
class Relation:
    table: TableName
    columns: Mapping[str, Kind]
    required: frozenset[str]
    primary_key: tuple[str, ...]
    unique: Sequence[tuple[str, ...]]
    foreign_keys: Sequence[ForeignKey]
    generated: Sequence[str]
    floats: Sequence[str]
    """The columns of single precision."""
    has_nullable_default: bool
    flags: frozenset[str] = frozenset()
    unscaled: Sequence[str] = ()
    """The decimal columns that have no fixed scale."""


def read_catalogue(database: SourceDatabase) -> tuple[list[Relation], list[TableName]]:
    """The tables, and the names of the views."""
    relations, views = list[Relation](), list[TableName]()
    with database.reflecting() as connection:
        inspector = sa.inspect(connection)
        for schema in _schemas(database, inspector):
            relations += _relations(inspector, schema)
            names = inspector.get_view_names(schema)
            if database.kind == "postgresql":
                names += inspector.get_materialized_view_names(schema)
            views += [TableName(schema, name) for name in names]
    return sorted(relations, key=lambda relation: relation.table), sorted(views)


def table_names(database: SourceDatabase) -> set[TableName]:
    """Those of `read_catalogue`, for far less work."""
    with database.reflecting() as connection:
        inspector = sa.inspect(connection)
        schemas = _schemas(database, inspector)
        return {TableName(s, name) for s in schemas for name in inspector.get_table_names(s)}


def _schemas(database: SourceDatabase, inspector: sa.Inspector) -> list[str]:
    if database.kind == "mysql" and database.url.database:
        return [database.url.database]
    system = ("information_schema", "performance_schema", "mysql", "sys")
    return [name for name in inspector.get_schema_names() if name.lower() not in system]


def _relations(inspector: sa.Inspector, schema: str) -> Iterator[Relation]:
    primary, indexes = (
        inspector.get_multi_pk_constraint(schema),
        inspector.get_multi_indexes(schema),
    )
    constraints = inspector.get_multi_unique_constraints(schema)
    # Otherwise a table on the search path is named without its schema.
    foreign = inspector.get_multi_foreign_keys(schema, postgresql_ignore_search_path=True)
    for place, columns in inspector.get_multi_columns(schema).items():
        plain = (i for i in indexes.get(place, ()) if i["unique"] and _covers_every_row(i))
        unique = [tuple(map(str, u["column_names"])) for u in (*constraints.get(place, ()), *plain)]
        yield Relation(
            TableName(schema, place[1]),
            {column["name"]: _kind(column["type"]) for column in columns},
            frozenset(column["name"] for column in columns if not column["nullable"]),
            tuple(primary[place]["constrained_columns"]) if place in primary else (),
            list(dict.fromkeys(unique)),
            [
                ForeignKey(
                    tuple(key["constrained_columns"]),
                    TableName(key["referred_schema"] or schema, key["referred_table"]),
                    tuple(key["referred_columns"]),
                    str(key.get("options", {}).get("onupdate")).upper() == "CASCADE",
                )
                for key in foreign.get(place, ())
            ],
            [column["name"] for column in columns if column.get("computed")],
            [column["name"] for column in columns if isinstance(column["type"], sa.FLOAT)],
            any(c["nullable"] and c["default"] not in (None, "NULL") for c in columns),
            frozenset(c["name"] for c in columns if isinstance(c["type"], sa.Boolean)),
            [column["name"] for column in columns if _is_unscaled(column["type"])],
        )


def _covers_every_row(index: Mapping[str, Any]) -> bool:
    is_partial = any(name.endswith("_where") for name in index.get("dialect_options", ()))
    return all(index["column_names"]) and not is_partial


def _is_unscaled(type_: sa.types.TypeEngine[Any]) -> bool:
    is_exact = isinstance(type_, sa.Numeric) and not isinstance(type_, sa.Float)
    return is_exact and getattr(type_, "precision", None) is None


def _kind(type_: sa.types.TypeEngine[Any]) -> Kind:
    if isinstance(type_, DOMAIN):
        return _kind(type_.data_type)
    if isinstance(type_, sa.Integer):
        return "whole"
    if isinstance(type_, sa.Numeric) and not isinstance(type_, sa.Float):
        return "whole" if type_.precision and not type_.scale else "number"
    if isinstance(type_, sa.String | sa.Uuid):
        return "text"
    return "time" if isinstance(type_, sa.Date | sa.DateTime) else "other"
