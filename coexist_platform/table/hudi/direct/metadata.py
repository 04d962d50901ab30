"""What Hudi needs to know about a table, a partition and a commit, in its own formats."""

import io
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import fastavro
import pyarrow as pa

from coexist_platform.core.layout import Layout
from coexist_platform.core.names import KEY, PARTITION, SEQUENCE
from coexist_platform.table.hudi.file_groups import parse_name

_PRIMITIVES = {
    pa.bool_(): "boolean",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "bytes",
    pa.date32(): {"type": "int", "logicalType": "date"},
    pa.timestamp("us", "UTC"): {"type": "long", "logicalType": "timestamp-micros"},
}


def _record(name: str, namespace: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    optional = [{"name": n, "type": ["null", t], "default": None} for n, t in fields.items()]
    return {"type": "record", "name": name, "namespace": namespace, "fields": optional}


# Only the fields that are filled in, since each commit carries its schema. Hudi defaults the rest.
_MODEL = "org.apache.hudi.avro.model"
_TEXT = {"type": "string", "avro.java.string": "String"}
_MAP = {"type": "map", "avro.java.string": "String"}
_WRITE_STAT = _record(
    "HoodieWriteStat",
    _MODEL,
    {
        **dict.fromkeys(("fileId", "path", "prevCommit"), _TEXT),
        **dict.fromkeys(("numWrites", "numDeletes", "numUpdateWrites"), "long"),
        **dict.fromkeys(("totalWriteBytes", "totalWriteErrors"), "long"),
        "partitionPath": _TEXT,
        **dict.fromkeys(("numInserts", "fileSizeInBytes"), "long"),
        "logVersion": "int",
        "logOffset": "long",
        "baseFile": _TEXT,
        "logFiles": {"type": "array", "items": _TEXT},
    },
)
_COMMIT = _record(
    "HoodieCommitMetadata",
    _MODEL,
    {
        "partitionToWriteStats": _MAP | {"values": {"type": "array", "items": _WRITE_STAT}},
        "compacted": "boolean",
        "extraMetadata": _MAP | {"values": _TEXT},
        "operationType": _TEXT,
    },
)


class WrittenFile(NamedTuple):
    path: str
    """Within the table's folder."""
    size: int
    rows: int
    deletes: int = 0
    version: int = 1
    """A log's place among those that one commit writes to its file group."""
    link_to: str | None = None
    """If it is another name for a file, the instant of that file."""


def avro_schema(table: str, schema: pa.Schema) -> str:
    """Named as Hudi names a Spark schema, so that either writer can follow the other."""
    described = _avro_type(pa.struct(schema), f"{table}_record", f"hoodie.{table}")
    return json.dumps(described, separators=(",", ":"))


def commit_metadata(
    instant: str, files: Iterable[WrittenFile], operation: str, extra: Mapping[str, str]
) -> bytes:
    stats = defaultdict(list)
    for file in files:
        stat = _write_stat(file, instant)
        stats[stat["partitionPath"]].append(stat)
    commit = {
        "partitionToWriteStats": stats,
        "compacted": False,
        "extraMetadata": extra,
        "operationType": operation.upper(),
    }
    fastavro.writer(content := io.BytesIO(), _COMMIT, [commit])
    return content.getvalue()


def table_properties(table: str, layout: Layout) -> bytes:
    extractor = "SinglePartPartition" if layout.partition_by else "MultiPartKeys"
    return _properties(
        {
            "hoodie.table.name": table,
            "hoodie.table.checksum": zlib.crc32(f".{table}".encode()),
            "hoodie.table.type": "MERGE_ON_READ",
            "hoodie.table.version": 9,
            "hoodie.table.initial.version": 9,
            "hoodie.table.format": "native",
            "hoodie.table.base.file.format": "PARQUET",
            "hoodie.table.cdc.enabled": "false",
            "hoodie.populate.meta.fields": "true",
            "hoodie.table.recordkey.fields": KEY,
            "hoodie.table.ordering.fields": SEQUENCE,
            "hoodie.record.merge.mode": "EVENT_TIME_ORDERING",
            "hoodie.table.keygenerator.type": "SIMPLE" if layout.partition_by else "NON_PARTITION",
            "hoodie.table.partition.fields": PARTITION if layout.partition_by else "",
            "hoodie.table.partition_extractor_class": (
                f"org.apache.hudi.hive.{extractor}ValueExtractor"
            ),
            "hoodie.datasource.write.drop.partition.columns": "false",
            "hoodie.datasource.write.hive_style_partitioning": "false",
            "hoodie.datasource.write.partitionpath.urlencode": "false",
            "hoodie.table.timeline.timezone": "UTC",
            "hoodie.timeline.layout.version": 2,
            "hoodie.timeline.path": "timeline",
            "hoodie.timeline.history.path": "history",
            "hoodie.archivelog.folder": "history",
        }
    )


def partition_properties(partition: str, instant: str) -> bytes:
    return _properties({"commitTime": instant, "partitionDepth": 1 if partition else 0})


def _properties(values: Mapping[str, object]) -> bytes:
    return "".join(f"{name}={value}\n" for name, value in values.items()).encode("ascii")


def _write_stat(file: WrittenFile, instant: str) -> dict[str, Any]:
    group, is_base = parse_name(file.path)
    stat = {
        "fileId": group.file_id,
        "partitionPath": group.partition,
        "path": file.path,
        "prevCommit": (file.link_to or "null") if is_base else instant,
        "numWrites": file.rows,
        "numInserts": file.rows if is_base else 0,
        "numUpdateWrites": 0 if is_base else file.rows,
        "numDeletes": file.deletes,
        "totalWriteBytes": 0 if file.link_to else file.size,
        "fileSizeInBytes": file.size,
        "totalWriteErrors": 0,
    }
    if is_base:
        return stat
    name = file.path.rpartition("/")[2]
    return stat | {"logVersion": file.version, "logOffset": 0, "baseFile": "", "logFiles": [name]}


def _avro_type(type_: pa.DataType, name: str, namespace: str) -> Any:
    inner = f"{namespace}.{name}"
    if pa.types.is_struct(type_):
        return _record(name, namespace, {f.name: _avro_type(f.type, f.name, inner) for f in type_})
    if pa.types.is_map(type_):
        return {"type": "map", "values": ["null", _avro_type(type_.item_type, name, namespace)]}
    if pa.types.is_list(type_):
        return {"type": "array", "items": ["null", _avro_type(type_.value_type, name, namespace)]}
    if pa.types.is_decimal(type_):
        size = math.ceil((10**type_.precision).bit_length() / 8 + 1 / 8)  # With a bit for the sign.
        digits = {"logicalType": "decimal", "precision": type_.precision, "scale": type_.scale}
        return {"type": "fixed", "name": "fixed", "namespace": inner, "size": size, **digits}
    return _PRIMITIVES[type_]
