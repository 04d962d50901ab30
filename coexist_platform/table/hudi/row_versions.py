"""Reads every version of a row that a data file has, and finds those that win Hudi's merge."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coexist_platform.core.masks import Numbers, between, is_last
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.io.locations import Location, open_parquet
from coexist_platform.io.parquet_rows import read_rows
from coexist_platform.table.hudi.columns import DELETED, in_schema
from coexist_platform.table.hudi.log_blocks import Block, BlockType, blocks


def winners(rows: pa.Table, key_codes: Numbers) -> Numbers:
    """As in Hudi, the version with the highest sequence wins, or the later of two that tie."""
    order = np.argsort(rows[SEQUENCE].to_numpy(), kind="stable")
    return order[is_last(key_codes[order])]


def versions(
    path: Location, schema: pa.Schema, numbers: Numbers | None = None
) -> Iterator[pa.Table]:
    """A file's rows and deletes in order: all, or those with these ascending numbers."""
    is_log, first = path.name.startswith("."), 0
    parts = (_opened(block, schema) for block in blocks(path)) if is_log else [open_parquet(path)]
    for part in parts:
        count = len(part) if isinstance(part, pa.Table) else part.metadata.num_rows
        its = None if numbers is None else between(numbers, first, count)
        first += count
        if isinstance(part, pa.Table):
            yield in_schema(part if its is None else part.take(its), schema)
        else:
            names = [name for name in part.schema_arrow.names if name in schema.names]
            yield from (in_schema(rows, schema) for rows in read_rows(part, names, its))


def _opened(block: Block, schema: pa.Schema) -> pa.Table | pq.ParquetFile:
    match block.type:
        case BlockType.PARQUET:
            return pq.ParquetFile(pa.BufferReader(block.content), page_checksum_verification=True)
        case BlockType.AVRO:
            return pa.Table.from_pylist(list(block.records()), schema)
        case BlockType.DELETE:
            keys, sequences = zip(*block.deletes(), strict=True)
            return pa.table({KEY: keys, SEQUENCE: sequences, DELETED: [True] * len(keys)})
    raise ValueError("Not a block that ingest wrote")
