"""The versions and settings required of any Spark that writes the tables, embedded or not."""

SPARK, HUDI = "4.0", "1.2.1"
REQUIRED_SETTINGS = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    # Without the extension, some incremental queries return nothing and no error.
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    # The old list structure cannot hold a null.
    "spark.hadoop.parquet.avro.write-old-list-structure": "false",
    "spark.sql.session.timeZone": "UTC",
}
FRESH_READS = {"spark.sql.filesourceTableRelationCacheSize": "0"}
"""For `spark.database`. Or a session would go on showing a table as it was when first read."""
