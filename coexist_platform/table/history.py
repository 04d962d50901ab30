"""A table's history: every version of every row, in Parquet files that outlast the journal.

A version has only its start, and ends where its key's next one starts, so files are only ever
added. A delete is a version with nothing but the key. Each file is sorted by key.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.core.arrow import conform
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.errors import Outage, TableDamaged, later_release
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.masks import Numbers
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, matching, open_parquet
from coexist_platform.io.parquet_rows import read_rows

FOLDER = "history"
ERA, OP, SOURCE, WIDTH = "_coexist_era", "_coexist_op", "_coexist_source", "_coexist_width"
VALID_FROM, RECORDED_FROM = "_coexist_valid_from", "_coexist_recorded_from"
TIME = pa.timestamp("ms", "UTC")
FACTS = pa.schema(
    [
        (KEY, pa.string()),
        (SEQUENCE, pa.int64()),
        (ERA, pa.int32()),  # How many times the table had been given another key.
        (OP, pa.string()),
        (SOURCE, pa.string()),
        (VALID_FROM, TIME),
        (RECORDED_FROM, TIME),
        (WIDTH, pa.int32()),
    ]
)
INITIAL = "initial"
"""The op of a row as it was when the history, or an era, began."""


_METADATA_KEY = b"coexist.history"
_NAME = re.compile(r"(changes|initial)-(\d{19})-(\d{19})\.parquet")
_ROW_GROUP = 8192
_LISTINGS = 5


class Extent(Frozen):
    """Written after the files. Any beyond it are those of a run that was killed."""

    format: Literal[1] = 1
    origin: int
    """The change after which the files begin. Expiry thins them, and removes none."""
    initial_files: int = 0
    start: int
    """The earliest change as of which the table can be read."""
    start_ms: int
    width: int
    """How many columns the table had then."""
    through: int
    era: int
    """The last whose initial rows are written."""
    is_expiring: bool = False
    erased_through: int
    """The last erasure that has reached the files."""
    approved_ms: int = 0
    """When the term was approved that it was last kept under."""


@dataclass(frozen=True)
class HistoryFile:
    path: Location
    is_initial: bool
    first: int
    """Its first change, or for initial rows their era."""
    last: int

    def open(self) -> tuple[pq.ParquetFile, list[Column]]:
        try:
            parquet = open_parquet(self.path)
        except pa.ArrowInvalid:
            raise damaged(self.path, "This history file is damaged.") from None
        if (version := _about(parquet)["format"]) != 1:
            raise later_release(self.path, "this file", version)
        return parquet, _columns(parquet)

    def read(self, columns: Sequence[Column], keys: pa.Array | None = None) -> Iterator[pa.Table]:
        parquet, stored = self.open()
        present = [column for column in stored if column.name in {c.name for c in columns}]
        names = [*FACTS.names, *(column.name for column in present)]
        groups = range(parquet.num_row_groups) if keys is None else _groups(parquet, keys)
        for batch in parquet.iter_batches(2**16, list(groups), names) if groups else ():
            rows = pa.table(batch).replace_schema_metadata()
            rows = rows if keys is None else rows.filter(pc.is_in(rows[KEY], keys))
            yield conform(rows, present, columns)


class History:
    def __init__(self, journal_folder: Location) -> None:
        self.folder = journal_folder / FOLDER

    def extent(self) -> Extent | None:
        try:
            document = json.loads((path := self.folder / "extent.json").read_bytes())
            if document["format"] == 1:
                return Extent.model_validate(document)
        except FileNotFoundError:
            return None
        except (ValueError, LookupError, TypeError):
            raise damaged(path, "It is damaged.") from None
        raise later_release(path, "this file", document["format"])

    def set_extent(self, extent: Extent, lease: Lease) -> None:
        lease.write(self.folder / "extent.json", extent.model_dump_json().encode())

    def all_files(self) -> list[HistoryFile]:
        names = ((_NAME.fullmatch(path.name), path) for path in matching(self.folder, "*.parquet"))
        files = (HistoryFile(p, m[1] == INITIAL, int(m[2]), int(m[3])) for m, p in names if m)
        return sorted(files, key=lambda file: (not file.is_initial, file.first, -file.last))

    def files(self, extent: Extent) -> list[HistoryFile]:
        """Where one file's range lies within another's, a merge has yet to remove it."""
        valid, reached = [], extent.origin
        for file in self.all_files():
            if file.is_initial:
                valid += [file] * (file.first <= extent.era)
            elif file.first <= min(extent.through, reached + 1) and file.last > reached:
                valid.append(file)
                reached = file.last
        if reached < extent.through:
            cause = f"The history lacks the file with change {reached + 1:,}."
            raise damaged(self.folder, cause)
        if sum(file.is_initial for file in valid) < extent.initial_files:
            raise damaged(self.folder, "The history lacks a file of initial rows.")
        return valid

    def read(
        self, extent: Extent, columns: Sequence[Column], keys: pa.Array | None = None
    ) -> Iterator[pa.Table]:
        """Up to that extent. A file that cleaning has merged meanwhile is sought again."""
        done, initial = 0, set[HistoryFile]()
        for _ in range(_LISTINGS):
            try:
                for file in self.files(extent):
                    if file.is_initial and file not in initial:
                        yield from file.read(columns, keys)
                        initial.add(file)
                    elif not file.is_initial and file.last > done:
                        is_new = (pc.field(SEQUENCE) > done) & (
                            pc.field(SEQUENCE) <= extent.through
                        )
                        is_whole = done < file.first and file.last <= extent.through
                        yield from (
                            r if is_whole else r.filter(is_new) for r in file.read(columns, keys)
                        )
                        done = file.last
                return
            except FileNotFoundError:
                continue
        raise Outage(str(self.folder), "It keeps changing.", "Try again.")

    def path(self, kind: str, first: int, last: int) -> Location:
        return self.folder / f"{kind}-{first:019d}-{last:019d}.parquet"

    def save(self, path: Location, rows: pa.Table, columns: Sequence[Column], lease: Lease) -> None:
        about = {"format": 1, "columns": [column.model_dump() for column in columns]}
        rows = rows.sort_by([(KEY, "ascending"), (SEQUENCE, "ascending")])
        pq.write_table(
            rows.replace_schema_metadata({_METADATA_KEY: json.dumps(about)}),
            encoded := pa.BufferOutputStream(),
            _ROW_GROUP,
            compression="zstd",
            use_dictionary=[ERA, OP, SOURCE, WIDTH, RECORDED_FROM],
            write_statistics=[KEY, RECORDED_FROM],
            write_page_checksum=True,
        )
        lease.write(path, encoded.getvalue().to_pybytes())


def is_delete() -> pc.Expression:
    return pc.field(OP) == "delete"


def damaged(place: Location, cause: str) -> TableDamaged:
    remedy = (
        "Restore the history's folder from a backup. Without one, move the folder away, and the "
        "history starts again from the journal."
    )
    return TableDamaged(str(place), cause, remedy)


def versions_in(
    parquet: pq.ParquetFile, columns: Sequence[Column], numbers: Numbers | None = None
) -> Iterator[pa.Table]:
    """A file's rows in these columns' types, which it may predate: all, or those numbered."""
    present = [column for column in _columns(parquet) if column.name in {c.name for c in columns}]
    names = [KEY, ERA, OP, RECORDED_FROM, *(column.name for column in present)]
    return (conform(rows, present, columns) for rows in read_rows(parquet, names, numbers))


def is_history(parquet: pq.ParquetFile) -> bool:
    return _METADATA_KEY in (parquet.schema_arrow.metadata or {})


def _about(parquet: pq.ParquetFile) -> Any:
    return json.loads(parquet.schema_arrow.metadata[_METADATA_KEY])


def _columns(parquet: pq.ParquetFile) -> list[Column]:
    return list(map(Column.model_validate, _about(parquet)["columns"]))


def _groups(parquet: pq.ParquetFile, keys: pa.Array) -> list[int]:
    wanted, groups = keys.to_pylist(), range(parquet.num_row_groups)
    ranges = ((n, parquet.metadata.row_group(n).column(0).statistics) for n in groups)
    return [
        n
        for n, its in ranges
        if not (its and its.has_min_max) or any(its.min <= key <= its.max for key in wanted)
    ]
