"""The Python API for reading one table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from coexist_platform.core.errors import UsageError
from coexist_platform.core.point import When
from coexist_platform.project.project import Project
from coexist_platform.read.delivery import ChangeRequest, Delivery, confirming
from coexist_platform.read.filters import Filter
from coexist_platform.read.results import Changes, Version
from coexist_platform.read.versions import consumer_of, read_version
from coexist_platform.table.hudi.options import Tuning, table_options
from coexist_platform.table.stored import StoredTable

if TYPE_CHECKING:
    import pandas as pd


class Table:
    """One register table, from `Register.table`."""

    def __init__(self, project: Project, stored: StoredTable) -> None:
        self._project = project
        self._stored = stored

    @property
    def name(self) -> str:
        return self._stored.name

    @property
    def path(self) -> Path | str:
        """The Hudi table, for Spark and other engines. In a bucket, its `s3://` address."""
        path = self._stored.table.path
        return path if isinstance(path, Path) else str(path)

    def write_options(self) -> dict[str, str]:
        """The Hudi options for a Spark job that writes beside ingest, on the same Spark server."""
        if not self._stored.checkpoint().layout.is_shared:
            cause = "It is not stored for more than one writer."
            remedy = "Set `concurrency: non_blocking` in its file, then ingest or rebuild it."
            raise UsageError(self._stored.place, cause, remedy)
        spec = self._project.table(self.name)
        return table_options(self.name, spec.layout, Tuning.of(spec))

    def version(
        self,
        *,
        as_of: When | None = None,
        consumer: str | None = None,
        seen_by: str | None = None,
    ) -> Version:
        """The table now, at `as_of`, or as the consumer `seen_by` last read it by then.

        Each read of the result is recorded under the name in `consumer`.
        """
        return Version(read_version(self._project, self._stored, as_of, consumer, seen_by).kept())

    def snapshot(
        self,
        *,
        as_of: When | None = None,
        columns: Sequence[str] | None = None,
        filters: Sequence[Filter] | None = None,
        key: Any = ...,
        consumer: str | None = None,
    ) -> pd.DataFrame:
        """The rows as a DataFrame, with their Hudi instant in `attrs["instant"]`."""
        version = Version(read_version(self._project, self._stored, as_of, consumer))
        return version.to_pandas(columns=columns, filters=filters, key=key)

    def snapshot_batches(
        self,
        *,
        as_of: When | None = None,
        columns: Sequence[str] | None = None,
        filters: Sequence[Filter] | None = None,
        key: Any = ...,
        consumer: str | None = None,
    ) -> pa.RecordBatchReader:
        """Like `snapshot`, but streamed, with the instant in the schema's metadata."""
        version = Version(read_version(self._project, self._stored, as_of, consumer))
        return version.to_batches(columns=columns, filters=filters, key=key)

    def changes(
        self,
        *,
        consumer: str | None = None,
        since: When | None = None,
        until: When | None = None,
        images: bool = False,
        columns: Sequence[str] | None = None,
        resync: bool = False,
    ) -> Changes:
        """What changed after a consumer's cursor, or between two times.

        Returns each changed key once, in its latest state. With `images`, returns every change.
        """
        reader = consumer_of(self._project, self._stored, consumer)
        request = ChangeRequest(self._stored, reader, since, until, images, columns, resync)
        return Changes(Delivery(request), partial(confirming, request))
