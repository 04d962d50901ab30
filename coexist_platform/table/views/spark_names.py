"""Enters the tables in Spark's catalog, so that a query can name them."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from coexist_platform.core.errors import UsageError
from coexist_platform.io.locations import for_spark
from coexist_platform.project.project import Project
from coexist_platform.project.spark_settings import FRESH_READS
from coexist_platform.table.hudi.spark_calls import spark_errors
from coexist_platform.table.hudi.table import HudiTable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_MARK = "Kept by coexist: "


def name_tables(project: Project, spark: "SparkSession", names: Iterable[str] = ()) -> None:
    """These, or else all. An entry has a fixed schema, so new columns make it anew."""
    if not (database := project.settings.spark.database):
        return
    with spark_errors(place := f"Spark's database {database}", "The tables cannot be named in it"):
        for name, value in (one for one in FRESH_READS.items() if spark.conf.get(one[0]) != one[1]):
            cause = "This server caches named tables, and so would give old rows."
            raise UsageError(place, cause, f"Start it with `{name}={value}`.")
        spark.sql(f"CREATE DATABASE IF NOT EXISTS `{database}`")
        listed = spark.sql(f"SHOW TABLE EXTENDED IN `{database}` LIKE '*'").collect()
        entries = {row.tableName: row.information for row in listed if not row.isTemporary}
        for name in entries.keys() - set(map(str.lower, project.names)):
            if _MARK in entries[name]:
                spark.sql(f"DROP TABLE IF EXISTS `{database}`.`{name}`")
        for name in names or project.tables:
            table = HudiTable.of(project, name)
            if not ((commit := table.last_commit()) and commit.checkpoint.columns):
                continue
            shape = f"{table.path}{commit.checkpoint.columns}{commit.checkpoint.layout}"
            comment, entry = (
                _MARK + hashlib.sha256(shape.encode()).hexdigest()[:12],
                entries.get(name.lower()),
            )
            if entry is not None and _MARK not in entry:
                cause = f"`{name}` is the name of another table there."
                raise UsageError(place, cause, "Choose another `spark.database` in resources/.")
            if comment not in (entry or ""):
                spark.sql(f"DROP TABLE IF EXISTS `{database}`.`{name}`")
                # `USING hudi` would run Hudi's own command, which wants to set the table up.
                spark.sql(
                    f"CREATE TABLE IF NOT EXISTS `{database}`.`{name}` USING org.apache.hudi "
                    f"OPTIONS (path {_text(for_spark(table.path))}) COMMENT '{comment}'"
                )


def _text(value: str) -> str:
    """This statement takes no parameters."""
    return (
        "'" + "".join(c if c.isalnum() or c in "/:._-" else f"\\U{ord(c):08x}" for c in value) + "'"
    )
