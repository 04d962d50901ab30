"""Compares the register with PostgreSQL, each read by its own driver."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
from psycopg import sql

from coexist_platform.reading.table import Table

_NONE = sql.SQL("false")


@dataclass(frozen=True)
class Comparison:
    table: str
    source_rows: int
    register_rows: int
    only_in_source: int
    """A row that differs in any column counts once here, and once as only in the register."""
    only_in_register: int

    @property
    def is_equal(self) -> bool:
        return not self.only_in_source and not self.only_in_register


def compare(
    connection: psycopg.Connection[Any],
    relation: tuple[str, str],
    table: Table,
    but: sql.Composable = _NONE,
) -> Comparison:
    """`but` is a condition for the source's rows that the register should lack."""
    query = sql.SQL("SELECT * FROM {} WHERE NOT ({})").format(sql.Identifier(*relation), but)
    cursor = connection.execute(query)
    names = [column.name for column in cursor.description or ()]
    stored = table.snapshot_batches().read_all()
    reals = {field.name for field in stored.schema if field.type == pa.float32()}

    def comparable(row: dict[str, Any]) -> frozenset[tuple[str, Any]]:
        values = ((n, np.float32(v) if n in reals else v) for n, v in row.items() if v is not None)
        return frozenset((n, tuple(v) if isinstance(v, list) else v) for n, v in values)

    theirs = Counter(comparable(dict(zip(names, row, strict=True))) for row in cursor)
    ours = Counter(map(comparable, stored.to_pylist()))
    counts = (theirs, ours, theirs - ours, ours - theirs)
    return Comparison(table.name, *(rows.total() for rows in counts))
