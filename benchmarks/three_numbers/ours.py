"""This product, on default table files that set only their buckets and their personal data."""

import math
import statistics
import time
from contextlib import contextmanager
from functools import partial
from itertools import count

import hudi
import pyarrow as pa

from benchmarks.three_numbers.measuring import COMMITS_IN_A_DAY
from coexist_platform import Register
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.point import instant_moment
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.dagster import ask_dagster, start_dagster, stop_dagster
from coexist_platform.embedded.ports import free_port
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.maintenance.cleaning import clean
from coexist_platform.maintenance.compaction import compact
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.project.loader import load_project
from coexist_platform.table.hudi.commits import author, completed_writes
from coexist_platform.table.hudi.options import CHECKPOINT_KEY
from tests.support.site import Site

ROWS_IN_BUCKET = 1_250_000
_PERSONAL_DATA = {"subject": "buyer", "by": "id"}
_COMMITS_IN_AN_HOUR = COMMITS_IN_A_DAY // 24
_LAUNCH = """mutation ($location: String!) {launchRun(executionParams: {selector: {
    repositoryLocationName: $location, repositoryName: "__repository__", jobName: "drain_kafka"
}}) {__typename}}"""
_LOCATION = "{workspaceOrError {... on Workspace {locationEntries {name}}}}"


class Platform:
    """A project, with its own Spark server."""

    def __init__(self, folder, broker):
        self.site = Site(folder)
        self.site.resources("erp", sources={"erp": broker.access})
        self.site.spark = SparkAccess(load_project(folder), Reporter())

    def table(self, source, **settings):
        return self.tables([source], **settings)[0]

    def tables(self, sources, **settings):
        for source in sources:
            index = {"buckets": max(2, math.ceil(source.orders.first_rows / ROWS_IN_BUCKET))}
            settings |= {"index": index, "personal_data": _PERSONAL_DATA}
            self.site.table(source.topic, topic=source.topic, approved=False, **settings)
        ctx = self.site.approve().ctx
        return [Ours(self, one, ctx.store(ctx.project.table(one.topic))) for one in sources]

    def check_keys(self, tables):
        """Dagster would otherwise do it, once, for each new table."""
        inspection = Inspection(self.site.ctx)
        for table in tables:
            run_checks(inspection, table.source.topic, ["key_uniqueness"])

    @contextmanager
    def under_dagster(self):
        project = load_project(self.site.root)
        self.site.spark.start()
        try:
            start_dagster(project, free_port())
            yield
        finally:
            stop_dagster(project)

    def launch_next_run(self):
        """As the sensor does when a run is ten minutes old."""
        ask = partial(ask_dagster, load_project(self.site.root))
        [location] = ask(_LOCATION)["workspaceOrError"]["locationEntries"]
        if ask(_LAUNCH, location=location["name"])["launchRun"]["__typename"] != "LaunchRunSuccess":
            raise SystemExit("Dagster did not launch the next run.")

    def servers(self):
        project = load_project(self.site.root)
        return [Server.of(project, name) for name in ("spark", "dagster")]

    def close(self):
        self.site.spark.close()


class Ours:
    name = "coexist"

    def __init__(self, platform, source, store):
        self.platform, self.source, self._site = platform, source, platform.site
        self.store = store
        self.folders = [self.store.table.path, self.store.journal.folder]
        self.work_folder = self.store.table.work_folder

    def catch_up(self):
        self._site.catch_up(self.source.topic)

    def following(self):
        return self.platform.under_dagster()

    @contextmanager
    def committing(self):
        """Gives a function that commits what has been sent, with the hourly maintenance."""
        ctx, commits = self._site.ctx, count(1)
        spec = ctx.project.table(self.source.topic)
        with ctx.sources:
            ingest = TableIngest(ctx, spec)

            def commit():
                ingest.step()
                if next(commits) % _COMMITS_IN_AN_HOUR == 0:
                    compact(ctx, spec), clean(ctx, spec)

            yield commit

    def offsets(self):
        return self.store.checkpoint().stream("erp").offsets

    def commits(self):
        ours = (i for i in completed_writes(self.store.table.path) if author(i) == "ingest")
        return [
            (
                instant_moment(instant.completed).timestamp(),
                Checkpoint.model_validate_json(instant.metadata()["extraMetadata"][CHECKPOINT_KEY])
                .stream("erp")
                .offsets,
            )
            for instant in reversed(list(ours))
        ]

    def rows(self):
        """As a reader that knows nothing of the product finds them."""
        batches = hudi.HudiTable(str(self.store.table.path)).read_stream()
        return (pa.table(batch) for batch in batches)

    def compact(self):
        self._site.compact(self.source.topic, everything=True)

    def read_by_key(self):
        """The median seconds for `snapshot(key=...)`, of which the first call is the slowest."""
        table, seconds = Register(self._site.root).table(self.source.topic), []
        for key in range(0, self.source.orders.first_rows, self.source.orders.first_rows // 50):
            started, found = time.perf_counter(), table.snapshot(key=key)
            seconds.append(time.perf_counter() - started)
            if list(found["id"]) != [key] * int(self.source.orders.versions[key] >= 0):
                raise SystemExit("A read by key has given the wrong row.")
        return {"median": round(statistics.median(seconds), 3), "worst": round(max(seconds), 3)}
