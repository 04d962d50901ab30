"""A table's open conflicts, as one Parquet file beside its journal.

Each commit that changes them writes a new file and names it in its checkpoint, so they cannot
disagree with the rows. A conflict is two rows: the source's version, then the register's.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.core.arrow import conform, stored_schema
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import later_release
from coexist_platform.core.names import KEY
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, matching, open_parquet

EXISTENCE = ""
"""A pseudo-column in `Conflict.columns`: the conflict is about whether the row exists."""
FOUND_BY_WRITE_BACK = "write-back"
"""The `address` of a conflict that was read from a target, and not from a record."""
NUMBER = "_coexist_number"
_METADATA_KEY = b"coexist.conflicts"
_FACTS = pa.schema(
    [
        ("number", pa.int64()),
        ("source", pa.string()),
        ("op", pa.string()),
        ("columns", pa.list_(pa.string())),
        ("trailing", pa.list_(pa.string())),
        ("address", pa.string()),
        ("at_ms", pa.int64()),
        ("lacks_row", pa.bool_()),
    ]
)


@dataclass
class Conflict:
    number: int
    key: str
    source: str
    op: Literal["insert", "update", "delete"]
    columns: list[str]
    """The columns that still differ."""
    trailing: list[str]
    """The differing columns whose value the register had recently, which suggests a late echo."""
    address: str
    at_ms: int
    lacks_row: bool
    theirs: int = 0
    ours: int = 0
    """`theirs` (the source's row) and `ours` (the register's) index the accompanying rows."""


class ConflictFile:
    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def read(self, checkpoint: Checkpoint, columns: Sequence[Column] | None = None) -> pa.Table:
        """Reads open conflicts. Raises FileNotFoundError if the checkpoint is out of date."""
        wanted = checkpoint.columns if columns is None else columns
        if not checkpoint.conflicts.open:
            return conflict_rows([], stored_schema(wanted).empty_table())
        parquet = open_parquet(path := self._path(checkpoint))
        about = json.loads(parquet.schema_arrow.metadata[_METADATA_KEY])
        if about["format"] != 1:
            raise later_release(path, "this file", about["format"])
        return conform(parquet.read(), list(map(Column.model_validate, about["columns"])), wanted)

    def write(self, rows: pa.Table, checkpoint: Checkpoint, lease: Lease) -> None:
        """Call before the commit. The previous file stays until `drop_others`."""
        if len(rows):
            about = {"format": 1, "columns": [column.model_dump() for column in checkpoint.columns]}
            rows = rows.replace_schema_metadata({_METADATA_KEY: json.dumps(about)})
            encoding = {"write_statistics": False, "write_page_checksum": True}
            pq.write_table(rows, encoded := pa.BufferOutputStream(), compression="zstd", **encoding)
            lease.write(self._path(checkpoint), encoded.getvalue().to_pybytes())

    def drop_others(self, checkpoint: Checkpoint, lease: Lease) -> None:
        kept = self._path(checkpoint) if checkpoint.conflicts.open else None
        lease.remove(p for p in matching(self._folder, "conflicts-*.parquet") if p != kept)

    def _path(self, checkpoint: Checkpoint) -> Location:
        return self._folder / f"conflicts-{checkpoint.conflicts.version}.parquet"


def conflict_rows(conflicts: Sequence[Conflict], rows: pa.Table) -> pa.Table:
    """Converts conflicts to their stored form. `theirs` and `ours` index into `rows`."""
    twice = [conflict for conflict in conflicts for _ in range(2)]
    facts = {
        f"_coexist_{field.name}": pa.array([getattr(c, field.name) for c in twice], field.type)
        for field in _FACTS
    }
    taken = rows.take(pa.array([n for c in conflicts for n in (c.theirs, c.ours)], pa.int64()))
    keys = pa.array([conflict.key for conflict in twice], pa.string())
    return pa.table({KEY: keys, **facts, **{name: taken[name] for name in taken.column_names}})


def conflicts_in(stored: pa.Table, first_row: int = 0) -> Iterator[Conflict]:
    names = [KEY, *(f"_coexist_{name}" for name in _FACTS.names)]
    for n, facts in enumerate(stored.select(names).to_pylist()[::2]):
        fields = {name.removeprefix("_coexist_"): value for name, value in facts.items()}
        yield Conflict(**fields, theirs=first_row + 2 * n, ours=first_row + 2 * n + 1)


def having(stored: pa.Table, name: str, values: Sequence[object]) -> pa.ChunkedArray:
    """A mask of both rows of each conflict in which column `name` has one of these values."""
    chosen = stored[NUMBER].filter(pc.is_in(stored[name], pa.array(values, stored[name].type)))
    return pc.is_in(stored[NUMBER], chosen.combine_chunks())
