"""Writers and servers that die in the middle of a commit."""

import subprocess

import pytest

from coexist_platform.embedded.server import Server
from coexist_platform.ingest.table_ingest import TableIngest
from tests.support.engines import BY_SPARK, wait_for
from tests.support.events import Topic
from tests.support.site import COEXIST, eventually


def commits(table, pattern):
    return {path.name[:17] for path in table.path.glob(f".hoodie/timeline/{pattern}")}


def unfinished(table):
    return commits(table, "*.deltacommit.inflight") - commits(table, "*_*.deltacommit")


@pytest.fixture
def history(site, servers, name):
    """3,000 changes in Kafka, in batches of about 300. Gives the rows they end in."""
    topic, rows = Topic(name=name, partitions=2), {}
    for number in range(3000):
        if number % 7 == 6:
            topic.delete(id=rows.pop(next(iter(rows)))[0])
        else:
            row = rows[number % 900] = (number % 900, f"v{number}")
            topic.update(id=row[0], name=row[1])
    servers.create_topic(name, 2)
    servers.produce(topic.records)
    servers.attach(site.table(topic=name))
    site.resources("small", ingest={"batch_size": "400 kB"})
    return sorted(rows.values())


def assert_each_change_once(site, rows):
    assert site.values() == rows
    entries = site.store().journal.entries(site.store().checkpoint()).to_pylist()
    assert len({(entry["partition"], entry["offset"]) for entry in entries}) == len(entries) == 3000
    assert [entry["sequence"] for entry in entries] == list(range(1, 3001))
    assert not unfinished(site.store().table)


def test_after_sigkill_at_each_step_of_sparks_writes_the_table_equals_its_source(site, history):
    store = site.table(topic=site.spec().source.topic, **BY_SPARK).store()
    table, note = store.table, store.table.work_folder / "writing.json"

    def is_journal_ahead():
        files = sorted(store.journal.folder.glob("*.parquet"))
        return files and int(files[-1].stem[-19:]) > store.checkpoint().sequence

    for moment in (
        lambda: unfinished(table),
        is_journal_ahead,
        note.exists,
        lambda: unfinished(table),
    ):
        start = store.checkpoint().sequence
        with subprocess.Popen([*COEXIST, "ingest"], cwd=site.root) as writer:
            wait_for(lambda: not start or store.checkpoint().sequence > start)  # noqa: B023
            wait_for(moment)
            writer.kill()
        assert store.checkpoint().sequence < 3000
        # Take over at once, while Spark may still be running the dead client's write.
        TableIngest(site.ctx, site.spec()).step()
    site.run("ingest")
    assert_each_change_once(site, history)


def test_a_write_that_outlives_its_client_is_stopped_before_the_next_begins(site, spark, tmp_path):
    marker = tmp_path / "started"
    client = f"""
from pathlib import Path
from coexist_platform.project.loader import load_project
from coexist_platform.context import open_context
from coexist_platform.core.reporter import Reporter
with (
    open_context(project := load_project({str(site.root)!r}), Reporter()) as ctx,
    ctx.store(project.table("items")).locked() as writer,
    writer._fenced.call("write") as spark,
):
    Path({str(marker)!r}).touch()
    spark.sql("SELECT java_method('java.lang.Thread', 'sleep', 600000L) FROM VALUES (1)").collect()
"""

    def operations():
        query = "SELECT java_method('java.lang.Thread', 'getAllStackTraces') FROM VALUES (1)"
        return spark().sql(query).first()[0].count("SparkConnectExecuteThread") - 1

    with subprocess.Popen([COEXIST[0], "-c", client]) as process:
        eventually(lambda: marker.exists() and operations())
        process.kill()
    assert operations() == 1
    with site.store().locked():
        assert operations() == 0


def test_two_writers_at_once_apply_each_change_once(site, history):
    writers = [subprocess.Popen([*COEXIST, "ingest"], cwd=site.root) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert_each_change_once(site, history)


@pytest.mark.long
def test_a_first_write_that_spark_died_in_hides_no_later_commit(site, host, spark, history):
    site.table(topic=site.spec().source.topic, **BY_SPARK)
    table, server = site.store().table, Server.of(host, "spark")
    with subprocess.Popen([*COEXIST, "ingest"], cwd=site.root) as writer:
        wait_for(lambda: any(table.path.glob("*.parquet")))
        server.process().kill()
        writer.kill()
    assert unfinished(table)
    eventually(lambda: server.process() is None)
    site.resources("spark", spark={"remote": spark.start()})

    with subprocess.Popen([*COEXIST, "ingest"], cwd=site.root) as writer:
        wait_for(lambda: unfinished(table) and any(table.path.glob(".*.log.*")))
        server.process().kill()
        writer.kill()
    eventually(lambda: server.process() is None)
    site.resources("spark", spark={"remote": spark.start()})
    site.run("ingest")
    assert_each_change_once(site, history)
    assert spark().read.format("hudi").load(str(table.path)).count() == len(history)


def test_a_file_that_a_cancelled_task_leaves_late_is_removed_and_no_other(site, topic):
    topic.insert(id=1, name="a")
    site.ingest(topic.records)
    table, earlier = site.store().table, "20200101000000000"
    [base], committed = table.path.glob("*.parquet"), table.last_commit().instant
    stray = table.path / f"{base.name[:8]}-late_0-1-1_{earlier}.parquet"
    stray.write_bytes(base.read_bytes())
    for instant in (earlier, committed):
        (table.path / ".hoodie" / ".temp" / instant).mkdir(parents=True, exist_ok=True)

    topic.update(id=1, name="b")
    site.ingest(topic.records)
    assert (site.values(), list(table.path.glob("*.parquet"))) == ([(1, "b")], [base])
