"""Writes that go behind the register's back."""

from pyspark.sql.connect.functions import lit

from coexist_platform.hudi.options import table_options


def plant_duplicate(site, spark, name="items"):
    """Copy one row under another record key, as a careless outside job might."""
    path = str(site.store(name).table.path)
    row = spark().read.format("hudi").load(path).limit(1)
    row = row.drop(
        *(
            column
            for column in row.columns
            if column.startswith("_hoodie_") and "deleted" not in column
        )
    )
    row = (
        spark()
        .createDataFrame(row.toArrow(), row.schema)
        .withColumn("_coexist_key", lit("planted"))
    )
    options = table_options(name, site.spec(name).layout)
    del options["hoodie.write.rolling.metadata.keys"]
    row.write.format("hudi").options(**options).mode("append").save(path)
