"""A table's journal: one Parquet file for each commit, named by its range of sequence numbers.

A file is written before its commit, and counts once a commit's checkpoint covers its range.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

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
"""What each entry has beside its `before` and `after` images."""

_FORMAT = 1
_METADATA_KEY = b"coexist"
_FILE_NAME = re.compile(r"(\d{19})-(\d{19})\.parquet")


@dataclass(frozen=True)
class JournalFile:
    first: int
    last: int
    path: Path


class Journal:
    def __init__(self, storage: Path, table: str) -> None:
        self.folder = storage / "journal" / table

    def append(self, entries: pa.Table, committed: int, columns: Sequence[Column]) -> None:
        """Add entries after the committed ones, dropping what a failed commit left there."""
        for file in self._files():
            if file.last > committed:
                file.path.unlink()
        if not len(entries):
            return
        about = {"format": _FORMAT, "columns": [column.model_dump() for column in columns]}
        first, last = entries["sequence"][0].as_py(), entries["sequence"][-1].as_py()
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self.folder / ".draft"
        with draft.open("wb") as out:
            entries = entries.replace_schema_metadata({_METADATA_KEY: json.dumps(about)})
            pq.write_table(entries, out, compression="zstd", write_statistics=["sequence"])
            out.flush()
            os.fsync(out.fileno())
        draft.replace(self.folder / f"{first:019d}-{last:019d}.parquet")

    def entries(
        self, checkpoint: Checkpoint, where: pc.Expression | None = None, after: int = 0
    ) -> pa.Table:
        """Committed entries in order, without their images."""
        pieces = [
            _select(self._open(file)[0].read(ENTRY_SCHEMA.names), where, after)
            for file in self._committed(checkpoint, after)
        ]
        return pa.concat_tables([ENTRY_SCHEMA.empty_table(), *pieces])

    def changes(
        self, checkpoint: Checkpoint, where: pc.Expression | None = None, after: int = 0
    ) -> Iterator[pa.Table]:
        """Committed entries in order, with their images in the checkpoint's column types."""
        for file in self._committed(checkpoint, after):
            parquet, columns = self._open(file)
            if len(entries := _select(parquet.read(), where, after)):
                images = {
                    name: _conform_image(entries[name], columns, checkpoint.columns)
                    for name in ("before", "after")
                }
                yield pa.table({name: entries[name] for name in ENTRY_SCHEMA.names} | images)

    def _committed(self, checkpoint: Checkpoint, after: int) -> list[JournalFile]:
        return [file for file in self._files() if after < file.last <= checkpoint.sequence]

    def _files(self) -> list[JournalFile]:
        names = ((_FILE_NAME.fullmatch(p.name), p) for p in sorted(self.folder.glob("*.parquet")))
        return [JournalFile(int(name[1]), int(name[2]), path) for name, path in names if name]

    def _open(self, file: JournalFile) -> tuple[pq.ParquetFile, list[Column]]:
        try:
            parquet = pq.ParquetFile(file.path)
        except pa.ArrowInvalid:
            remedy = "Restore it from a backup."
            raise CoexistError(str(file.path), "This journal file is damaged.", remedy) from None
        about = json.loads(parquet.schema_arrow.metadata[_METADATA_KEY])
        if about["format"] != _FORMAT:
            cause = f"A later release wrote this file (format {about['format']})."
            raise CoexistError(str(file.path), cause, "Upgrade coexist-platform.")
        return parquet, [Column.model_validate(column) for column in about["columns"]]


def image(rows: pa.Table, absent: pa.Array | pa.ChunkedArray) -> pa.StructArray:
    """Rows as one struct column, null where there is no row."""
    arrays = [column.combine_chunks() for column in rows.columns]
    mask = absent.combine_chunks() if isinstance(absent, pa.ChunkedArray) else absent
    return pa.StructArray.from_arrays(arrays, fields=list(rows.schema), mask=mask)


def _select(entries: pa.Table, where: pc.Expression | None, after: int) -> pa.Table:
    newer = pc.field("sequence") > after
    return entries.filter(newer if where is None else newer & where).replace_schema_metadata()


def _conform_image(
    images: pa.ChunkedArray, old: Sequence[Column], new: Sequence[Column]
) -> pa.StructArray:
    rows = conform(pa.Table.from_struct_array(images), old, new)
    return image(rows.cast(stored_schema(new)), images.is_null())
