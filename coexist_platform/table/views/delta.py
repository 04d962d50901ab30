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

from coexist_platform.io.locations import Location, for_rust, open_parquet
from coexist_platform.table.views.listing import COMMIT_PROPERTY, Listing

_PROPERTIES = {"delta.checkpointInterval": "10", "delta.logRetentionDuration": "interval 1 days"}


def read(table: Location) -> Listing | None:
    if not any((table / "_delta_log").glob("*.json")):
        return None
    view = _open(table)
    paths = pa.table(view.get_add_actions())["path"].to_pylist()
    columns = tuple(field.name for field in view.schema().fields)
    return Listing(frozenset(map(unquote, paths)), columns, _shown_commit(table, view.version()))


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
        as_before = CommitProperties({COMMIT_PROPERTY: old.commit})
        _open(table).alter.add_columns(columns, commit_properties=as_before)
    actions: list[AddAction | RemoveAction] = [
        *(RemoveAction(name, True, now_ms) for name in sorted(old.files - files)),
        *(_addition(table, name, now_ms) for name in sorted(files - old.files)),
    ]
    _open(table).create_write_transaction(actions, "append", wanted, commit_properties=about)


def _shown_commit(table: Location, version: int) -> str:
    """deltalake's own history is empty where the path has a character that URLs escape."""
    actions = (table / "_delta_log" / f"{version:020d}.json").read_text().splitlines()
    about = (json.loads(action).get("commitInfo", {}) for action in actions)
    return "".join(facts.get(COMMIT_PROPERTY, "") for facts in about)


def _open(table: Location) -> DeltaTable:
    return DeltaTable(table.as_uri(), storage_options=for_rust(table))


def _addition(table: Location, name: str, now_ms: int) -> AddAction:
    counted = json.dumps({"numRecords": open_parquet(table / name).metadata.num_rows})
    return AddAction(name, (table / name).stat().st_size, {}, now_ms, True, counted)
