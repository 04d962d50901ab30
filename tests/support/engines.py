"""A table as other programs see it."""

import io
import re
import time
import zlib
from contextlib import contextmanager, suppress
from itertools import pairwise

import fastavro
import hudi
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coexist_platform.core.arrow import stored_schema
from coexist_platform.table.hudi import options
from coexist_platform.table.hudi.columns import BOOKKEEPING
from coexist_platform.table.hudi.timeline import active_instants

BY_SPARK = {"hudi_options": {"hoodie.parquet.page.size": 2**20}}
"""Any option for Hudi's own writer makes it the table's writer."""


def assert_plain_hudi(site, spark, name="items"):
    """Both engines give the rows that we do, from the table's path alone. So does a lookup."""
    store = site.store(name)
    checkpoint, path = store.checkpoint(), str(store.table.path)
    schema = stored_schema(checkpoint.columns)

    def rows(table):
        own = [n for n in table.column_names if n not in BOOKKEEPING.names]
        assert own == schema.names
        return table.sort_by("_coexist_key").select(own).cast(schema)

    ours = rows(pa.concat_tables(store.table.scan(checkpoint.columns)))
    assert_same_rows(rows(pa.Table.from_batches(hudi.HudiTable(path).read())), ours)
    if spark:
        assert_same_rows(rows(spark().read.format("hudi").load(path).toArrow()), ours)
    keys = pa.concat_tables(store.table.scan(()))["_coexist_key"].combine_chunks()
    assert_same_rows(rows(pa.concat_tables(store.find(keys, checkpoint))), ours)


def assert_same_rows(found, expected):
    """Every value of every row. NaN equals NaN, and -0.0 is not 0.0."""
    assert (found.schema, len(found)) == (expected.schema, len(expected))
    for name in expected.column_names:
        pairs = zip(*(_comparable(table[name]) for table in (found, expected)), strict=True)
        wrong = [(row, a, b) for row, (a, b) in enumerate(pairs) if repr(a) != repr(b)]
        assert not wrong, f"{name} differs in {len(wrong)} rows, first {wrong[0]}"


def _comparable(column):
    return column.cast(_without_dates(column.type)).to_pylist()


def _without_dates(type_):
    """Python's own end at the years 1 and 9999."""
    if pa.types.is_map(type_):
        return pa.map_(type_.key_type, _without_dates(type_.item_type))
    if pa.types.is_list(type_):
        return pa.list_(_without_dates(type_.value_type))
    if pa.types.is_struct(type_):
        return pa.struct([field.with_type(_without_dates(field.type)) for field in type_])
    if pa.types.is_temporal(type_):
        return pa.int32() if type_.bit_width == 32 else pa.int64()
    return type_


def files_holding(site, text):
    return [path.name for path in paths_holding(site.root, text)]


def paths_holding(place, *texts):
    """Knows nothing of the product: bytes, whatever unpacks from them, and Parquet as rows."""
    assert place.exists()
    found = []
    for path in filter(lambda path: path.is_file(), [place, *place.rglob("*")]):
        with suppress(FileNotFoundError):
            if holds(path.read_bytes(), *texts):
                found.append(path)
    return found


def holds(data, *texts):
    parts = [part.lower() for part in _unpacked(data)]
    # Bytes have a case only in ASCII.
    forms = {form.encode().lower() for text in texts for form in (text, text.lower(), text.upper())}
    return any(form in part for form in forms for part in parts)


def _unpacked(data):
    yield data
    for start in re.finditer(b"\x1f\x8b\x08", data):
        with suppress(zlib.error):
            yield zlib.decompressobj(31).decompress(data[start.start() :])
    yield str(stored_rows(data, as_stored=True)).encode()
    if data.startswith(b"Obj\1"):
        yield str(list(fastavro.reader(io.BytesIO(data)))).encode()


def stored_rows(data, *, as_stored=False):
    """Of a Parquet file, or a log whose blocks are whole ones. A journal's images count as rows."""
    rows = []
    for start, end in pairwise(re.finditer(b"PAR1", data)):
        with suppress(pa.ArrowException, OSError):
            rows += (
                pq.ParquetFile(pa.BufferReader(data[start.start() : end.end()])).read().to_pylist()
            )
    images = ([row["before"], row["after"]] if "after" in row else [row] for row in rows)
    return rows if as_stored else [row for both in images for row in both if row]


def unfinished(site):
    instants = active_instants(site.store().table.path)
    return [(i.action, i.state) for i in instants if not i.completed]


def wait_for(moment):
    """Polls without pause, since the moments worth killing at last milliseconds."""
    deadline = time.monotonic() + 120
    while not moment():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@contextmanager
def through_spark():
    """Commits are made by Hudi's own writer, as large ones are on a cluster."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(options, "ON_A_CLUSTER_FROM", 0)
        yield
