"""Delta merge, with deltalake."""

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

from benchmarks.three_numbers.library import Library
from benchmarks.three_numbers.targets import DELTA


class Delta(Library):
    name = DELTA

    def rows(self):
        return map(pa.table, DeltaTable(self._path).to_pyarrow_dataset().to_batches())

    def _write(self, rows, is_snapshot):
        if is_snapshot:
            write_deltalake(self._path, rows.drop_columns("gone"), mode="append")
            return
        # Given all its rows at once, the merge passes over files by their statistics.
        merge = DeltaTable(self._path).merge(rows, "t.id = s.id", "s", "t", streamed_exec=False)
        merge = merge.when_matched_delete("s.gone").when_matched_update_all(except_cols=["gone"])
        merge.when_not_matched_insert_all("NOT s.gone", except_cols=["gone"]).execute()
