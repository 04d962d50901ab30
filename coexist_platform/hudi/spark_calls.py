"""Calls to Spark that change a table: fenced, and with errors that quote no row."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coexist_platform.config.locks import Lock
from coexist_platform.hudi.fence import announced_write, end_abandoned_write
from coexist_platform.hudi.locks import Role
from coexist_platform.hudi.table import HudiTable
from coexist_platform.model.errors import Outage
from coexist_platform.storage.locations import (
    Location,
)

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

GetSpark = Callable[[], "SparkSession"]


@dataclass(frozen=True)
class FencedSpark:
    """For the holder of one of a table's locks."""

    table: HudiTable
    role: Role
    lock: Lock
    spark: GetSpark

    @property
    def _note(self) -> Location:
        return self.table.work_folder / f"{self.role}.json"

    def end_abandoned_call(self) -> None:
        if self._note.exists():
            with spark_errors(f"Table {self.table.name}"):
                end_abandoned_write(self.spark(), self._note)

    @contextmanager
    def call(self, verb: str) -> Iterator[SparkSession]:
        with spark_errors(f"Table {self.table.name}", f"Spark failed to {verb} it"):
            spark = self.spark()
            self.lock.confirm()
            with announced_write(spark, self._note):
                # Whoever gets the lock after this will find the note.
                self.lock.confirm()
                yield spark


@contextmanager
def spark_errors(place: str, what: str = "Spark failed to write it") -> Iterator[None]:
    """Keep only the names of Spark's exceptions, since Hudi's messages can quote a key."""
    import grpc
    from pyspark.errors import PySparkException

    try:
        yield
    except (PySparkException, grpc.RpcError) as error:
        names = dict.fromkeys(re.findall(r"\b[A-Z]\w*(?:Exception|Error)\b", str(error)))
        cause = f"{what} ({', '.join([*names][:4]) or type(error).__name__})."
        remedy = "Check that Spark runs, and see its log: .coexist/logs/spark.log if embedded."
        raise Outage(place, cause, remedy) from None
