"""Carries out a clean plan as Hudi's cleaner does. After a crash, that cleaner finishes it."""

from collections.abc import Sequence

from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location
from coexist_platform.table.hudi.file_groups import DataFile
from coexist_platform.table.hudi.plans import hudi_record, request_clean, write_avro
from coexist_platform.table.hudi.timeline import active_instants, next_time, timeline_folder

_NAMES = {"type": "array", "items": "string"}
_PARTITION = hudi_record(
    "HoodieCleanPartitionMetadata",
    partitionPath="string",
    policy="string",
    deletePathPatterns=_NAMES,
    successDeleteFiles=_NAMES,
    failedDeleteFiles=_NAMES,
)
_CLEAN = hudi_record(
    "HoodieCleanMetadata",
    startCleanTime="string",
    timeTakenInMillis="long",
    totalFilesDeleted="int",
    earliestCommitToRetain="string",
    lastCompletedCommitTimestamp="string",
    partitionMetadata={"type": "map", "values": _PARTITION},
    version="int",
)


def clean_directly(
    table: Location, files: Sequence[DataFile], readable_from: str, lease: Lease
) -> None:
    time, plan = request_clean(table, files, readable_from, lease)
    failpoint("cleaning.requested")
    timeline = timeline_folder(table)
    lease.write(
        timeline / f"{time}.clean.inflight", (timeline / f"{time}.clean.requested").read_bytes()
    )
    lease.remove(file.path for file in files)
    failpoint("cleaning.deleted")
    partitions = {}
    for partition in plan["filePathsToBeDeletedPerPartition"]:
        names = [file.path.name for file in files if file.group.partition == partition]
        partitions[partition] = {
            "partitionPath": partition,
            "policy": plan["policy"],
            "deletePathPatterns": names,
            "successDeleteFiles": names,
            "failedDeleteFiles": [],
        }
    done = {
        "startCleanTime": time,
        "timeTakenInMillis": 0,
        "totalFilesDeleted": len(files),
        "earliestCommitToRetain": readable_from,
        "lastCompletedCommitTimestamp": plan["lastCompletedCommitTimestamp"],
        "partitionMetadata": partitions,
        "version": plan["version"],
    }
    write_avro(timeline / f"{time}_{next_time(active_instants(table))}.clean", _CLEAN, done, lease)
