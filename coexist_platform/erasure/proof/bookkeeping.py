"""Decodes metadata files, to confirm that they contain no row values."""

import json
import re
from collections.abc import Iterator
from typing import Any

import fastavro

from coexist_platform.io.locations import Location, open_parquet

_ARCHIVE_COLUMNS = {"instantTime", "completionTime", "action", "metadata", "plan", "version"}
_JSON = re.compile(
    r"(horizon|extent|writing|servicing|index|inventory|erased)\.(json|tmp|draft)|\.horizon\.draft|manifest_\d+|_version_"
)
_PROPERTIES = re.compile(r"hoodie\.properties(\.backup)?|\.hoodie_partition_metadata")
_PROPERTY = re.compile(r"#.*|(hoodie\.[\w.]+|commitTime|partitionDepth)=.*")
_INSTANT = re.compile(r"\d{17}(_\d{17})?(\.[a-z]+){1,2}|\.plan\.draft")
_ROW_VALUES = {"lower_bounds", "upper_bounds", "partition", "partitions"}
_ROW_VALUES |= {"minValues", "maxValues", "partitionValues", "userMetadata"}


def is_bookkeeping(path: Location) -> bool:
    """Whether this is a known metadata file. Raises if it is named like one but undecodable."""
    name = path.name
    if _JSON.fullmatch(name):
        json.loads(path.read_bytes())
    elif _PROPERTIES.fullmatch(name):
        return all(map(_PROPERTY.fullmatch, path.read_text("latin-1").splitlines()))
    elif _INSTANT.fullmatch(name):
        with path.open("rb") as file:
            reader: Any = fastavro.reader(file)
            list(reader)
            return bool(reader.writer_schema["name"].startswith("org.apache.hudi.avro.model."))
    elif path.parent.parent.name == "timeline" and path.suffix == ".parquet":
        archive = open_parquet(path)
        archive.scan_contents()
        return set(archive.schema_arrow.names) <= _ARCHIVE_COLUMNS
    elif name == "MARKERS.type":
        return path.read_text().replace("_", "").strip().isupper()
    else:
        return path.suffix == ".crc" and path.read_bytes().startswith(b"crc\0")
    return True


def view_holds_values(path: Location) -> bool:
    """Whether a view's file has statistics, which ours never do. Raises for an unknown file."""
    return any(map(_has_values, _view_documents(path)))


def _view_documents(path: Location) -> Iterator[Any]:
    if path.suffix == ".avro" and path.parent.name == "metadata":
        with path.open("rb") as file:
            for record in fastavro.reader(file):
                if not (isinstance(record, dict) and {"data_file", "manifest_path"} & set(record)):
                    raise ValueError("Not a manifest")
                yield record
    elif re.fullmatch(r"v\d+\.metadata\.json|version-hint\.text|_last_checkpoint", path.name):
        yield json.loads(path.read_bytes())
    elif re.fullmatch(r"\d{20}\.(json|crc)", path.name):
        yield from map(json.loads, path.read_bytes().splitlines())
    elif re.fullmatch(r"\d{20}\.checkpoint\.parquet", path.name):
        yield from open_parquet(path).read().to_pylist()
    else:
        raise ValueError("No view has such a file")


def _has_values(node: Any) -> bool:
    if isinstance(node, list | tuple):
        return any(map(_has_values, node))
    if not isinstance(node, dict):
        return False
    stats = json.loads(node["stats"]) if isinstance(node.get("stats"), str) else None
    return any(_is_filled(node[name]) for name in _ROW_VALUES & set(node)) or _has_values(
        [stats, *node.values()]
    )


def _is_filled(node: Any) -> bool:
    if isinstance(node, dict):
        return any(map(_is_filled, node.values()))
    return any(map(_is_filled, node)) if isinstance(node, list | tuple) else node is not None
