"""A table as other programs see it."""

import time

import hudi
import pyarrow as pa
import pyarrow.parquet as pq

from coexist_platform.hudi.timeline import active_instants
from coexist_platform.model.arrow import stored_schema


def assert_plain_hudi(site, spark, name="items"):
    """Both engines give the same rows as we do, knowing nothing but the table's path."""
    store = site.store(name)
    schema = stored_schema(store.checkpoint().columns)

    def rows(table):
        return table.sort_by("_coexist_key").select(schema.names).cast(schema)

    ours = rows(pa.concat_tables(store.table.scan(store.checkpoint().columns)))
    native = pa.Table.from_batches(hudi.HudiTable(str(store.table.path)).read())
    by_spark = spark().read.format("hudi").load(str(store.table.path)).toArrow()
    assert str(rows(native).to_string(preview_cols=99)) == ours.to_string(preview_cols=99)
    assert rows(by_spark).to_string(preview_cols=99) == ours.to_string(preview_cols=99)


def files_holding(site, text):
    """Searches every file of the project as bytes, and each Parquet file as rows too."""
    found = []
    for path in filter(lambda path: path.is_file(), site.root.rglob("*")):
        is_parquet = path.suffix == ".parquet"
        rows = str(pq.ParquetFile(path).read().to_pylist()) if is_parquet else ""
        if text.encode() in path.read_bytes() or text in rows:
            found.append(path.name)
    return found


def unfinished(site):
    instants = active_instants(site.store().table.path)
    return [(i.action, i.state) for i in instants if not i.completed]


def wait_for(moment):
    """Polls without pause, since the moments worth killing at last milliseconds."""
    deadline = time.monotonic() + 120
    while not moment():
        assert time.monotonic() < deadline
        time.sleep(0.001)
