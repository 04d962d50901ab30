"""Changes as plain rows: nested for JSON, or with a column for each field of each image."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.model.arrow import plain_values
from coexist_platform.model.checkpoint import Column
from coexist_platform.model.column_types import ColumnType
from coexist_platform.reading.feed import Shape


def change_rows(
    shape: Shape, pieces: Iterable[pa.Table], *, flat: bool
) -> tuple[list[Column], Iterator[tuple[Any, ...]]]:
    paths: dict[tuple[str, ...], ColumnType] = {}
    for name, type_ in shape.fields.items():
        if flat and type_.children:
            paths |= {(name, field): child for field, child in type_.children}
        else:
            paths[(name,)] = type_

    def rows() -> Iterator[tuple[Any, ...]]:
        for piece in pieces:
            by_column = (plain_values(_at(piece, *path), type_) for path, type_ in paths.items())
            yield from zip(*by_column, strict=True)

    return [Column(name=".".join(p), type=t, source_name="") for p, t in paths.items()], rows()


def _at(piece: pa.Table, name: str, field: str | None = None) -> pa.ChunkedArray:
    return piece[name] if field is None else pc.struct_field(piece[name], field)
