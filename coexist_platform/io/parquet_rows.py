"""Reads chosen columns of chosen rows from a Parquet file, decoding only their row groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from coexist_platform.core.masks import Numbers, between

_ROWS_AT_ONCE = 2**16


def read_rows(
    parquet: pq.ParquetFile, names: Sequence[str], numbers: Numbers | None = None
) -> Iterator[pa.Table]:
    """In order: all rows, or those with these ascending numbers."""
    groups, count = np.arange(parquet.num_row_groups), parquet.metadata.num_rows
    if numbers is not None:
        if not len(numbers):
            return
        sizes = np.array([parquet.metadata.row_group(n).num_rows for n in groups.tolist()])
        homes = sizes.cumsum().searchsorted(numbers, "right")
        groups, count = np.unique(homes), sizes[np.unique(homes)].sum()
        # From here on, rows are counted as if the other row groups were not there.
        numbers = numbers - (sizes * ~np.isin(np.arange(len(sizes)), groups)).cumsum()[homes]
    first, is_worth_threads = 0, bool(count > _ROWS_AT_ONCE)
    choices = _ROWS_AT_ONCE, groups.tolist(), list(names), is_worth_threads
    for batch in parquet.iter_batches(*choices) if len(groups) else ():
        yield pa.table(
            batch if numbers is None else batch.take(between(numbers, first, len(batch)))
        )
        first += len(batch)
