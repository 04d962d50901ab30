"""A table's journal: Parquet files, each named by its range of sequence numbers.

A file is written before its commit, and is valid once a commit's checkpoint covers its range.
Where one file's range lies within another's, the wider one is used.
"""

import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.core.arrow import conform, stored_schema
from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.core.errors import (
    HistoryUnavailable,
    TableDamaged,
    later_release,
)
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import Location, matching, open_parquet
from coexist_platform.table.journal.horizon import Horizon

ENTRY_SCHEMA = pa.schema(
    [
        ("sequence", pa.int64()),
        ("op", pa.string()),
        ("key", pa.string()),
        ("source_key", pa.string()),
        ("source", pa.string()),
        ("transaction", pa.string()),
        ("source_time_ms", pa.int64()),
        ("snapshot", pa.bool_()),
        ("topic", pa.string()),
        ("partition", pa.int32()),
        ("offset", pa.int64()),
        ("position", pa.string()),
        ("step", pa.string()),
        ("fingerprint", pa.int64()),
        ("erased", pa.bool_()),
    ]
)
"""Each entry's fields, apart from its `before` and `after` images and its write time."""

IMAGES = ("before", "after")
WRITTEN = "written_ms"

RECENT = 100_000
"""How many of the newest entries can be searched cheaply for every batch."""

_FORMAT = 1
_METADATA_KEY = b"coexist"
_FILE_NAME = re.compile(r"(\d{19})-(\d{19})\.parquet")
_LISTINGS = 5
# The least that a read of the newest changes has to decode.
_ROW_GROUP = 10_000
# In groups this small, dictionaries make a file a quarter larger.
_ENCODING = {
    "compression": "zstd",
    "use_dictionary": False,
    "write_page_checksum": True,
    "write_statistics": ["sequence", WRITTEN],
}


@dataclass(frozen=True)
class JournalFile:
    first: int
    last: int
    path: Location

    def open(self) -> tuple[pq.ParquetFile, list[Column]]:
        with self.decoding():
            parquet = open_parquet(self.path)
        about = json.loads(parquet.schema_arrow.metadata[_METADATA_KEY])
        if about["format"] != _FORMAT:
            raise later_release(self.path, "this file", about["format"])
        return parquet, [Column.model_validate(column) for column in about["columns"]]

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):  # Arrow's own errors have none.
                raise
            raise TableDamaged(str(self.path), "This journal file is damaged.") from None


class Journal:
    def __init__(self, storage: Location, table: str) -> None:
        self.folder = storage / "journal" / table

    def append(
        self, entries: pa.Table, committed: int, columns: Sequence[Column], lease: Lease
    ) -> None:
        """Add entries after the committed ones, dropping what a failed commit left there."""
        self.drop_after(committed, lease)
        if len(entries):
            now = pa.repeat(int(time.time() * 1000), len(entries))
            self.save(entries.append_column(WRITTEN, now), columns, lease)

    def drop_after(self, committed: int, lease: Lease) -> None:
        later = self.require_explained(committed)
        for file in (file for file in later if file.first <= committed):
            parquet, columns = file.open()
            self.save(parquet.read().filter(pc.field("sequence") <= committed), columns, lease)
        # Format 1 wrote its drafts here. A table that starts over has no horizon.
        others = matching(self.folder, ".*draft") + matching(self.folder, "*.json") * (
            not committed
        )
        lease.remove([*(file.path for file in later), *others])

    def require_explained(self, committed: int) -> list[JournalFile]:
        """The files with uncommitted entries. Raises if one failed write cannot explain them."""
        later, times = [file for file in self.all_files() if file.last > committed], set()
        for file in later if committed else ():
            with suppress(FileNotFoundError, TableDamaged):
                entries = file.open()[0].read(["sequence", WRITTEN])
                times |= set(entries.filter(pc.field("sequence") > committed)[WRITTEN].unique())
        if len(times) > 1 or (committed and self.horizon().sequence > committed):
            cause = f"The journal goes on well past the table's last change, {committed:,}."
            raise TableDamaged(str(self.folder), cause)
        return later

    def require_whole(self, committed: int) -> None:
        """Raises unless every committed entry within retention is in a file that opens."""
        for _ in self._read(0, committed, None, None):
            pass

    def save(self, entries: pa.Table, columns: Sequence[Column], lease: Lease) -> None:
        about = {"format": _FORMAT, "columns": [column.model_dump() for column in columns]}
        first, last = entries["sequence"][0].as_py(), entries["sequence"][-1].as_py()
        entries = entries.replace_schema_metadata({_METADATA_KEY: json.dumps(about)})
        # Encoded in memory, since each write to a Python file would contend for the GIL.
        pq.write_table(entries, encoded := pa.BufferOutputStream(), _ROW_GROUP, **_ENCODING)
        path = self.folder / f"{first:019d}-{last:019d}.parquet"
        lease.write(path, encoded.getvalue().to_pybytes())

    def horizon(self) -> Horizon:
        return Horizon.read(self.folder)

    def entries(
        self, checkpoint: Checkpoint, where: pc.Expression | None = None, after: int = 0
    ) -> pa.Table:
        """The committed entries within retention, in order, without their images."""
        pieces = self._read(after, checkpoint.sequence, ENTRY_SCHEMA.names, where)
        return pa.concat_tables([ENTRY_SCHEMA.empty_table(), *(piece for piece, _ in pieces)])

    def fingerprints(self, checkpoint: Checkpoint, after: int) -> pa.Array:
        pieces = self._read(after, checkpoint.sequence, ["sequence", "fingerprint"], None)
        chunks = [chunk for piece, _ in pieces for chunk in piece["fingerprint"].chunks]
        return pa.chunked_array(chunks, pa.int64()).combine_chunks()

    def changes(
        self, checkpoint: Checkpoint, where: pc.Expression | None = None, after: int = 0
    ) -> Iterator[pa.Table]:
        """Like `entries`, with images in the checkpoint's column types."""
        pieces = self._read(after, checkpoint.sequence, [*ENTRY_SCHEMA.names, *IMAGES], where)
        return _conformed(pieces, checkpoint.columns)

    def between(
        self,
        after: int,
        through: int,
        names: Sequence[str],
        where: pc.Expression | None = None,
        columns: Sequence[Column] = (),
    ) -> Iterator[pa.Table]:
        """These fields of the entries in the range. Raises if retention has removed any."""
        return _conformed(self._read(after, through, names, where, whole=True), columns)

    def with_widths(
        self,
        after: int,
        through: int,
        names: Sequence[str],
        where: pc.Expression,
        columns: Sequence[Column],
    ) -> Iterator[tuple[pa.Table, int]]:
        """Like `between`, with how many columns the table had."""
        for piece in self._read(after, through, names, where, whole=True):
            yield next(_conformed([piece], columns)), len(piece[1])

    def written_ms(self, sequence: int) -> int | None:
        """When the entry was written. None if it is older than the horizon."""
        for entry, _ in self._read(sequence - 1, sequence, ["sequence", WRITTEN], None):
            return int(entry[WRITTEN][0].as_py())
        horizon = self.horizon()
        return horizon.written_ms if horizon.sequence == sequence else None

    def last_written_by(self, time_ms: int, committed: int) -> tuple[int, int, int] | None:
        """Sequence, time and column count of the last retained entry written by that time."""
        found = None
        for entries, columns in self._read(0, committed, ["sequence", WRITTEN], None):
            if len(by_then := entries.filter(pc.field(WRITTEN) <= time_ms)):
                found = by_then["sequence"][-1].as_py(), by_then[WRITTEN][-1].as_py(), len(columns)
            if len(by_then) < len(entries):
                break
        return found

    def all_files(self) -> list[JournalFile]:
        names = ((_FILE_NAME.fullmatch(p.name), p) for p in self.folder.glob("*.parquet"))
        files = [JournalFile(int(name[1]), int(name[2]), path) for name, path in names if name]
        return sorted(files, key=lambda file: (file.first, -file.last))

    def _read(
        self,
        after: int,
        through: int,
        names: Sequence[str] | None,
        where: pc.Expression | None,
        *,
        whole: bool = False,
    ) -> Iterator[tuple[pa.Table, list[Column]]]:
        """Maintenance may merge files meanwhile, so a missing one is looked for again."""
        fruitless = 0
        while after < through:
            if (start := max(after, self.horizon().sequence)) > after and whole:
                cause = "Retention removed changes while they were being read."
                remedy = "Start from a snapshot, and lengthen `retention`."
                raise HistoryUnavailable(f"Table {self.folder.name}", cause, remedy)
            if (fruitless := fruitless + 1) > _LISTINGS:
                cause = f"The journal lacks the file with change {after + 1:,}."
                raise TableDamaged(str(self.folder), cause)
            after = start
            for file in self.all_files():
                if after < through and file.first <= after + 1 <= file.last:
                    try:
                        parquet, columns = file.open()
                    except FileNotFoundError:
                        break
                    with file.decoding():
                        for entries in (
                            _row_groups(parquet, after, through, names, where) if names else ()
                        ):
                            yield entries, columns
                    after, fruitless = file.last, 0


def _row_groups(
    parquet: pq.ParquetFile,
    after: int,
    through: int,
    names: Sequence[str],
    where: pc.Expression | None,
) -> Iterator[pa.Table]:
    wanted = (pc.field("sequence") > after) & (pc.field("sequence") <= through)
    for number in range(parquet.num_row_groups):
        sequences = parquet.metadata.row_group(number).column(0).statistics
        if sequences.max > after and sequences.min <= through:
            entries = parquet.read_row_group(number, names).replace_schema_metadata()
            if len(entries := entries.filter(wanted if where is None else wanted & where)):
                yield entries


def _conformed(
    pieces: Iterable[tuple[pa.Table, list[Column]]], wanted: Sequence[Column]
) -> Iterator[pa.Table]:
    for entries, columns in pieces:
        fields = dict(zip(entries.column_names, entries.columns, strict=True))
        images = {n: _conform_image(fields[n], columns, wanted) for n in IMAGES if n in fields}
        yield pa.table(fields | images)


def is_journal(parquet: pq.ParquetFile) -> bool:
    return _METADATA_KEY in (parquet.schema_arrow.metadata or {})


def count_ops(entries: pa.Table) -> Counter[str]:
    counted = entries["op"].value_counts().to_pylist()
    return Counter({op["values"]: op["counts"] for op in counted})


def is_change() -> pc.Expression:
    return pc.field("op") != "unchanged"


def is_erased_delete() -> pc.Expression:
    """Matches an erasure's deletes, whose `before` image has only the key."""
    return pc.coalesce(pc.field("erased"), False) & (pc.field("op") == "delete")


def image(rows: pa.Table, absent: pa.Array | pa.ChunkedArray) -> pa.StructArray:
    """Rows as one struct column, null where there is no row."""
    arrays = [column.combine_chunks() for column in rows.columns]
    mask = absent.combine_chunks() if isinstance(absent, pa.ChunkedArray) else absent
    return pa.StructArray.from_arrays(arrays, fields=list(rows.schema), mask=mask)


def _conform_image(
    images: pa.ChunkedArray, old: Sequence[Column], new: Sequence[Column]
) -> pa.StructArray:
    rows = conform(pa.Table.from_struct_array(images), old, new)
    return image(rows.cast(stored_schema(new)), images.is_null())
