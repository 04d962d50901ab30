"""Hudi's write options, for a layout."""

from typing import Literal

from coexist_platform.model.checkpoint import Checkpoint
from coexist_platform.model.names import KEY, PARTITION, SEQUENCE
from coexist_platform.model.table_spec import Layout

Operation = Literal["upsert", "bulk_insert", "insert_overwrite_table"]

DELETED = "_hoodie_is_deleted"
CHECKPOINT_KEY = "_coexist.checkpoint"

# A small commit takes a tenth of the time it does with Hudi's defaults. Table services are left
# to upkeep, and batches are already one row for each key.
_TUNED = {
    "hoodie.metadata.enable": "false",
    "hoodie.embed.timeline.server": "false",
    "hoodie.write.markers.type": "DIRECT",
    "hoodie.combine.before.upsert": "false",
    "hoodie.clean.automatic": "false",
    "hoodie.archive.automatic": "false",
    "hoodie.compact.inline": "false",
    "hoodie.parquet.compression.codec": "zstd",
}


def write_options(name: str, operation: Operation, checkpoint: Checkpoint) -> dict[str, str]:
    return table_options(name, checkpoint.layout) | {
        "hoodie.datasource.write.operation": operation,
        # Options that start with an underscore are stored in the commit.
        CHECKPOINT_KEY: checkpoint.model_dump_json(),
    }


def table_options(name: str, layout: Layout) -> dict[str, str]:
    options = _TUNED | {
        "hoodie.table.name": name,
        "hoodie.datasource.write.table.type": layout.type.upper(),
        "hoodie.datasource.write.recordkey.field": KEY,
        "hoodie.table.ordering.fields": SEQUENCE,
        "hoodie.write.record.merge.mode": "EVENT_TIME_ORDERING",
        "hoodie.write.rolling.metadata.keys": CHECKPOINT_KEY,
        "hoodie.index.type": layout.index.type.upper(),
        "hoodie.upsert.shuffle.parallelism": str(layout.index.buckets),
    }
    if layout.index.type == "bucket":
        options["hoodie.bucket.index.num.buckets"] = str(layout.index.buckets)
    if layout.partition_by:
        options["hoodie.datasource.write.partitionpath.field"] = PARTITION
    return options
