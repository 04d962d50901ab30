"""A Delta log in the table's folder. It holds no statistics, and so no row values."""

import json
import time
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema
from deltalake.transaction import (
    AddAction,
    CommitProperties,
    RemoveAction,
    create_table_with_add_actions,
)

from coexist_platform.publishing.listing import COMMIT_PROPERTY, Listing
from coexist_platform.storage.locations import Location, for_rust, open_parquet

_PROPERTIES = {"delta.checkpointInterval": "10", "delta.logRetentionDuration": "interval 1 days"}


def read(table: Location) -> Listing | None:
    if not any((table / "_delta_log").glob("*.json")):
        return None
    view = _open(table)
    paths = pa.table(view.get_add_actions())["path"].to_pylist()
    columns = tuple(field.name for field in view.schema().fields)
    commit = next((c[COMMIT_PROPERTY] for c in view.history(2) if COMMIT_PROPERTY in c), "")
    return Listing(frozenset(map(unquote, paths)), columns, commit)


def write(table: Location, listing: Listing, schema: pa.Schema) -> None:
    files, about = listing.files, CommitProperties({COMMIT_PROPERTY: listing.commit})
    wanted, now_ms = Schema.from_arrow(schema), int(time.time() * 1000)
    if (old := read(table)) is None:
        additions = [_addition(table, name, now_ms) for name in sorted(files)]
        create_table_with_add_actions(
            table.as_uri(),
            wanted,
            additions,
            configuration=_PROPERTIES,
            commit_properties=about,
            storage_options=for_rust(table),
        )
        return
    if columns := [field for field in wanted.fields if field.name not in old.columns]:
        _open(table).alter.add_columns(columns)
    actions: list[AddAction | RemoveAction] = [
        *(RemoveAction(name, True, now_ms) for name in sorted(old.files - files)),
        *(_addition(table, name, now_ms) for name in sorted(files - old.files)),
    ]
    _open(table).create_write_transaction(actions, "append", wanted, commit_properties=about)


def _open(table: Location) -> DeltaTable:
    return DeltaTable(table.as_uri(), storage_options=for_rust(table))


def _addition(table: Location, name: str, now_ms: int) -> AddAction:
    counted = json.dumps({"numRecords": open_parquet(table / name).metadata.num_rows})
    return AddAction(name, (table / name).stat().st_size, {}, now_ms, True, counted)
