"""Writes that go behind the register's back."""

from pyspark.sql.connect.functions import lit

from coexist_platform.io.locations import for_spark
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.loader import load_project
from coexist_platform.table.hudi.options import Tuning, table_options
from coexist_platform.table.stored import StoredTable


def plant_duplicate(root, spark, name="items"):
    """Copy one row under another record key, as a careless outside job might."""
    project = load_project(root)
    store = StoredTable(project, spec := project.table(name), spark, Ledger(project))
    # Hudi would roll back whichever of two single writers it found unfinished.
    with store.locked():
        row = spark().read.format("hudi").load(for_spark(store.table.path)).limit(1)
        row = row.drop(*(c for c in row.columns if c.startswith("_hoodie_") and "deleted" not in c))
        row = spark().createDataFrame(row.toArrow(), row.schema)
        writer = row.withColumn("_coexist_key", lit("planted")).write.format("hudi")
        options = table_options(name, spec.layout, Tuning.of(spec))
        writer.options(**options).mode("append").save(for_spark(store.table.path))
