"""Commits a table's first rows straight from Arrow, journal and all. Decoding would take long."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.table.journal.files import ENTRY_SCHEMA, image
from coexist_platform.table.stored import Write

COLUMNS = {"id": "int64", "amount": "int64", "name": "string"}
ROWS_IN_LOAD = 500_000


def require_rows(found, ids, changed=()):
    """Just these rows, each as it was loaded, but for the amount of -1 in those that changed."""
    ids = pa.array(np.sort(ids))
    amounts = pc.if_else(pc.is_in(ids, pa.array(changed, pa.int64())), -1, ids)
    names = pc.binary_join_element_wise("customer", ids.cast(pa.string()), " ")
    found = found.select(list(COLUMNS)).sort_by("id")
    if found.columns != [pa.chunked_array([column]) for column in (ids, amounts, names)]:
        sys.exit("A read gave wrong rows.")


def inserted(data, checkpoint):
    """The write of rows whose ids follow one another, and are one less than their sequences."""
    count, sequences = len(data), pc.add(data["id"].cast(pa.int64()), 1)
    keys, after = data["id"].cast(pa.string()), image(data, pa.repeat(False, count))
    lines = {field.name: pa.nulls(count, field.type) for field in ENTRY_SCHEMA}
    lines |= {"sequence": sequences, "op": pa.repeat("insert", count), "key": keys}
    lines |= {"before": pa.nulls(count, after.type), "after": after}
    written, last = (
        data.append_column(KEY, keys).append_column(SEQUENCE, sequences),
        sequences[-1].as_py(),
    )
    return Write(checkpoint.but(sequence=last, rows=last), pa.table(lines), written, written[:0])


def load(site, topic, rows):
    site.ingest(topic.snapshot({"id": 0, "amount": 0, "name": "customer 0"}))
    store = site.store()
    for first in range(1, rows, ROWS_IN_LOAD):
        ids = np.arange(first, min(first + ROWS_IN_LOAD, rows))
        data = pa.table({"id": ids, "amount": ids, "name": [f"customer {n}" for n in ids]})
        with store.locked() as writer:
            store.commit(writer, inserted(data, store.checkpoint()))
    site.compact(everything=True)
