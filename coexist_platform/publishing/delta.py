"""A Delta log in the table's folder. It holds no statistics, and so no row values."""

import json
import time
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from coexist_platform.publishing.listing import Listing

_PROPERTIES = {"delta.checkpointInterval": "10", "delta.logRetentionDuration": "interval 1 days"}


def read(table: Path) -> Listing | None:
    if not any((table / "_delta_log").glob("*.json")):
        return None
    view = DeltaTable(table.as_uri())
    paths = pa.table(view.get_add_actions())["path"].to_pylist()
    return Listing(frozenset(map(unquote, paths)), tuple(f.name for f in view.schema().fields))


def write(table: Path, files: frozenset[str], schema: pa.Schema) -> None:
    wanted, now_ms = Schema.from_arrow(schema), int(time.time() * 1000)
    if (old := read(table)) is None:
        additions = [_addition(table, name, now_ms) for name in sorted(files)]
        create_table_with_add_actions(table.as_uri(), wanted, additions, configuration=_PROPERTIES)
        return
    if columns := [field for field in wanted.fields if field.name not in old.columns]:
        DeltaTable(table.as_uri()).alter.add_columns(columns)
    actions: list[AddAction | RemoveAction] = [
        *(RemoveAction(name, True, now_ms) for name in sorted(old.files - files)),
        *(_addition(table, name, now_ms) for name in sorted(files - old.files)),
    ]
    if actions:
        DeltaTable(table.as_uri()).create_write_transaction(actions, "append", wanted)


def _addition(table: Path, name: str, now_ms: int) -> AddAction:
    counted = json.dumps({"numRecords": pq.read_metadata(table / name).num_rows})
    return AddAction(name, (table / name).stat().st_size, {}, now_ms, True, counted)
