"""Ingest and an outside Spark job, writing one table under non-blocking concurrency."""

from concurrent.futures import ThreadPoolExecutor

import hudi
import pytest

from coexist_platform import CoexistError, Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.maintenance import cleaning
from coexist_platform.table.hudi.timeline import archived_instants
from tests.support.engines import assert_plain_hudi, unfinished


@pytest.fixture
def site(empty_site):
    return empty_site.table(concurrency="non_blocking")


def write_outside(site, spark, number, partition=None, **options):
    """As the manual tells an outside job to."""
    table = Register(site.root).table("items")
    values = {"_coexist_key": str(number), "_coexist_sequence": 0, "_hoodie_is_deleted": False}
    values |= {"_coexist_partition": partition, "id": number, "name": "outside"}
    schema = spark().read.format("hudi").load(str(table.path)).schema[5:]
    row = spark().createDataFrame([[values[field.name] for field in schema]], schema)
    writer = row.write.format("hudi").options(**table.write_options() | options)
    writer.mode("append").save(str(table.path))


def test_ingest_compaction_and_an_outside_job_all_write_at_once(site, spark, topic):
    site.table(concurrency="non_blocking", retention="0s").ingest([topic.insert(id=0, name="ours")])
    first = site.store().files().instants[0].completed
    with (
        SparkAccess(site.ctx.project, Reporter()) as other,
        ThreadPoolExecutor() as pool,
    ):
        write_outside(site, other, 1000)
        job = pool.submit(lambda: [write_outside(site, other, 1001 + n) for n in range(3)])
        while not job.done():
            site.ingest([topic.insert(id=len(topic.records), name="ours")])
            if len(topic.records) == 2:
                site.compact()
        job.result()
    ours = [(n, "ours") for n in range(len(topic.records))]
    rows = [*ours, *((n, "outside") for n in range(1000, 1004))]
    since = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.read.begin.instanttime": first,
    }
    changed = spark().read.format("hudi").options(**since).load(str(site.store().table.path))
    assert sorted((row.id, row["name"]) for row in changed.collect()) == rows[1:]

    site.compact(), site.clean()
    assert (site.values(), site.check("outside_commits").figures) == (rows, {"commits": 4})
    assert_plain_hudi(site, spark)


def test_a_buckets_crashed_first_write_hides_no_later_commit(site, spark, topic):
    site.table(concurrency="non_blocking", partition_by="name", index={"buckets": 1})
    site.ingest([topic.insert(id=1, name="a")])
    site.ingest([topic.insert(id=2, name="b")])
    max(site.store().table.path.glob(".hoodie/timeline/*_*.deltacommit")).unlink()
    topic.insert(id=3, name="b")
    site.ingest(topic.records)
    for maintenance in (lambda: None, site.compact, site.clean):
        maintenance()
        assert site.values() == [(1, "a"), (2, "b"), (3, "b")]
        assert_plain_hudi(site, spark)
    assert unfinished(site) == []


def test_a_bucket_that_an_outside_job_replaced_stops_the_table(site, spark, topic):
    site.table(concurrency="non_blocking", partition_by="name").ingest(
        [topic.insert(id=1, name="a")]
    )
    deletion = {
        "hoodie.datasource.write.operation": "delete_partition",
        "hoodie.datasource.write.partitions.to.delete": "a",
    }
    write_outside(site, spark, 1, "a", **deletion)
    again = [topic.update(id=1, name="a")]
    with pytest.raises(CoexistError, match="coexist rebuild items"):
        site.ingest(again)
    site.run("rebuild", "items")
    site.ingest(again)
    assert site.values() == [(1, "a")]
    assert_plain_hudi(site, spark)


def test_a_rebuild_gives_way_to_an_outside_commit_that_it_would_lose(site, spark, topic):
    site.ingest([topic.insert(id=1, name="ours")])
    store = site.store()

    def rows():
        yield from store.scan(store.checkpoint())
        write_outside(site, spark, 2)

    with store.locked() as writer, pytest.raises(CoexistError, match="Another program wrote"):
        writer.rebuild(rows(), store.checkpoint())
    assert site.values() == [(1, "ours"), (2, "outside")]


def test_a_table_for_one_writer_gives_no_options_to_another(site, topic):
    site.table().ingest([topic.insert(id=1)])
    with pytest.raises(CoexistError, match="concurrency: non_blocking"):
        Register(site.root).table("items").write_options()


@pytest.mark.parametrize("as_released", [False, True])
def test_a_bucket_that_has_only_logs_is_read_whole_after_archiving(
    site, spark, topic, monkeypatch, as_released
):
    site.table(concurrency="non_blocking", partition_by="name", index={"buckets": 1})
    for number in range(7):
        site.ingest([topic.insert(id=number, name="b" if number else "a")])
    rows, store = site.values(), site.store()
    if as_released:
        with store.servicing() as services:
            services.archive(keep=4)
        assert sum(map(len, hudi.HudiTable(str(store.table.path)).read())) < 7
        with pytest.raises(CoexistError, match="would miss the rows"):
            site.values()
        site.ingest(topic.records)
    else:
        monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 5)
        monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 4)
        site.clean()
    assert any(archived_instants(store.table.path))
    assert_plain_hudi(site, spark)
    site.rebuild()
    assert (len(rows), site.values()) == (7, rows)
