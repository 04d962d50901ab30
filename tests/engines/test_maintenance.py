"""Compaction, cleaning and archival on real Hudi, and the ways they go wrong."""

import base64
import json
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyspark.errors import PySparkException

from coexist_platform.core.names import KEY, SEQUENCE
from coexist_platform.core.point import instant_moment
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.io import failpoints
from coexist_platform.maintenance import cleaning
from coexist_platform.monitoring.checks import tables
from coexist_platform.table.hudi import table_services
from tests.support.engines import assert_plain_hudi, files_holding, unfinished, wait_for
from tests.support.outside import plant_duplicate
from tests.support.site import COEXIST, Site, eventually


def load(site, topic, rows=20):
    """A base file and a log in each bucket."""
    site.ingest(topic.snapshot(*({"id": n, "name": "old"} for n in range(rows))))
    site.ingest([topic.update(id=n, name="new") for n in range(rows)])
    return [(n, "new") for n in range(rows)]


def log_counts(site):
    return sorted(len(slice_.logs) for slice_ in site.store().files().current.values())


def test_the_commands_show_their_plans_and_keep_to_the_budget(site, spark, topic):
    rows = load(site.table(retention="0s"), topic)
    [plan] = json.loads(site.run("compact", "--dry-run", "--json").stdout)
    assert (len(plan["groups"]), log_counts(site)) == (2, [1, 1])

    budget = max(group["cost"] for group in plan["groups"])
    site.table(retention="0s", compaction={"budget": f"{budget} B/day"})
    [done] = json.loads(site.run("compact", "--json").stdout)
    assert (log_counts(site), 0 < done["bytes_written"] <= budget) == ([0, 1], True)
    assert "1 file group must wait" in site.run("compact").stdout
    assert "more than `compaction.budget`" in site.run("check", expect=1).stdout

    assert "2 old files" in site.run("clean", "--dry-run").stdout
    assert len(site.store().files().superseded) == 1
    assert "2 old files" in site.run("clean").stdout
    assert (site.store().files().superseded, site.values()) == ([], rows)
    assert_plain_hudi(site, spark)


def test_the_past_is_kept_for_its_retention_and_then_goes_from_a_quiet_table(site, spark, topic):
    def as_of(instant):
        reader = spark().read.format("hudi").option("as.of.instant", instant)
        return sorted(row.name for row in reader.load(str(site.store().table.path)).collect())

    site.ingest(topic.snapshot({"id": 1, "name": "deleted-name"}, {"id": 2, "name": "b"}))
    first = site.store().table.last_commit().instant
    site.ingest([topic.delete(id=1)])
    site.compact(), site.clean()
    assert (as_of(first), len(site.changes())) == (["b", "deleted-name"], 3)

    site.table(retention="1s")
    eventually(
        lambda: (
            time.time()
            > instant_moment(site.store().files().instants[-1].completed).timestamp() + 1
        )
    )
    site.clean()
    assert (files_holding(site, "deleted-name"), site.values()) == ([], [(2, "b")])
    with pytest.raises(PySparkException, match="cleaned up"):
        as_of(first)


def test_offsets_survive_archival_and_the_timeline_shows_it_all(site, spark, topic, monkeypatch):
    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 2)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 2)
    rows = load(site, topic)
    site.compact()
    for _ in range(3):
        plant_duplicate(site.root, spark)
    site.clean()
    listed = json.loads(site.run("timeline", "items", "--json").stdout)
    assert [(entry["action"], entry["by"], entry["archived"]) for entry in listed] == [
        *[("deltacommit", "ingest", True)] * 2,
        ("compaction", "upkeep", True),
        ("deltacommit", "outside", True),
        *[("deltacommit", "outside", False)] * 2,
    ]
    assert "completed, archived" in site.run("timeline", "items").stdout
    assert site.store().checkpoint().stream("erp").offsets == {0: 40}
    assert site.check("outside_commits").figures == {"commits": 3}
    site.ingest(topic.records)
    assert (set(site.values()), len(site.changes())) == (set(rows), 40)
    assert_plain_hudi(site, spark)

    assert "3 outside commits acknowledged" in site.run("acknowledge", "items").stdout
    assert (site.check("outside_commits").passed, site.store().checkpoint().rows) == (True, 21)


@pytest.mark.parametrize("index", ["bucket", "record"])
def test_ingest_commits_while_a_compaction_is_under_way(site, spark, topic, monkeypatch, index):
    rows = dict(load(site.table(index=index, retention="0s"), topic))
    finish, chance = table_services.TableServices.finish_compactions, random.Random(1)

    def commit():
        number = chance.randrange(25)
        rows[number] = f"v{len(topic.records)}"
        site.ingest([topic.update(id=number, name=rows[number])])
        assert site.values() == sorted(rows.items())

    def finish_beside_ingest(services, instants):
        commit()
        with ThreadPoolExecutor() as pool:
            compaction = pool.submit(finish, services, instants)
            while not compaction.done():
                commit()
            compaction.result()

    monkeypatch.setattr(table_services.TableServices, "finish_compactions", finish_beside_ingest)
    assert site.compact().bytes_written
    assert site.store().checkpoint().stream("erp").offsets == {0: len(topic.records)}
    site.clean(), commit()
    assert_plain_hudi(site, spark)


@pytest.mark.long
def test_a_compaction_that_spark_died_in_is_finished_by_the_next_run(site, host, spark, topic):
    rows, server, path = load(site, topic, 3000), Server.of(host, "spark"), site.store().table.path
    with subprocess.Popen([*COEXIST, "compact"], cwd=site.root) as compactor:
        wait_for(lambda: len(list(path.glob("*.parquet"))) > 2)
        server.process().kill()
        compactor.kill()
    assert (unfinished(site), site.values()) == ([("compaction", "inflight")], rows)
    assert list(site.store().table.work_folder.glob("*.lock"))
    eventually(lambda: server.process() is None)
    site.resources("spark", spark={"remote": spark.start()})

    site.ingest([topic.update(id=0, name="later")])
    assert "finished 1 earlier plan" in site.run("compact").stdout
    assert (unfinished(site), site.values()) == ([], [(0, "later"), *rows[1:]])
    assert_plain_hudi(site, spark)


@pytest.mark.long
def test_a_cleaning_that_is_killed_at_each_step_is_finished_by_the_next(
    site, spark, topic, tmp_path
):
    rows = load(site.table(retention="0s"), topic)
    for _ in range(cleaning.LONGEST_TIMELINE):
        site.ingest([topic.update(id=0, name="deleted-name")])
    site.ingest([topic.delete(id=0)])
    site.compact(everything=True)
    for step in ("requested", "deleted", "horizon_moved", "archived"):
        (tmp_path / f"cleaning.{step}").write_text("SIGKILL 0")
        site.run("clean", expect=-signal.SIGKILL, env={failpoints.VARIABLE: str(tmp_path)})
        assert site.values() == rows[1:]
        if step == "requested":
            assert unfinished(site) == [("clean", "requested")]
            site.ingest([topic.update(id=1, name="new")])
            site.compact(everything=True)
    site.run("clean")
    assert (unfinished(site), files_holding(site, "deleted-name")) == ([], [])
    assert site.store().checkpoint().stream("erp").offsets == {0: len(topic.records)}
    assert_plain_hudi(site, spark)


def test_a_plan_that_a_kill_left_unbudgeted_is_withdrawn(site, topic, monkeypatch):
    load(site, topic)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(table_services, "narrow_compaction", lambda *_: exit()), site.compact()
    assert unfinished(site) == [("compaction", "requested")]
    site.table(compaction={"budget": "1 B"}).compact()
    assert (unfinished(site), log_counts(site)) == ([], [1, 1])


@pytest.mark.parametrize("index", ["bucket", "record"])
def test_a_failed_write_is_rolled_back_by_cleaning(site, topic, tmp_path, index):
    rows = load(site.table(index=index), topic)
    site.ingest([topic.update(id=1, name="never-committed")])
    timeline = site.store().table.path / ".hoodie" / "timeline"
    max(timeline.glob("*_*.deltacommit")).unlink()
    assert (unfinished(site), site.values()) == ([("deltacommit", "inflight")], rows)
    site.clean()
    assert (unfinished(site), files_holding(site, "never-committed")) == ([], [])
    site.ingest(topic.records)
    assert site.values()[1] == (1, "never-committed")


@pytest.mark.parametrize("index", ["bucket", "record"])
def test_a_failed_write_is_rolled_back_though_a_compaction_came_after_it(site, topic, index):
    rows = load(site.table(index=index), topic)
    site.ingest([topic.update(id=1, name="never-committed")])
    max((site.store().table.path / ".hoodie" / "timeline").glob("*_*.deltacommit")).unlink()
    site.compact(everything=True)
    assert (set(log_counts(site)), site.values()) == ({0}, rows)
    site.clean()
    assert (unfinished(site), files_holding(site, "never-committed")) == ([], [])
    site.ingest(topic.records)
    assert site.values() == [rows[0], (1, "never-committed"), *rows[2:]]


def test_logs_that_a_retried_task_wrote_twice_lose_nothing(site, spark, topic):
    rows = load(site.table(retention="0s"), topic)
    for log in list(site.store().table.path.glob(".*.log.*")):
        shutil.copy(log, log.with_name(log.name + "9"))
    site.ingest([topic.update(id=0, name="later")])
    site.compact(), site.clean()
    assert (site.values(), list(site.store().table.path.glob(".*.log.*"))) == (
        [(0, "later"), *rows[1:]],
        [],
    )


def test_the_quick_key_check_reads_the_keys_only_when_they_are_in_doubt(
    site, spark, topic, monkeypatch
):
    monkeypatch.setattr(tables, "_ALWAYS_READ_BELOW", 0)

    def quick():
        return site.check("key_uniqueness", thorough=False)

    load(site.table(index="bloom"), topic)
    assert "each with its own key" in quick().message
    site.ingest([topic.update(id=1, name="later")])
    with monkeypatch.context() as unread:
        unread.delattr(tables, "_count_keys")
        assert quick().outcome == "passed"

    [base] = site.store().table.path.glob("*.parquet")
    copy = shutil.copy(base, base.with_name("0" * 8 + base.name[8:]))
    assert [quick().figures["duplicates"] for _ in range(2)] == [20, 20]
    copy.unlink()
    assert quick().passed
    plant_duplicate(site.root, spark)
    assert not quick().passed


@pytest.mark.long
def test_compaction_spills_logs_that_are_larger_than_sparks_memory(tmp_path, topic):
    def noise(seed):
        return base64.b64encode(random.Random(seed).randbytes(50_000)).decode()

    site = Site(tmp_path / "small").table(index={"buckets": 1})
    site.resources("small", spark={"memory": "512 MiB"})
    with SparkAccess(site.ctx.project, Reporter()) as site.spark:
        site.ingest([topic.insert(id=0, name="")])
        with site.store().locked() as writer:
            for first in range(1, 11_000, 1000):
                ids = pa.array(range(first, first + 1000), pa.int32())
                rows = {KEY: ids.cast(pa.string()), SEQUENCE: ids.cast(pa.int64()), "id": ids}
                rows = pa.table(rows | {"name": list(map(noise, ids.to_pylist()))})
                writer.upsert(rows, rows.slice(0, 0), site.store().checkpoint())
        assert site.store().files().current.popitem()[1].log_size > 512 * 2**20
        site.compact()
    assert (log_counts(site), site.check("key_uniqueness").figures["rows"]) == ([0], 11_001)
