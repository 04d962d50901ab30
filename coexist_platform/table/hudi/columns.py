"""The columns that Hudi's files have besides the table's own."""

import pyarrow as pa

from coexist_platform.core.arrow import stored_schema
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE

DELETED = "_hoodie_is_deleted"
RECORD_KEY = "_hoodie_record_key"
FILE_NAME = "_hoodie_file_name"
FOOTER_KEYS = (b"hoodie_min_record_key", b"hoodie_max_record_key")
META_FIELDS = pa.schema(
    (f"_hoodie_{name}", pa.string())
    for name in ("commit_time", "commit_seqno", "record_key", "partition_path", "file_name")
)
BOOKKEEPING = pa.schema(
    [
        *META_FIELDS,
        (KEY, pa.string()),
        (SEQUENCE, pa.int64()),
        (DELETED, pa.bool_()),
        (PARTITION, pa.string()),
    ]
)


def written_schema(checkpoint: Checkpoint) -> pa.Schema:
    """What a writer supplies. Hudi's meta fields come before these in a file."""
    names = [KEY, SEQUENCE, DELETED, *([PARTITION] if checkpoint.layout.partition_by else [])]
    return pa.schema([*map(BOOKKEEPING.field, names), *stored_schema(checkpoint.columns)])


def in_schema(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """With nulls for the columns that the rows lack."""
    present = set(rows.column_names)
    arrays = [rows[f.name] if f.name in present else pa.nulls(len(rows), f.type) for f in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def as_written(rows: pa.Table, schema: pa.Schema, *, deleted: bool = False) -> pa.Table:
    flags = pa.repeat(deleted, len(rows))
    return in_schema(rows, schema).set_column(schema.get_field_index(DELETED), DELETED, flags)
