"""The rows and columns of one table that some processes cover."""

from collections.abc import Collection, Sequence
from functools import cache

import pyarrow as pa

from coexist_platform.core.checkpoint import Checkpoint, Column
from coexist_platform.ingest.multisource.cells import Cells
from coexist_platform.ingest.multisource.owners import Owners
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.journal.conflicts import EXISTENCE


class Scope:
    def __init__(
        self,
        spec: TableSpec,
        checkpoint: Checkpoint,
        owners: Owners,
        processes: Collection[str],
        readable: Sequence[Column],
    ) -> None:
        self._checkpoint = checkpoint
        self._is_whole = set(processes) >= set(spec.processes)
        self._telling = sorted(owners.scope_columns)
        self._candidates = [c for c in readable if c not in checkpoint.key_columns]

        @cache
        def covered(texts: tuple[str | None, ...]) -> frozenset[str]:
            text_of = dict(zip(self._telling, texts, strict=True)).get
            names = (EXISTENCE, *(column.name for column in self._candidates))
            return frozenset(n for n in names if owners.process_of(n, text_of) in processes)

        self._covered = covered

    @property
    def columns(self) -> list[Column]:
        """The non-key columns that the processes may cover in at least one row."""
        anywhere = self._covered(()) if not self._telling else None
        return [c for c in self._candidates if anywhere is None or c.name in anywhere]

    def covered(self, cells: Cells, row: int) -> frozenset[str]:
        return self._covered(tuple(map(cells.texts(row), self._telling)))

    def rows_in(self, rows: pa.Table) -> pa.Table:
        if self._is_whole or not self._telling:
            return rows
        cells = Cells(rows, self._checkpoint.columns)
        return rows.filter(
            pa.array([bool(self.covered(cells, n)) for n in range(len(rows))], pa.bool_())
        )
