"""Hudi's compactor and archiver, called as Spark procedures."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from coexist_platform.core.errors import UsageError
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.locations import (
    for_spark,
)
from coexist_platform.table.hudi.archive import trim_archive
from coexist_platform.table.hudi.file_groups import GroupId
from coexist_platform.table.hudi.inventory import save_summary
from coexist_platform.table.hudi.locks import TableLocks
from coexist_platform.table.hudi.options import Tuning, service_options
from coexist_platform.table.hudi.plans import narrow_compaction
from coexist_platform.table.hudi.query_indexes import expression_index_options
from coexist_platform.table.hudi.recovery import restore_timeline, timeline_backup
from coexist_platform.table.hudi.spark_calls import FencedSpark, GetSpark
from coexist_platform.table.hudi.table import HudiTable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_BACKUP = "timeline"
# Disables Hudi's own thresholds, so that it offers every file group with logs for compaction.
_NO_TRIGGERS = {
    "hoodie.compact.inline.trigger.strategy": "TIME_ELAPSED",
    "hoodie.compact.inline.max.delta.seconds": "0",
    "hoodie.compaction.strategy": (
        "org.apache.hudi.table.action.compact.strategy.UnBoundedCompactionStrategy"
    ),
    "hoodie.table.services.incremental.enabled": "false",
    "hoodie.archive.delete.parallelism": "1",
    "hoodie.metadata.auto.delete.partitions": "false",
}


@contextmanager
def servicing(
    table: HudiTable, locks: TableLocks, spark: GetSpark, tuning: Tuning
) -> Iterator[TableServices]:
    """Takes the servicing lock, for maintenance that runs concurrently with ingest."""
    with locks.leasing("servicing") as lease:
        fenced = FencedSpark(table, "servicing", lease, spark)
        fenced.end_abandoned_call()
        restore_timeline(table.path, table.work_folder / _BACKUP, lease)
        yield TableServices(fenced, tuning)


class TableServices:
    def __init__(self, fenced: FencedSpark, tuning: Tuning) -> None:
        self._fenced = fenced
        self._table = fenced.table
        self._tuning = tuning

    def schedule_compaction(self, groups: Collection[GroupId]) -> str | None:
        """Call under the writing lock. Returns the plan's instant, or None if it is empty."""
        planned = self._call("compact", "run_compaction", op="schedule")
        failpoint("compaction.scheduled")
        instant: str | None = planned[0]["timestamp"] if planned else None
        path, lease = self._table.path, self._fenced.lease
        return instant if instant and narrow_compaction(path, instant, groups, lease) else None

    def finish_compactions(self, instants: Collection[str]) -> None:
        """Runs these plans, skipping any that are finished or were lost in a rebuild."""
        if pending := [i.time for i in self._table.pending("compaction") if i.time in instants]:
            self._call("compact", "run_compaction", op="execute", instants=",".join(pending))

    def archive(self, keep: int) -> None:
        with timeline_backup(self._table.path, self._table.work_folder / _BACKUP):
            self._call("archive", "archive_commits", min_commits=keep, max_commits=keep + 1)
        save_summary(self._table.path, self._fenced.lease)

    def trim_archive(self, before: str, size: int) -> None:
        trim_archive(self._table.path, before, size, self._fenced.lease)

    def _call(self, verb: str, procedure: str, **arguments: str | int) -> list[Any]:
        # By path, since Hudi cannot open a catalogue's table whose path has a space in it.
        arguments |= {"path": for_spark(self._table.path), "options": self._options()}
        listed = ", ".join(f"{name} => {_literal(value)}" for name, value in arguments.items())
        with self._fenced.call(verb) as spark:
            if is_in_utc(spark):
                return spark.sql(f"CALL {procedure}({listed})").collect()
        cause = "Its driver is not in UTC, so maintenance would put instants out of order."
        raise UsageError("Spark", cause, "Start it with -Duser.timezone=UTC.")

    def _options(self) -> str:
        """The procedure splits its options at commas, so options with a comma are left out."""
        commit = self._table.last_commit()
        assert commit is not None
        options = service_options(self._table.name, commit.checkpoint.layout, self._tuning)
        options |= expression_index_options(self._table.path)
        pairs = (f"{name}={value}" for name, value in (options | _NO_TRIGGERS).items())
        return ",".join(pair for pair in pairs if "," not in pair)


def is_in_utc(spark: SparkSession) -> bool:
    """Hudi's procedures name instants by the JVM's clock, whatever the table's time zone."""
    query = "SELECT java_method('java.time.OffsetDateTime', 'now') FROM VALUES (1)"
    return bool(spark.sql(query).collect()[0][0].endswith("Z"))


def _literal(value: str | int) -> str:
    """`$` is escaped too, since Spark would expand `${...}` even inside quotes."""
    if isinstance(value, int):
        return str(value)
    escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024")
    return f"'{escaped}'"
