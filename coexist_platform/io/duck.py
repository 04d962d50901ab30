"""A DuckDB connection that can reach nothing but what it is given."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from coexist_platform.core.errors import UsageError

Connection = duckdb.DuckDBPyConnection

_SETTINGS: dict[str, Any] = dict.fromkeys(
    ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"),
    False,
)


def connect(
    memory: int | None = None, spill: Path | None = None, files: Sequence[Path] = ()
) -> Connection:
    limit = {"memory_limit": f"{memory}B"} if memory else {}
    connection = duckdb.connect(config=_SETTINGS | limit | {"temp_directory": str(spill or "")})
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    connection.execute("SET allowed_paths = $1::VARCHAR[]", [list(map(str, files))])
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection


def parsed(query: str, place: str) -> dict[str, Any]:
    """The syntax tree of one SELECT. Anything else is refused."""
    with duckdb.connect(config=_SETTINGS) as parser:
        [(text,)] = parser.execute("SELECT json_serialize_sql($1::VARCHAR)", [query]).fetchall()
    tree = json.loads(text)
    if tree["error"] and tree["error_type"] == "parser":
        raise UsageError(place, f"{tree['error_message'].rstrip('.')}.", "Correct it.")
    if tree["error"] or len(tree["statements"]) != 1:
        raise UsageError(place, "It is not one query that only reads.", "Give one SELECT.")
    statement: dict[str, Any] = tree["statements"][0]
    return statement


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for branch in (
        tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    ):
        yield from nodes(branch)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
