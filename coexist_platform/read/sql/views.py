"""The view that stands for a table in a query, and the one that stands for its history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from coexist_platform.core.arrow import sql_type, stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import Point
from coexist_platform.io.duck import Connection, literal, quoted
from coexist_platform.read.distant_past import rows_as_of
from coexist_platform.read.history import all_versions
from coexist_platform.read.points import columns_at
from coexist_platform.read.sql.base_files import BaseFiles
from coexist_platform.read.sql.dataset import LazyDataset, Read
from coexist_platform.table.history import (
    ERA,
    FACTS,
    INITIAL,
    OP,
    RECORDED_FROM,
    SOURCE,
    VALID_FROM,
)
from coexist_platform.table.stored import StoredTable

_INPUTS = "_coexist_inputs"
"""A schema for what the views are made of, so that SHOW TABLES does not list it."""


@dataclass
class Views:
    """Collects what a connection needs, before its access to files is closed."""

    _statements: list[str] = field(default_factory=lambda: ["CREATE SCHEMA history"])
    _inputs: list[object] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    failures: list[Exception] = field(default_factory=list)

    def create(self, connection: Connection) -> None:
        connection.execute(f"CREATE SCHEMA {_INPUTS}; SET schema = '{_INPUTS}'")
        for n, rows in enumerate(self._inputs):
            connection.from_arrow(rows).create_view(f"input_{n}")
        connection.execute(";".join(["SET schema = 'main'", *self._statements]))

    def add_table(
        self, stored: StoredTable, point: Point, *, is_used: bool, only: Sequence[str] | None = None
    ) -> None:
        """With `only`, the query gets no file, from which it could read the other columns."""
        columns = columns_at(stored, checkpoint := stored.checkpoint(), point)
        columns = [column for column in columns if only is None or column.name in only]

        def read(names: Sequence[str], keys: pa.Array | None) -> Iterator[pa.Table]:
            return rows_as_of(stored, point, [c for c in columns if c.name in names], keys)

        if is_used and only is None and (base := BaseFiles.of(stored, point, columns)):
            query = self._over_files(base, columns)
        else:
            query = f"FROM {self._add(_schema(columns), read, checkpoint.key_columns)}"
        self._statements.append(f"CREATE VIEW {quoted(stored.name)} AS {query}")

    def add_history(self, stored: StoredTable, point: Point) -> None:
        columns = columns_at(stored, checkpoint := stored.checkpoint(), point)

        def read(names: Sequence[str], keys: pa.Array | None) -> Iterator[pa.Table]:
            return all_versions(
                stored, point.sequence, [c for c in columns if c.name in names], keys
            )

        versions = self._add(pa.schema([*FACTS, *_schema(columns)]), read, checkpoint.key_columns)
        # With the key's own columns in it, DuckDB can filter by them before the window.
        same_row = [
            ERA,
            KEY,
            *(quoted(c.name) for c in checkpoint.key_columns if not checkpoint.eras),
        ]
        later = f"{OP} = '{INITIAL}' AND {ERA} > v.{ERA}"
        next_era = f"(SELECT min({VALID_FROM}) FROM {versions} WHERE {later})"
        last = next_era if checkpoint.eras else "NULL"
        added = {
            "valid_from": VALID_FROM,
            "valid_to": f"coalesce(lead({VALID_FROM}) OVER w, {last})",
            "recorded_from": RECORDED_FROM,
            "recorded_to": f"coalesce(lead({RECORDED_FROM}) OVER w, {last})",
            "changed_by": SOURCE,
        }
        taken = {column.name.lower() for column in columns}
        shown = [f"{how} AS {'history_' * (name in taken)}{name}" for name, how in added.items()]
        selected = ", ".join([*(quoted(c.name) for c in columns), *shown, OP])
        self._statements.append(
            f"CREATE VIEW history.{quoted(stored.name)} AS SELECT * EXCLUDE ({OP}) FROM ("
            f"SELECT {selected} FROM {versions} v "
            f"WINDOW w AS (PARTITION BY {', '.join(same_row)} ORDER BY {SEQUENCE})"
            f") WHERE {OP} != 'delete'"
        )

    def _over_files(self, base: BaseFiles, columns: Sequence[Column]) -> str:
        """DuckDB reads the base files itself, without the rows that the logs have replaced."""
        self.files += base.paths
        schema = pa.schema([(column.name, stored_type(column.type)) for column in columns])
        logged = self._add(schema, lambda names, _: base.logged_rows(names), ())
        paths = ", ".join(map(literal, base.paths))
        rows = f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
        if len(keys := base.logged_keys()):
            rows += f" ANTI JOIN {self._named(keys)} USING ({quoted(keys.column_names[0])})"
        shown = ", ".join(f"{base.true_value(c)} AS {quoted(c.name)}" for c in columns)
        return f"SELECT {shown} FROM (FROM {rows} UNION ALL BY NAME FROM {logged})"

    def _add(self, schema: pa.Schema, read: Read, key: Sequence[Column]) -> str:
        return self._named(LazyDataset(schema, read, key, self.failures))

    def _named(self, rows: object) -> str:
        self._inputs.append(rows)
        return f"{_INPUTS}.input_{len(self._inputs) - 1}"


def _schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(column.name, sql_type(column.type)) for column in columns])
