"""Writes the plans that Hudi's compactor and cleaner execute.

Hudi's own strategies cannot pick single file groups, and its cleaner cannot count time beyond
the active timeline or on a quiet table. So the choice is made here, in Hudi's own plan files.
"""

import io
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import fastavro

from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, for_spark
from coexist_platform.table.hudi.file_groups import DataFile, GroupId
from coexist_platform.table.hudi.timeline import active_instants, next_time, timeline_folder


def hudi_record(name: str, **fields: Any) -> dict[str, Any]:
    return {
        "type": "record",
        "name": f"org.apache.hudi.avro.model.{name}",
        "fields": [{"name": field, "type": type_} for field, type_ in fields.items()],
    }


_FILE = hudi_record("HoodieCleanFileInfo", filePath="string", isBootstrapBaseFile="boolean")
_CLEANER_PLAN = hudi_record(
    "HoodieCleanerPlan",
    earliestInstantToRetain=hudi_record(
        "HoodieActionInstant", timestamp="string", action="string", state="string"
    ),
    lastCompletedCommitTimestamp="string",
    policy="string",
    version="int",
    filePathsToBeDeletedPerPartition={"type": "map", "values": {"type": "array", "items": _FILE}},
)


def narrow_compaction(
    table: Location, instant: str, groups: Collection[GroupId], lease: Lease
) -> bool:
    """Leave only these groups in a plan that has not begun. False if that leaves no plan."""
    path = timeline_folder(table) / f"{instant}.compaction.requested"
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        plan: Any = next(reader)
    kept = [op for op in plan["operations"] if (op["partitionPath"], op["fileId"]) in groups]
    if kept:
        write_avro(path, reader.writer_schema, plan | {"operations": kept}, lease)
    else:
        lease.remove([path])
    return bool(kept)


def request_clean(
    table: Location, files: Iterable[DataFile], readable_from: str, lease: Lease
) -> tuple[str, dict[str, Any]]:
    """Returns the instant and its plan. Hudi then refuses time travel to before `readable_from`."""
    by_partition = defaultdict(list)
    scheme = "file:" if isinstance(table, Path) else ""
    for file in files:
        entry = {"filePath": scheme + for_spark(file.path), "isBootstrapBaseFile": False}
        by_partition[file.group.partition].append(entry)
    instants = active_instants(table)
    time = next_time(instants)
    earliest = {"timestamp": readable_from, "action": "commit", "state": "COMPLETED"}
    plan = {
        "earliestInstantToRetain": earliest,
        "lastCompletedCommitTimestamp": max(i.time for i in instants if i.completed and i.is_write),
        "policy": "KEEP_LATEST_BY_HOURS",
        "version": 2,
        "filePathsToBeDeletedPerPartition": by_partition,
    }
    write_avro(timeline_folder(table) / f"{time}.clean.requested", _CLEANER_PLAN, plan, lease)
    return time, plan


def write_avro(path: Location, schema: Any, plan: dict[str, Any], lease: Lease) -> None:
    fastavro.writer(content := io.BytesIO(), schema, [plan])
    lease.write(path, content.getvalue())
