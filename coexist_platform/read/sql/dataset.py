"""Rows that DuckDB reads on demand, with only the columns and the key that a query needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from coexist_platform.core.arrow import stored_type
from coexist_platform.core.checkpoint import Column
from coexist_platform.read.filters import Predicate
from coexist_platform.read.rows import record_key

Read = Callable[[Sequence[str], pa.Array | None], Iterable[pa.Table]]
"""Is given column names, and the only stored key that is wanted, if there is one."""


class LazyDataset(ds.Dataset):  # type: ignore[misc]
    """DuckDB pushes columns and filters down only to a `Dataset`, by calling its `scanner`."""

    def __init__(
        self, schema: pa.Schema, read: Read, key: Sequence[Column], failures: list[Exception]
    ) -> None:
        self._schema, self._read, self._key, self._failures = schema, read, key, failures

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(
        self,
        columns: Sequence[str] | None = None,
        filter: pc.Expression = None,  # noqa: A002
        **_: Any,
    ) -> ds.Scanner:
        shown = pa.schema(map(self._schema.field, columns or self._schema.names))
        tested = [n for n in self._schema.names if filter is not None and n in str(filter)]
        names = list(dict.fromkeys([*shown.names, *tested]))
        return ds.Scanner.from_batches(self._batches(names, shown, filter), schema=shown)

    def _batches(
        self, names: Sequence[str], shown: pa.Schema, test: pc.Expression | None
    ) -> Iterator[pa.RecordBatch]:
        schema = pa.schema(map(self._schema.field, names))
        try:
            for piece in self._read(names, None if test is None else self._only_key(test)):
                rows = piece.select(names).cast(schema)
                yield from (
                    (rows if test is None else rows.filter(test)).select(shown.names).to_batches()
                )
        except Exception as error:  # DuckDB would turn it into text, with a traceback.
            self._failures.append(error)
            raise

    def _only_key(self, test: pc.Expression) -> pa.Array | None:
        fixed = ds.get_partition_keys(test)
        with suppress(KeyError, pa.ArrowException):
            plain = (c for c in self._key if c.type.kind in ("int", "long", "string"))
            values = [
                Predicate(c, "=", [pa.scalar(fixed[c.name], stored_type(c.type))]) for c in plain
            ]
            return record_key(values, self._key)
        return None
