"""Tells the fields that Debezium's flattening adds to a row from the row's own columns."""

from collections.abc import Container, Mapping
from typing import Any

from coexist_platform.sources.debezium.origin import INFO_FIELDS, ORIGIN_FIELDS

# A bare `__version` is more often a table's own column.
_OF_SOURCE = {*ORIGIN_FIELDS, *INFO_FIELDS, "lsn", "xmin", "server_id", "thread", "query"}
_OF_SOURCE = (_OF_SOURCE | {"redo_thread", "user_name", "row_id", "commit_ts_ms"}) - {"version"}
_OF_ENVELOPE = {"op", "deleted", "ts_ms", "ts_us", "ts_ns", "id", "total_order"}
_ADDED = {f"__{name}" for name in (*_OF_SOURCE, *_OF_ENVELOPE, "data_collection_order")}

ADDED_INFO = [f"__{prefix}{name}" for name in INFO_FIELDS for prefix in ("", "source_")]
ADDED_INFO.remove("__version")


def added_fields(row: Mapping[str, Any], declared: Container[str]) -> list[str]:
    marked = [name for name in row if name.startswith("__")]
    added = [
        name
        for name in marked
        if name in _ADDED or name.startswith(("__source_", "__transaction_"))
        if name not in declared
    ]
    # Debezium's flag is text. A boolean beside other such columns of the table's is one of them.
    if isinstance(row.get("__deleted"), bool) and len(added) < len(marked) and "__op" not in row:
        return [name for name in added if name != "__deleted"]
    return added


def source_fields(added: list[str]) -> dict[str, str]:
    """For each field of `source`, its name here. A bare `__ts_ms` is the connector's clock."""
    names = (name for name in added if name != "__ts_ms")
    return {name.removeprefix("__").removeprefix("source_"): name for name in names}
