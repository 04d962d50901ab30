"""Stock Hudi: Structured Streaming and `from_avro` into a merge-on-read table, with its defaults.

It stands in for Hudi Streamer. Its Spark gets this product's JVM and file system settings, and
twice the memory.
"""

import json
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from platformdirs import user_cache_path

from benchmarks.three_numbers.orders import VALUE_SCHEMA
from coexist_platform.core.point import instant_moment
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import Artifact, download, fetch
from coexist_platform.embedded.spark import HADOOP_DEFAULTS, JAVA_OPTIONS, SETTINGS
from coexist_platform.table.hudi.timeline import active_instants, all_instants

_OPTIONS = {
    "hoodie.table.name": "orders",
    "hoodie.datasource.write.table.type": "MERGE_ON_READ",
    "hoodie.datasource.write.recordkey.field": "id",
    "hoodie.table.ordering.fields": "lsn",
}
_EVENTS_IN_BATCH = 5_000_000
"""Hudi Streamer's default."""


class StockSpark:
    """In a process of its own, since one with a Spark Connect client can have no other."""

    def __init__(self, folder):
        self.folder = folder
        self._process = ProcessPoolExecutor(1, get_context("spawn"))
        self._worker = psutil.Process(self._process.submit(os.getpid).result())

    def call(self, function, *arguments):
        return self._process.submit(_in_spark, self.folder, function, *arguments).result()

    def table(self, source):
        return Stock(self, source)

    def close(self):
        # The JVM can outlive its worker, and would slow the trials that follow.
        for jvm in self._worker.children():
            jvm.kill()
        self._process.shutdown()


class Stock:
    name = "stock Hudi"

    def __init__(self, spark, source):
        self.source, self._spark = source, spark
        self._table, self._checkpoint, self._copy = (
            spark.folder / source.topic / name for name in ("table", "checkpoint", "copy")
        )
        self.folders = [self._table, self._checkpoint]

    def catch_up(self):
        with self.following():
            self._await_source()

    @contextmanager
    def following(self):
        kafka = self.source.broker.settings.kafka
        self._spark.call(_start, kafka, self.source.topic, self._table, self._checkpoint)
        try:
            yield
            # Hudi can overflow its stack, and end Spark, if a stop interrupts its read of a log.
            self._await_compaction()
        finally:
            self._spark.call(_stop)

    @contextmanager
    def committing(self):
        # A running stream may split what is sent together, and a sixth commit can bring a
        # second compaction into the five that are scaled to a day.
        yield self.catch_up

    def offsets(self):
        done = [int(path.name) for path in self._checkpoint.glob("commits/[0-9]*")]
        return self._offsets_of(max(done)) if done else {}

    def commits(self):
        found = []
        for instant in reversed(list(all_instants(self._table))):
            if instant.action == "deltacommit" and instant.completed:
                batch = instant.metadata()["extraMetadata"]["_hudi_streaming_sink_checkpoint"]
                offsets = self._offsets_of(*json.loads(batch).values())
                found.append((instant_moment(instant.completed).timestamp(), offsets))
        return found

    def rows(self):
        self._spark.call(_copy, self._table, self._copy)
        return (pq.read_table(path) for path in self._copy.glob("*.parquet"))

    def _await_source(self):
        while not self.source.is_reached_by(self.offsets()):
            self._spark.call(_require_running)
            time.sleep(0.1)

    def _await_compaction(self):
        while any(i.action == "compaction" for i in active_instants(self._table)):
            self._spark.call(_require_running)
            time.sleep(0.5)

    def _offsets_of(self, batch):
        last_line = (self._checkpoint / "offsets" / str(batch)).read_text().splitlines()[-1]
        return {int(p): offset for p, offset in json.loads(last_line)[self.source.topic].items()}


def _in_spark(folder, function, *arguments):
    try:
        return function(_session(folder), *arguments)
    except Exception as error:
        # Py4J's errors cannot be pickled, and the log is deleted with the trial's folder.
        log = (folder / "spark.log").read_text(errors="replace")[-20_000:]
        raise RuntimeError(f"Stock Hudi failed: {error}\nIts log ends:\n{log}") from None


@cache
def _session(folder):
    from pyspark.sql import SparkSession

    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for name in [name for name in os.environ if name.startswith("SPARK_")]:
        del os.environ[name]
    for stream in (1, 2):
        os.dup2(os.open("spark.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    settings = SETTINGS | {
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": JAVA_OPTIONS,
        "spark.driver.extraClassPath": os.pathsep.join(map(str, [HADOOP_DEFAULTS, *_jars()])),
        "spark.sql.streaming.minBatchesToRetain": "1000",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session


def _jars():
    lines = Path(__file__).with_name("stock_jars.tsv").read_text().splitlines()
    pinned = [
        Artifact(f, sha256, int(size), path) for f, sha256, size, path in map(str.split, lines)
    ]
    root = user_cache_path("coexist-platform") / "benchmark"
    download([jar for jar in pinned if not (root / jar.file).exists()], root, "jars", Reporter())
    return [*fetch("hudi", Reporter()).glob("*.jar"), *(root / jar.file for jar in pinned)]


def _start(spark, kafka, topic, table, checkpoint):
    from pyspark.sql import functions as f
    from pyspark.sql.avro.functions import from_avro

    login = "org.apache.kafka.common.security.plain.PlainLoginModule required "
    login += 'username="{}" password="{}";'
    options = dict(kafka.options, **{"bootstrap.servers": kafka.bootstrap_servers})
    options["sasl.jaas.config"] = login.format(
        options.pop("sasl.username"), options.pop("sasl.password")
    )
    reading = {f"kafka.{name}": value for name, value in options.items()}
    reading |= {
        "subscribe": topic,
        "startingOffsets": "earliest",
        "maxOffsetsPerTrigger": _EVENTS_IN_BATCH,
    }
    records = spark.readStream.format("kafka").options(**reading).load().where("value IS NOT NULL")
    events = records.select(from_avro(f.expr("substring(value, 6)"), VALUE_SCHEMA).alias("e"))
    changes = events.selectExpr(
        "coalesce(e.after, e.before) AS row", "e.source.lsn", "e.op = 'd' AS _hoodie_is_deleted"
    )
    writer = changes.select("row.*", "lsn", "_hoodie_is_deleted").writeStream.format("hudi")
    writer.options(checkpointLocation=str(checkpoint), **_OPTIONS).start(str(table))


def _require_running(spark):
    if not spark.streams.active:
        raise RuntimeError("Its query has stopped.")


def _stop(spark):
    for query in spark.streams.active:
        query.stop()


def _copy(spark, table, target):
    rows = spark.read.format("hudi").load(str(table))
    rows = rows.select([name for name in rows.columns if not name.startswith("_hoodie")])
    rows.write.mode("overwrite").option("maxRecordsPerFile", 10**6).parquet(str(target))
