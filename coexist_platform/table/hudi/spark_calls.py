"""Spark calls that change a table: fenced by in-flight markers, with no row values in errors."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from coexist_platform.core.errors import Outage
from coexist_platform.core.point import from_ms, instant_moment, instant_time
from coexist_platform.core.units import format_seconds
from coexist_platform.io.failpoints import failpoint
from coexist_platform.io.leases import Lease
from coexist_platform.io.locations import (
    Location,
    is_there,
)
from coexist_platform.table.hudi.fence import (
    await_end,
    interrupt,
    tagged,
)
from coexist_platform.table.hudi.locks import Role
from coexist_platform.table.hudi.markers import Marker
from coexist_platform.table.hudi.recovery import recover_from
from coexist_platform.table.hudi.syncing import syncing
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.hudi.timeline import active_instants, newest_time, properties_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

GetSpark = Callable[[], "SparkSession"]


CLOCK_TOLERANCE = timedelta(minutes=1)
"""If the clock is at most this far behind a table's last instant, the writer waits."""

_CLOCK = "SELECT java_method('java.lang.System', 'currentTimeMillis') FROM VALUES (1)"


@dataclass(frozen=True)
class FencedSpark:
    """Makes Spark calls under an in-flight marker. The caller must have a table lock."""

    table: HudiTable
    role: Role
    lease: Lease
    spark: GetSpark

    def end_abandoned_call(self) -> None:
        if (marker := Marker.read(self._marker_path)) is None:
            return
        with spark_errors(f"Table {self.table.name}"):
            if marker.tag:
                running = interrupt(spark := self.spark(), marker)
                marker = marker.but(operations=(*marker.operations, *running))
                marker.write(self._marker_path, self.lease)
                await_end(spark, marker.operations)
        recover_from(self.table.path, marker, self.lease)
        self.lease.remove([self._marker_path])

    def clock_behind_by(self, instant: str) -> timedelta:
        """Compares with Spark's clock, since that is the one that timestamps instants."""
        with spark_errors(f"Table {self.table.name}", "Spark failed to tell the time"):
            return instant_moment(instant) - spark_time(self.spark())

    @contextmanager
    def call(self, verb: str, path: Location | None = None) -> Iterator[SparkSession]:
        """Wraps a call on the table, or its copy at `path`. A failure leaves the marker."""
        if (path := path or self.table.path) == self.table.path:
            self.table.require_intact()
        self._await_clock(newest := newest_time(active_instants(path)))
        with spark_errors(f"Table {self.table.name}", f"Spark failed to {verb} it"):
            with tagged(spark := self.spark(), self._new_marker()) as marker:
                marker.write(self._marker_path, self.lease)
                failpoint("write.announced")
                # Whoever gets the lock after this will find the marker.
                self.lease.confirm()
                with syncing(path):
                    yield spark
                    failpoint("write.returned")
            self._keep_in_order(path, marker, newest)
        self.lease.remove([self._marker_path])

    @property
    def _marker_path(self) -> Location:
        return self.table.marker_path(self.role)

    def _new_marker(self) -> Marker:
        active, properties = active_instants(self.table.path), properties_path(self.table.path)
        marker = Marker(properties=properties.read_text("latin-1") if is_there(properties) else "")
        if self.role == "servicing":
            return marker.but(compactions=tuple(i.time for i in active if i.action == "compaction"))
        # A compaction that was planned earlier is not this call's, whenever it completes.
        settled = (i for i in active if i.action == "compaction" or (i.completed and i.is_write))
        return marker.but(after=max((instant.time for instant in settled), default=""))

    def _await_clock(self, newest: str) -> None:
        """Waits for the clock to pass the last instant, or readers would skip the next one."""
        while newest and (behind := self.clock_behind_by(newest)) >= timedelta(0):
            if behind > CLOCK_TOLERANCE:
                raise Outage(
                    f"Table {self.table.name}",
                    f"Spark's clock is {format_seconds(behind.total_seconds())} behind the "
                    "table's last instant.",
                    "Synchronise its clock and that of the machine that ingests, or wait if one "
                    "was set back.",
                )
            time.sleep(behind.total_seconds())

    def _keep_in_order(self, path: Location, marker: Marker, newest: str) -> None:
        """Fixes completion times that are out of order because the clock went back mid-call."""
        for instant in active_instants(path):
            earliest, file = max(instant.time, newest), instant.content
            if marker.covers(instant.time) and (instant.completed or earliest) < earliest:
                assert not isinstance(file, bytes)
                later = instant_time(instant_moment(earliest) + timedelta(milliseconds=1))
                name = f"{instant.time}_{later}.{instant.action}"
                self.lease.write(file.parent / name, file.read_bytes())
                self.lease.remove([file])


def spark_time(spark: SparkSession) -> datetime:
    return from_ms(int(spark.sql(_CLOCK).collect()[0][0]))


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
