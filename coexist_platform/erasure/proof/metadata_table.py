"""Searches every version of Hudi's metadata table: its indexes of keys, values and ranges."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.erasure.proof.collector import Collector
from coexist_platform.erasure.proof.findings import Place
from coexist_platform.table.hudi.hfile import hfile_entries, hfile_schema
from coexist_platform.table.hudi.log_blocks import BlockType, avro_record, blocks
from coexist_platform.table.hudi.query_indexes import RECORD_INDEX, indexed_column

_VALUE_AND_KEY = re.compile(r"((?:\\.|[^\\$])*)\$(.*)", re.DOTALL)
_NULL = "\0"


def search_index_file(collector: Collector, place: Place) -> None:
    index, entries = place.path.parent.name, _entries(place)
    if index == RECORD_INDEX:
        collector.lone_keys(place, collector.matcher.on_keys([key for key, _, _ in entries]))
    elif column := indexed_column(index, collector.matcher.checkpoint):
        _search_values(collector, place, column, [_value_and_key(key) for key, _, _ in entries])
    else:
        for _, record, schema in entries:
            if record:
                _search_ranges(collector, place, avro_record(record, schema))
    collector.findings.searched.add(place)


def _entries(place: Place) -> Iterator[tuple[str, bytes, str]]:
    """Each key, with its record and that record's schema. A delete has neither."""
    if place.path.suffix == ".hfile":
        schema = hfile_schema(data := place.path.read_bytes())
        yield from ((key, record, schema) for key, record in hfile_entries(data))
        return
    for block in blocks(place.path):
        if block.type is BlockType.HFILE:
            yield from ((key, record, block.schema) for key, record in hfile_entries(block.content))
        elif block.type is BlockType.DELETE:
            yield from ((key, b"", "") for key in block.deleted_keys())
        elif block.content:
            raise ValueError("The metadata table's log has no such block")


def _value_and_key(text: str) -> tuple[str | None, str]:
    if not (match := _VALUE_AND_KEY.fullmatch(text)):
        raise ValueError("Not a secondary index's key")
    value, key = (re.sub(r"\\(.)", r"\1", part, flags=re.DOTALL) for part in match.groups())
    return None if match[1] == _NULL else value, key


def _search_values(
    collector: Collector, place: Place, column: Column, entries: list[tuple[str | None, str]]
) -> None:
    matcher = collector.matcher
    collector.lone_keys(place, matcher.on_keys([key for _, key in entries]))
    for key in matcher.on_keys([key for value, key in entries if value is not None]):
        if column.name in matcher.blanked_for(key.erasure):
            collector.indexed_value(place, key, may_stay=False)
        if column.name in matcher.blanked_if_held(key.erasure):
            collector.findings.traces[key.erasure].add(place)
    if column in matcher.telling_columns:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # A date is no id.
            values = pa.array([value for value, _ in entries], pa.string())
            for match in matcher.on(pa.table({column.name: values.cast(stored_type(column.type))})):
                key = matcher.own_key(entries[match.row][1], match.erasure)
                if match.is_exposed or not match.is_mention:
                    collector.indexed_value(place, key, may_stay=column.name not in match.blank)


def _search_ranges(collector: Collector, place: Place, record: dict[str, Any]) -> None:
    if record.get("SecondaryIndexMetadata"):
        raise ValueError("An index of a column that is not known")
    ranges = record.get("ColumnStatsMetadata")
    if ranges and (ranges["minValue"], ranges["maxValue"]) != (None, None):
        collector.statistics_of(place, ranges["fileName"] or "")
