"""Hudi's write options, for a layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.layout import Layout
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.project.table_spec import TableFile

Operation = Literal["upsert", "bulk_insert"]

CHECKPOINT_KEY = "_coexist.checkpoint"
PREVIOUS_KEY = "_coexist.previous"

ON_A_CLUSTER_FROM = 100_000
"""Rows in a commit."""

_IN_PROCESS_LOCK = "org.apache.hudi.client.transaction.lock.InProcessLockProvider"

# The cleaner carries out the plans that it finds, and makes none of its own.
PLANNED_CLEANING = {
    "hoodie.clean.automatic": "true",
    "hoodie.clean.trigger.max.commits": str(2**31 - 1),
    "hoodie.cleaner.parallelism": "2",
}


# A small commit takes a tenth of the time it does with Hudi's defaults. Table services are left
# to maintenance, and batches are already one row for each key.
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
# In a log, a row takes a quarter as much in Parquet as in Avro, but each block 10 kB more.
_ROWS_FOR_PARQUET = 64
_METADATA_TABLE = {
    "hoodie.metadata.enable": "true",
    # Written under the lock instead, so that a compaction can run beside ingest.
    "hoodie.metadata.streaming.write.enabled": "false",
    "hoodie.metadata.index.column.stats.enable": "false",
    "hoodie.metadata.global.record.level.index.min.filegroup.count": "1",
    "hoodie.metadata.auto.delete.partitions": "false",
    "hoodie.metadata.index.secondary.parallelism": "2",
    "hoodie.metadata.index.expression.parallelism": "2",
}
_NON_BLOCKING = {
    "hoodie.write.concurrency.mode": "NON_BLOCKING_CONCURRENCY_CONTROL",
    "hoodie.clean.failed.writes.policy": "LAZY",
}


@dataclass(frozen=True)
class Tuning:
    """The choices that can change from one commit to the next."""

    raw: Mapping[str, str] = field(default_factory=dict)
    has_expression_indexes: bool = False
    has_cluster: bool = False

    @classmethod
    def of(cls, spec: TableFile, *, has_cluster: bool = False) -> Self:
        return cls(spec.hudi_options, bool(spec.expression_indexes), has_cluster)

    def needs_spark(self, layout: Layout, rows: int = 0) -> bool:
        """Whether a commit of that many rows is for Hudi's own writer, and not the direct one."""
        is_plain = layout.type == "merge_on_read" and layout.index.type == "bucket"
        has_extras = layout.is_shared or layout.hudi_cdc or self.has_expression_indexes
        is_large = self.has_cluster and rows >= ON_A_CLUSTER_FROM
        return not is_plain or has_extras or bool(self.raw) or is_large


def merges_logs(table: TableFile, *, in_bucket: bool) -> bool:
    """A bucket has no hard links, and a view shows only base files."""
    return not (in_bucket or table.engines or Tuning.of(table).needs_spark(table))


def write_options(
    name: str, operation: Operation, checkpoint: Checkpoint, tuning: Tuning, rows: int
) -> dict[str, str]:
    is_large = rows >= _ROWS_FOR_PARQUET * checkpoint.layout.index.buckets
    blocks = {"hoodie.logfile.data.block.format": "parquet"} if is_large else {}
    return (
        blocks
        | table_options(name, checkpoint.layout, tuning)
        | {
            "hoodie.datasource.write.operation": operation,
            # Options that start with an underscore are stored in the commit.
            CHECKPOINT_KEY: checkpoint.model_dump_json(),
        }
    )


def table_options(name: str, layout: Layout, tuning: Tuning) -> dict[str, str]:
    """The options that every writer of the table must use."""
    return service_options(name, layout, tuning) | (_NON_BLOCKING if layout.is_shared else {})


def service_options(name: str, layout: Layout, tuning: Tuning) -> dict[str, str]:
    """Services take the lock but keep no heartbeat, so a killed one can be resumed at once."""
    options = _TUNED | {
        "hoodie.table.name": name,
        "hoodie.table.timeline.timezone": "UTC",
        "hoodie.datasource.write.table.type": layout.type.upper(),
        "hoodie.datasource.write.recordkey.field": KEY,
        # Every writer shares one Spark server. Hudi's lock on a local file is not atomic, and its
        # ZooKeeper client does not load on Spark 4.0.
        "hoodie.write.lock.provider": _IN_PROCESS_LOCK,
        # A failed write's files are found by name, so that none depends on a marker surviving.
        "hoodie.rollback.using.markers": "false",
        "hoodie.upsert.shuffle.parallelism": str(layout.index.buckets),
    }
    if layout.index.type == "record" or tuning.has_expression_indexes:
        options |= _METADATA_TABLE
    if layout.partition_by:
        options["hoodie.datasource.write.partitionpath.field"] = PARTITION
    if layout.index.type != "bloom":
        # It would add 430 kB to each base file, for no other index to read.
        options["hoodie.parquet.bloom.filter.enabled"] = "false"
    if layout.hudi_cdc:
        options["hoodie.table.cdc.enabled"] = "true"
    return options | _ordering(layout) | _index(layout) | dict(tuning.raw)


def _ordering(layout: Layout) -> dict[str, str]:
    if layout.index.is_global:
        # Hudi deletes a moved row with no ordering value, and hudi-rs cannot read a block that
        # has deletes both with and without one. Commits are in the same order anyway.
        return {"hoodie.write.record.merge.mode": "COMMIT_TIME_ORDERING"}
    return {
        "hoodie.write.record.merge.mode": "EVENT_TIME_ORDERING",
        "hoodie.table.ordering.fields": SEQUENCE,
    }


def _index(layout: Layout) -> dict[str, str]:
    index = layout.index
    if index.type == "bucket":
        return {
            "hoodie.index.type": "BUCKET",
            "hoodie.bucket.index.num.buckets": f"{index.buckets}",
            # Small row groups keep lookups by key quick after a compaction.
            "hoodie.parquet.block.size": str(2**20),
        }
    scope = "global." if index.is_global else ""
    kind = "bloom" if index.type == "bloom" else "record.level.index"
    options = {"hoodie.index.type": f"{scope}{kind}".upper().replace(".", "_")}
    if index.type == "record":
        options[f"hoodie.metadata.{scope}{kind}.enable"] = "true"
    if index.is_global:
        options[f"hoodie.{index.type}.index.update.partition.path"] = "true"
    return options
