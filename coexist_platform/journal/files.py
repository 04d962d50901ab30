"""A table's journal: Parquet files, each named by its range of sequence numbers.

A file is written before its commit, and counts once a commit's checkpoint covers its range.
Where one file's range lies within another's, the wider one counts.
"""

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from coexist_platform.journal.horizon import Horizon
from coexist_platform.model.arrow import conform, stored_schema
from coexist_platform.model.checkpoint import Checkpoint, Column
from coexist_platform.model.errors import CoexistError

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
    ]
)
"""What each entry has beside its `before` and `after` images, and the time it was written."""

WRITTEN = "written_ms"

_FORMAT = 1
_METADATA_KEY = b"coexist"
_FILE_NAME = re.compile(r"(\d{19})-(\d{19})\.parquet")
_LISTINGS = 5


@dataclass(frozen=True)
class JournalFile:
    first: int
    last: int
    path: Path

    def open(self) -> tuple[pq.ParquetFile, list[Column]]:
        try:
            parquet = pq.ParquetFile(self.path)
        except pa.ArrowInvalid:
            remedy = "Restore it from a backup."
            raise CoexistError(str(self.path), "This journal file is damaged.", remedy) from None
        about = json.loads(parquet.schema_arrow.metadata[_METADATA_KEY])
        if about["format"] != _FORMAT:
            cause = f"A later release wrote this file (format {about['format']})."
            raise CoexistError(str(self.path), cause, "Upgrade coexist-platform.")
        return parquet, [Column.model_validate(column) for column in about["columns"]]


class Journal:
    def __init__(self, storage: Path, table: str) -> None:
        self.folder = storage / "journal" / table

    def append(self, entries: pa.Table, committed: int, columns: Sequence[Column]) -> None:
        """Add entries after the committed ones, dropping what a failed commit left there."""
        self.drop_after(committed)
        if len(entries):
            now = pa.repeat(int(time.time() * 1000), len(entries))
            self.save(entries.append_column(WRITTEN, now), columns, ".draft")

    def drop_after(self, committed: int) -> None:
        if not committed:
            # The table starts over, and its numbers with it.
            for path in list(self.folder.glob("*.json")):
                path.unlink()
        for file in self.all_files():
            if file.last > committed:
                file.path.unlink()
        (self.folder / ".draft").unlink(missing_ok=True)

    def save(self, entries: pa.Table, columns: Sequence[Column], draft_name: str) -> None:
        about = {"format": _FORMAT, "columns": [column.model_dump() for column in columns]}
        first, last = entries["sequence"][0].as_py(), entries["sequence"][-1].as_py()
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / draft_name
        with draft.open("wb") as out:
            entries = entries.replace_schema_metadata({_METADATA_KEY: json.dumps(about)})
            pq.write_table(entries, out, compression="zstd", write_statistics=["sequence", WRITTEN])
            out.flush()
            os.fsync(out.fileno())
        draft.replace(self.folder / f"{first:019d}-{last:019d}.parquet")

    def horizon(self) -> Horizon:
        return Horizon.read(self.folder)

    def entries(
        self, checkpoint: Checkpoint, where: pc.Expression | None = None, after: int = 0
    ) -> pa.Table:
        """Committed entries in order, without their images."""
        pieces = self._read(checkpoint, where, after, ENTRY_SCHEMA.names)
        return pa.concat_tables([ENTRY_SCHEMA.empty_table(), *(piece for piece, _ in pieces)])

    def changes(
        self, checkpoint: Checkpoint, where: pc.Expression | None = None, after: int = 0
    ) -> Iterator[pa.Table]:
        """Committed entries in order, with their images in the checkpoint's column types."""
        for entries, columns in self._read(checkpoint, where, after, None):
            if len(entries):
                images = {
                    name: _conform_image(entries[name], columns, checkpoint.columns)
                    for name in ("before", "after")
                }
                yield pa.table({name: entries[name] for name in ENTRY_SCHEMA.names} | images)

    def all_files(self) -> list[JournalFile]:
        names = ((_FILE_NAME.fullmatch(p.name), p) for p in self.folder.glob("*.parquet"))
        files = [JournalFile(int(name[1]), int(name[2]), path) for name, path in names if name]
        return sorted(files, key=lambda file: (file.first, -file.last))

    def _read(
        self,
        checkpoint: Checkpoint,
        where: pc.Expression | None,
        after: int,
        names: Sequence[str] | None,
    ) -> Iterator[tuple[pa.Table, list[Column]]]:
        """Upkeep may merge files meanwhile, so a missing one is looked for again."""
        fruitless = 0
        while (after := max(after, self.horizon().sequence)) < checkpoint.sequence:
            if (fruitless := fruitless + 1) > _LISTINGS:
                cause = f"The journal lacks the file with change {after + 1:,}."
                raise CoexistError(str(self.folder), cause, "Restore it from a backup.")
            for file in self.all_files():
                if after < checkpoint.sequence and file.first <= after + 1 <= file.last:
                    try:
                        parquet, columns = file.open()
                    except FileNotFoundError:
                        break
                    sequence = pc.field("sequence")
                    wanted = (sequence > after) & (sequence <= checkpoint.sequence)
                    entries = parquet.read(names).filter(
                        wanted if where is None else wanted & where
                    )
                    yield entries.replace_schema_metadata(), columns
                    after, fruitless = file.last, 0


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
