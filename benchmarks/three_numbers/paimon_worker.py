# /// script
# dependencies = ["pypaimon==2.1.0"]
# ///
"""pypaimon needs an older Arrow than this project has, so it runs in a process of its own.

Each line of input is a verb and the path of an Arrow file. Each is answered with a line.
"""

import sys

import pyarrow as pa
from pyarrow import feather
from pypaimon import CatalogFactory, Schema

NAME = "erp.orders"


def write(catalog, buckets, path):
    rows = feather.read_table(path)
    fields = [field.with_nullable(field.name != "id") for field in rows.schema]
    options = {"bucket": buckets, "rowkind.field": "kind"}
    schema = Schema.from_pyarrow_schema(pa.schema(fields), primary_keys=["id"], options=options)
    catalog.create_table(NAME, schema, ignore_if_exists=True)
    builder = catalog.get_table(NAME).new_batch_write_builder()
    writer, commit = builder.new_write(), builder.new_commit()
    writer.write_arrow(rows.cast(pa.schema(fields)))
    commit.commit(writer.prepare_commit())
    writer.close(), commit.close()


def read(catalog, path):
    builder = catalog.get_table(NAME).new_read_builder()
    rows = builder.new_read().to_arrow(builder.new_scan().plan().splits())
    feather.write_feather(rows, path)


def main(warehouse, buckets):
    catalog = CatalogFactory.create({"warehouse": warehouse})
    catalog.create_database("erp", ignore_if_exists=True)
    for line in sys.stdin:
        verb, _, path = line.rstrip("\n").partition(" ")
        if verb == "write":
            write(catalog, buckets, path)
        elif verb == "read":
            read(catalog, path)
        sys.stdout.write("done\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
