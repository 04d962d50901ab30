"""The register, from Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from coexist_platform.config.loader import load_project
from coexist_platform.hudi.options import Tuning, table_options
from coexist_platform.hudi.table import HudiTable
from coexist_platform.model.arrow import public_type
from coexist_platform.model.errors import UsageError
from coexist_platform.reading.rows import scan_columns

if TYPE_CHECKING:
    import pandas as pd


class Register:
    """A project's tables. Reading them needs neither Spark nor Kafka."""

    def __init__(self, project: str | PathLike[str] = ".") -> None:
        self._project = load_project(Path(project))

    def table_names(self) -> list[str]:
        return list(self._project.tables)

    def table(self, name: str) -> Table:
        spec = self._project.table(name)
        options = table_options(name, spec.layout, Tuning.of(spec))
        return Table(HudiTable(self._project.storage_folder, name), options)


class Table:
    """Get one from `Register.table`."""

    def __init__(self, stored: HudiTable, options: Mapping[str, str]) -> None:
        self._stored = stored
        self._options = options

    @property
    def name(self) -> str:
        return self._stored.name

    @property
    def path(self) -> Path:
        """The Hudi table, for Spark and other engines."""
        return self._stored.path

    def write_options(self) -> dict[str, str]:
        """The Hudi options for a Spark job that writes beside ingest, on the same Spark server."""
        commit = self._stored.last_commit()
        if not commit or not commit.checkpoint.layout.is_shared:
            cause = "It is not stored for more than one writer."
            remedy = "Set `concurrency: non_blocking` in its file, then ingest or rebuild it."
            raise UsageError(f"Table {self.name}", cause, remedy)
        return dict(self._options)

    def snapshot(self, *, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """The current rows. Columns are backed by Arrow, so decimals and nulls stay exact."""
        import pandas as pd

        rows = self.snapshot_batches(columns=columns).read_all()
        frame: pd.DataFrame = rows.to_pandas(types_mapper=pd.ArrowDtype)
        return frame

    def snapshot_batches(self, *, columns: Sequence[str] | None = None) -> pa.RecordBatchReader:
        """The current rows as a stream, for tables larger than memory."""
        chosen, pieces = scan_columns(self._stored, columns)
        schema = pa.schema([(column.name, public_type(column.type)) for column in chosen])
        batches = (batch for piece in pieces for batch in piece.cast(schema).to_batches())
        return pa.RecordBatchReader.from_batches(schema, batches)
