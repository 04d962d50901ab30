"""Secondary and expression indexes, which let Spark's queries skip files."""

import json
from collections.abc import Mapping

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.io.atomic import replacing
from coexist_platform.io.locations import Location
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.hudi.timeline import properties_path

WITHOUT_METADATA_TABLE = {
    "hoodie.metadata.enable": "false",
    "hoodie.metadata.auto.delete.partitions": "true",
    "hoodie.index.type": "SIMPLE",
}

# Hudi 1.2.1 fails a commit to a table with an expression index if the same write has looked for
# indexes to build. So a write either builds one and does not commit, or commits and builds none.
BUILD_ONLY = {"hoodie.metadata.index.async": "false", "hoodie.allow.empty.commit": "false"}
_BUILD_NONE = {"hoodie.metadata.index.async": "true"}

RECORD_INDEX = "record_index"
_SECONDARY, _EXPRESSION = "secondary_index_", "expr_index_"


def wanted_indexes(spec: TableSpec, checkpoint: Checkpoint) -> dict[str, Mapping[str, str]]:
    """Maps each declared index to the options that build it. Each takes its own write."""
    wanted: dict[str, Mapping[str, str]] = {}
    for name in spec.secondary_indexes:
        if column := checkpoint.column(name):
            wanted[_SECONDARY + column.name] = {
                "hoodie.metadata.index.secondary.column": column.name
            }
    for index in spec.expression_indexes:
        if column := checkpoint.column(index.column):
            name = f"{_EXPRESSION}{index.function}_{column.name}"
            wanted[name] = {
                "hoodie.index.name": name,
                # Hudi's other kind, Bloom filters, fails on log files.
                "hoodie.expression.index.type": "column_stats",
                "hoodie.metadata.index.expression.enable": "true",
                "hoodie.metadata.index.expression.column": column.name,
                "hoodie.metadata.index.expression.options": f"expr={index.function}",
            }
    return wanted


def expression_index_options(table: Location) -> Mapping[str, str]:
    """Extra write options for a table with an expression index; otherwise empty."""
    return _BUILD_NONE if any(name.startswith(_EXPRESSION) for name in built_indexes(table)) else {}


def has_metadata_table(table: Location) -> bool:
    return (table / ".hoodie" / "metadata").is_dir()


def indexed_column(index: str, checkpoint: Checkpoint) -> Column | None:
    """The column that a secondary index covers, or None for any other index."""
    named = (c for c in checkpoint.columns if index.lower() == f"{_SECONDARY}{c.name}".lower())
    return next(named, None)


def defined_indexes(table: Location) -> set[str]:
    return {name for name in _definitions(table) if name.startswith((_SECONDARY, _EXPRESSION))}


def built_indexes(table: Location) -> set[str]:
    if not defined_indexes(table):
        return set()
    prefix = "hoodie.table.metadata.partitions="
    lines = properties_path(table).read_text().splitlines()
    listed = "".join(line.removeprefix(prefix) for line in lines if line.startswith(prefix))
    return defined_indexes(table).intersection(listed.split(","))


def forget_indexes(table: Location) -> None:
    """Clears the index definitions, which Hudi keeps after removing the metadata table."""
    if not (path := _definitions_file(table)).exists():
        return
    with replacing(path, path.with_suffix(".draft")) as out:
        out.write(json.dumps({"indexDefinitions": {}}).encode())


def _definitions_file(table: Location) -> Location:
    return table / ".hoodie" / ".index_defs" / "index.json"


def _definitions(table: Location) -> list[str]:
    path = _definitions_file(table)
    return list(json.loads(path.read_text())["indexDefinitions"]) if path.exists() else []
