"""Computed columns: SQL expressions that can reach nothing but their row."""

from collections.abc import Collection
from contextlib import closing
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from coexist_platform.core.arrow import SQL_KINDS, stored_type
from coexist_platform.core.column_types import ColumnType, decimal_type
from coexist_platform.core.errors import StopReason, TableStopped, UsageError, suggest
from coexist_platform.io.duck import Connection, connect, nodes, parsed

_PLAIN = {"COLUMN_REF", "CONSTANT", "FUNCTION", "CAST", "TYPE", "CASE", "COLLATE"}
_PLAIN |= {"OPERATOR", "COMPARISON", "CONJUNCTION", "BETWEEN"}
# DuckDB calls these consistent, though they can read the clock, the machine or its catalogue.
_IMPURE = ("age", "getenv", "json_serialize", "version")


class Expression:
    def __init__(self, file: str, name: str, sql: str) -> None:
        """Raises UsageError unless the same row always gives the same value."""
        self._place, self._query = f"{file}, computed column `{name}`", f"SELECT {sql}\nFROM joined"
        select, bare = (parsed(q, self._place)["node"] for q in (self._query, "FROM joined"))
        clauses = bare.keys() - {"select_list", "from_table"}
        is_one = len(select.get("select_list", ())) == 1 and not select["select_list"][0]["alias"]
        is_one = is_one and select["from_table"].get("table_name") == "joined"
        if not is_one or any(select[clause] != bare[clause] for clause in clauses):
            raise UsageError(self._place, "It is not one expression.", "Write one, without `AS`.")
        if part := _impure_part(select["select_list"]):
            cause = f"It uses {part}, and so may depend on more than its row."
            raise UsageError(self._place, cause, "Use the row's columns and scalar functions.")
        references = (n for n in nodes(select["select_list"]) if n.get("class") == "COLUMN_REF")
        self._reads = {node["column_names"][0].lower() for node in references}

    def columns_among(self, names: Collection[str], words: Collection[str]) -> list[str]:
        """Those that it reads. A name such as `current_date` parses as a column, and is none."""
        for name in sorted(self._reads - {name.lower() for name in names}):
            raise UsageError(self._place, f"The row has no column `{name}`.", suggest(name, names))
        if not self._reads <= set(words):  # Erasure goes by those words.
            cause = "It is not clear which columns it reads."
            raise UsageError(self._place, cause, "Write its texts in plain single quotes.")
        return [name for name in names if name.lower() in self._reads]

    def type_over(self, schema: pa.Schema) -> ColumnType | None:
        """None if it is always null."""
        try:
            type_ = self._run(schema.empty_table()).type
        except duckdb.Error as error:  # No row has been read, so it can quote none.
            cause = str(error).splitlines()[0].partition("Error: ")[2].partition(" You might")[0]
            raise UsageError(self._place, cause, "Correct it, or cast its columns.") from None
        if pa.types.is_null(type_):
            return None
        if pa.types.is_decimal(type_):
            return decimal_type(type_.precision, type_.scale)
        if type_ not in SQL_KINDS:
            raise UsageError(self._place, f"No column can hold its type, {type_}.", "Cast it.")
        return ColumnType(SQL_KINDS[type_])

    def values(self, rows: pa.Table, type_: ColumnType) -> pa.ChunkedArray:
        try:
            return self._run(rows).cast(stored_type(type_))
        except duckdb.Error as error:
            cause = f"It fails for a row ({type(error).__name__.removesuffix('Exception')})."
            remedy = "Use `try_cast` or `try(...)` to get null there, or cast to a wider type."
            raise TableStopped(StopReason.SCHEMA, self._place, cause, remedy) from None

    def _run(self, rows: pa.Table) -> pa.ChunkedArray:
        with closing(_database().cursor()) as cursor:
            cursor.register("joined", rows)
            return cursor.sql(self._query).to_arrow_table().column(0)


@cache
def _database() -> Connection:
    return connect()


def _impure_part(tree: Any) -> str | None:
    for node in (node for node in nodes(tree) if "class" in node):
        if node["class"] not in _PLAIN:
            return f"a {node['class'].lower()}"
        if node["class"] == "FUNCTION" and not _is_pure(node["function_name"].lower()):
            return f"`{node['function_name']}`"
    return None


@cache
def _is_pure(function: str) -> bool:
    """One form is enough: the others depend only on the time zone, which is fixed."""
    is_consistent, macros = _functions().get(function, (False, None))
    if is_consistent is not None:
        return is_consistent and not function.startswith(_IMPURE)
    # In a macro's text, `current_timestamp` and its like look like columns.
    return not any(
        "current_" in body.lower() or _impure_part(parsed(f"SELECT {body}", function))
        for body in macros or ()
    )


@cache
def _functions() -> dict[str, tuple[bool | None, list[str] | None]]:
    query = """
        SELECT function_name, (
            bool_or(stability = 'CONSISTENT'),
            list(macro_definition) FILTER (function_type = 'macro')
        )
        FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro') GROUP BY ALL
    """
    with closing(_database().cursor()) as cursor:
        return dict(cursor.sql(query).fetchall())
