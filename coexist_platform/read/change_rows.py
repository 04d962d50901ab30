"""Changes as plain rows: nested for JSON, or with a column for each field of each image."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.checkpoint import Column
from coexist_platform.core.column_types import ColumnType
from coexist_platform.read.feed import FeedShape
from coexist_platform.read.rows import Rows


def change_rows(shape: FeedShape, pieces: Iterable[pa.Table], *, flat: bool) -> Rows:
    paths: dict[tuple[str, ...], ColumnType] = {}
    for name, type_ in shape.fields.items():
        if flat and type_.children:
            paths |= {(name, field): child for field, child in type_.children}
        else:
            paths[(name,)] = type_
    columns = [Column(name=".".join(p), type=t, source_name="") for p, t in paths.items()]
    names = [column.name for column in columns]
    return Rows(columns, (pa.table([_at(piece, *p) for p in paths], names) for piece in pieces))


def _at(piece: pa.Table, name: str, field: str | None = None) -> pa.ChunkedArray:
    return piece[name] if field is None else pc.struct_field(piece[name], field)
