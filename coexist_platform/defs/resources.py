"""The resources that a user's own definitions can ask for."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import dagster as dg
from dagster_pyspark import LazyPySparkResource
from dagster_spark.utils import flatten_dict
from pydantic import Field, PrivateAttr

from coexist_platform.core.reporter import Reporter
from coexist_platform.defs.consuming import StepContext, consumer_name, consuming
from coexist_platform.embedded.spark import SparkAccess, connect
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.project.loader import load_project, load_project_again
from coexist_platform.read.consumer import Consumer
from coexist_platform.read.delivery import ChangeRequest
from coexist_platform.read.results import Changes
from coexist_platform.read.table import Table
from coexist_platform.register import Register
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.spark_names import name_tables

# Resources name only the project. Its secrets are read when needed, and never reach Dagster.
_PROJECT = Field(description="The project folder.")


class StorageResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The register's tables."""

    project: str = _PROJECT
    _reads: dict[tuple[str, str], ExitStack] = PrivateAttr(default_factory=dict)

    def table(self, name: str) -> Table:
        return Register(self.project).table(name)

    def changes(
        self,
        context: StepContext,
        table: str,
        *,
        consumer: str | None = None,
        images: bool = False,
        columns: Sequence[str] | None = None,
        resync: bool = False,
    ) -> Changes:
        """The changes since this asset last succeeded. `consumer` defaults to the asset's key."""
        project, name = load_project(self.project), consumer or consumer_name(context)
        stored = StoredTable.of(project, table)
        reader = Consumer(name, stored, Ledger(project).consumers)
        request = ChangeRequest(stored, reader, images=images, columns=columns, resync=resync)
        # A step retried in this process still has its first attempt's read open.
        (read := self._reads.setdefault((name, table), ExitStack())).close()
        return read.enter_context(consuming(context, request, reader))

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        with ExitStack() as exits:
            while self._reads:
                exits.push(self._reads.popitem()[1])


class SparkResource(LazyPySparkResource):
    """The project's Spark Connect server, started on first use if it is embedded."""

    project: str = _PROJECT
    spark_config: dict[str, Any] = Field(default={}, description="Settings for the session.")
    _access: SparkAccess = PrivateAttr()
    _named_in: Any = PrivateAttr(None)

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._access = SparkAccess(load_project(self.project), Reporter(), self._open_session)

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        self._access.close()

    @property
    def spark_session(self) -> Any:
        """With the tables named in `spark.database`, if that is set."""
        if (session := self._access()) is not self._named_in:
            name_tables(load_project_again(self.project), session)
            self._named_in = session
        return session

    def _open_session(self, url: str) -> Any:
        """The base class would take any session that the process has, be it stale or another's."""
        return connect(url, dict(flatten_dict(self.spark_config)))  # type: ignore[no-untyped-call]
