"""Checks that a user-supplied Spark has the versions and settings to write these tables."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from coexist_platform.core.errors import CoexistError
from coexist_platform.project.spark_settings import HUDI, REQUIRED_SETTINGS, SPARK
from coexist_platform.table.hudi.spark_calls import GetSpark, spark_errors, spark_time
from coexist_platform.table.hudi.table_services import is_in_utc

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_LARGEST_SKEW = timedelta(seconds=5)
"""Both clocks stamp instants, and Spark waits under the lock for the newest to pass."""
_HUDIS_VERSION = "SELECT java_method('org.apache.hudi.HoodieVersion', 'get') FROM VALUES (1)"


def require_fit(get_spark: GetSpark) -> str:
    with spark_errors("Spark", "It does not answer"):
        version = (spark := get_spark()).version
        hudi = _hudi_version(spark)
        settings = {name: spark.conf.get(name, None) or "" for name in REQUIRED_SETTINGS}
        needs = [
            f"{name}={wanted}"
            for name, wanted in REQUIRED_SETTINGS.items()
            if wanted not in re.split(r"\s*,\s*", settings[name])
        ]
        needs += [] if is_in_utc(spark) else ["-Duser.timezone=UTC on its driver"]
        before, theirs, after = datetime.now(UTC), spark_time(spark), datetime.now(UTC)
        if not before - _LARGEST_SKEW < theirs < after + _LARGEST_SKEW:
            needs.append("its clock in step with this machine's")
    if hudi != HUDI or not version.startswith(f"{SPARK}."):
        needs.insert(0, f"Spark {SPARK} and hudi-spark{SPARK}-bundle_2.13:{HUDI}")
    found = f"Spark {version} answers, with {f'Hudi {hudi}' if hudi else 'no Hudi'}."
    if needs:
        raise CoexistError("Spark", found, f"Start it with {'; '.join(needs)}.")
    return found


def _hudi_version(spark: SparkSession) -> str | None:
    from pyspark.errors import AnalysisException

    try:
        return str(spark.sql(_HUDIS_VERSION).collect()[0][0])
    except AnalysisException:
        return None
