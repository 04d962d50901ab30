"""A table as base files and the few rows that its logs have, for DuckDB to merge."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from coexist_platform.core.arrow import public_type, stored_schema, stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.core.masks import codes, to_mask
from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import Point
from coexist_platform.io.duck import quoted
from coexist_platform.table.hudi.columns import BOOKKEEPING, DELETED
from coexist_platform.table.hudi.row_versions import versions, winners
from coexist_platform.table.stored import StoredTable

_MOST_LOG_BYTES = 256 * 10**6
_TRUE_VALUES = {
    "timestamp_ntz": "make_timestamp(epoch_us({}))",
    "timestamp_ns": "make_timestamp_ns({})",
    "time": "to_microseconds({})",
    "duration": "to_microseconds({})",
}


@dataclass(frozen=True)
class BaseFiles:
    paths: Sequence[Path]
    logs: Sequence[Path]
    columns: Sequence[Column]
    key: Sequence[Column]

    @classmethod
    def of(cls, stored: StoredTable, point: Point, columns: Sequence[Column]) -> Self | None:
        """None unless a row in a log is sure to replace the row with its key in any base file."""
        folder, checkpoint = stored.table.path, stored.checkpoint()
        is_local = isinstance(folder, Path) and not re.search(r"[*?[\\]", str(folder))
        is_plain = stored.table.finds_keys and not checkpoint.layout.partition_by
        is_typed = all(
            public_type(c.type) == stored_type(c.type) for c in columns if c.type.children
        )
        if not (is_local and is_plain and is_typed and stored.table.swap.live_path == folder):
            return None
        with suppress(FileNotFoundError):
            named, slices = stored.table.require_intact(), stored.files().current.values()
            is_same = named.keys() == {file.name for one in slices for file in one.files}
            is_light = (
                all(s.is_ours for s in slices) and sum(s.log_size for s in slices) < _MOST_LOG_BYTES
            )
            is_now = stored.checkpoint().sequence == point.unchanged_through
            if slices and is_same and is_light and is_now:
                bases = [Path(str(one.base.path)) for one in slices if one.base]
                logs = [Path(str(log.path)) for one in slices for log in one.logs]
                return cls(bases, logs, columns, checkpoint.key_columns)
        return None

    def true_value(self, column: Column) -> str:
        return _TRUE_VALUES.get(column.type.kind, "{}").format(quoted(column.name))

    def logged_keys(self) -> pa.Table:
        """As the key's own column if that is a number, which is quicker to compare."""
        keys = self._latest(()).select([KEY])
        if len(self.key) == 1 and self.key[0].type.kind in ("int", "long"):
            return pa.table({self.key[0].name: keys[KEY].cast(stored_type(self.key[0].type))})
        return keys

    def logged_rows(self, names: Sequence[str]) -> Iterator[pa.Table]:
        rows = self._latest([column for column in self.columns if column.name in names])
        yield rows.filter(~to_mask(rows[DELETED]))

    def _latest(self, columns: Sequence[Column]) -> pa.Table:
        schema = pa.schema(
            [*map(BOOKKEEPING.field, (KEY, SEQUENCE, DELETED)), *stored_schema(columns)]
        )
        pieces = (rows for log in self.logs for rows in versions(log, schema))
        rows = pa.concat_tables([schema.empty_table(), *pieces])
        return rows.take(winners(rows, codes(rows[KEY].combine_chunks())))
