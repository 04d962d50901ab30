"""A table as other programs see it."""

import io
import re
import time
import zlib
from contextlib import suppress
from itertools import pairwise

import fastavro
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
    return [path.name for path in paths_holding(site.root, text)]


def paths_holding(folder, *texts):
    """Knows nothing of the product: bytes, whatever unpacks from them, and Parquet as rows."""
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        with suppress(FileNotFoundError):
            if holds(path.read_bytes(), *texts):
                found.append(path)
    return found


def holds(data, *texts):
    parts = [part.lower() for part in _unpacked(data)]
    return any(text.lower().encode() in part for text in texts for part in parts)


def _unpacked(data):
    yield data
    for start in re.finditer(b"\x1f\x8b\x08", data):
        with suppress(zlib.error):
            yield zlib.decompressobj(31).decompress(data[start.start() :])
    # A log's blocks can be whole Parquet files.
    for start, end in pairwise(re.finditer(b"PAR1", data)):
        with suppress(pa.ArrowException, OSError):
            parquet = pq.ParquetFile(pa.BufferReader(data[start.start() : end.end()]))
            yield str(parquet.read().to_pylist()).encode()
    if data.startswith(b"Obj\1"):
        yield str(list(fastavro.reader(io.BytesIO(data)))).encode()


def unfinished(site):
    instants = active_instants(site.store().table.path)
    return [(i.action, i.state) for i in instants if not i.completed]


def wait_for(moment):
    """Polls without pause, since the moments worth killing at last milliseconds."""
    deadline = time.monotonic() + 120
    while not moment():
        assert time.monotonic() < deadline
        time.sleep(0.001)
