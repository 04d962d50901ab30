"""Searches the files that hold rows: Parquet with its footer, and each kind of log block."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.masks import chosen_rows
from coexist_platform.core.names import KEY
from coexist_platform.core.receipt import PlaceKind
from coexist_platform.erasure.proof.collector import Collector
from coexist_platform.erasure.proof.findings import Place
from coexist_platform.io.parquet_rows import read_rows
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.table.hudi.columns import FOOTER_KEYS, RECORD_KEY
from coexist_platform.table.hudi.log_blocks import Block, BlockType, blocks


def search_parquet(collector: Collector, place: Place, parquet: pq.ParquetFile) -> None:
    matcher, present = collector.matcher, set(parquet.schema_arrow.names)
    if not (KEY in present or {column.name for column in matcher.telling_columns} <= present):
        raise ValueError("These are not the table's rows")
    telling = [column.name for column in matcher.telling_columns if column.name in present]
    first_look = (_typed(matcher, rows) for rows in read_rows(parquet, telling))
    is_whole = collector.is_thorough or not telling
    numbers = None if is_whole else chosen_rows(first_look, matcher.suspects)
    names = [name for name in (KEY, *(c.name for c in matcher.needed_columns)) if name in present]
    in_rows = set()
    for rows in read_rows(parquet, names, numbers):
        in_rows |= {match.erasure for match in collector.rows(place, _typed(matcher, rows))}
    collector.findings.searched.add(place)
    _search_footer(collector, _as(place, "footers"), parquet.metadata, in_rows)


def search_log(collector: Collector, place: Place) -> None:
    for block in blocks(place.path):
        match block.type:
            case BlockType.AVRO:
                _search_records(collector, place, block.records())
            case BlockType.PARQUET:
                search_parquet(collector, place, pq.ParquetFile(pa.BufferReader(block.content)))
            case BlockType.DELETE:
                collector.findings.searched.add(deletes := _as(place, "delete_blocks"))
                collector.lone_keys(deletes, collector.matcher.on_keys(block.deleted_keys()))
            case BlockType.CHANGES:
                _search_changes(collector, place, block)
            case _ if block.content:
                raise ValueError("A table's log has no such block")
    collector.findings.searched.add(place)


def _search_changes(collector: Collector, place: Place, block: Block) -> None:
    changes = list(block.records())
    collector.lone_keys(
        place, collector.matcher.on_keys([change.get("record_key") for change in changes])
    )
    images = (change.get(name) for change in changes for name in ("before", "after"))
    _search_records(
        collector, place, (json.loads(i) if isinstance(i, str) else i for i in images if i)
    )


def _search_records(collector: Collector, place: Place, records: Iterator[dict[str, Any]]) -> None:
    matcher = collector.matcher
    while chunk := list(islice(records, 10_000)):
        # Of a column that is to be blanked, all that matters is whether it is null.
        arrays = {
            column.name: pa.array([row.get(column.name) is not None or None for row in chunk])
            for column in matcher.needed_columns
        }
        arrays[KEY] = pa.array([row.get(KEY) for row in chunk])
        for column in matcher.telling_columns:
            type_ = stored_type(column.type) if column.type.children else None
            arrays[column.name] = pa.array([row.get(column.name) for row in chunk], type_)
        collector.rows(place, _typed(matcher, pa.table(arrays)))


def _search_footer(
    collector: Collector, place: Place, footer: pq.FileMetaData, in_rows: set[int]
) -> None:
    matcher, noted = collector.matcher, footer.metadata or {}
    keys = [noted[name].decode() for name in FOOTER_KEYS if name in noted]
    collector.lone_keys(place, matcher.on_keys([*keys, *_extremes(footer, [KEY, RECORD_KEY])]))
    for column in matcher.telling_columns:
        if column.type.kind in ("int", "long", "string", "decimal"):
            extremes = pa.table({column.name: pa.array(_extremes(footer, [column.name]))})
            # If rows match too, they decide whether the value may stay, as under a legal hold.
            found = matcher.on(_typed(matcher, extremes))
            for erasure in {c.erasure for c in found if c.is_exposed or not c.is_mention} - in_rows:
                collector.findings.traces[erasure].add(place)
    collector.findings.searched.add(place)


def _extremes(footer: pq.FileMetaData, names: Sequence[str]) -> list[Any]:
    numbers = [n for n in range(footer.num_columns) if footer.schema.column(n).path in names]
    groups = (footer.row_group(n) for n in range(footer.num_row_groups))
    known = (group.column(n).statistics for group in groups for n in numbers)
    return [end for s in known if s is not None and s.has_min_max for end in (s.min, s.max)]


def _typed(matcher: SubjectMatcher, rows: pa.Table) -> pa.Table:
    """Casts to the table's current types, which Avro and pre-rebuild files may lack."""
    types = {KEY: pa.string(), **{c.name: stored_type(c.type) for c in matcher.telling_columns}}
    arrays = {name: rows[name] for name in rows.column_names}
    for name in types.keys() & arrays.keys():
        if types[name] == pa.date32() and arrays[name].type == pa.int64():
            arrays[name] = arrays[name].cast(pa.int32())
        arrays[name] = arrays[name].cast(types[name])
    return pa.table(arrays)


def _as(place: Place, kind: PlaceKind) -> Place:
    return place if place.kind == "leftovers" else place._replace(kind=kind)
