"""Stock Hudi judges what the direct writer writes, and takes turns with it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import hudi
import pyarrow as pa
import pytest

from coexist_platform import CoexistError
from coexist_platform.core.point import AskedTime, instant_moment, instant_time
from coexist_platform.maintenance import cleaning, log_merging
from coexist_platform.table.hudi import inventory, options, spark_check, timeline, writer
from coexist_platform.table.hudi.direct import writer as direct
from coexist_platform.table.hudi.timeline import active_instants, all_instants, archived_instants
from tests.ingest.test_types import TYPES
from tests.support.engines import assert_plain_hudi, through_spark, unfinished
from tests.support.events import Topic
from tests.support.histories import History, as_tuples
from tests.support.marks import long_except

LAYOUTS = [{"index": {"buckets": 3}}, {"partition_by": "place"}, {"index": {"buckets": 16}}]


class Judge:
    def __init__(self, site, spark, seed):
        self.site, self.spark, self.history = site, spark, History(seed)
        self.table, self.commits = site.store().table, []

    def commit(self, count=12, by=nullcontext):
        keys = self.history.advance(count)
        with by():
            self.site.ingest(self.history.topic.records)
        self.commits.append((self.table.last_commit(), self.history.now, keys))

    def merge(self):
        store = self.site.ctx.store(self.site.spec())
        assert log_merging.merge_logs(store, list(store.files().current))[0]

    def fail(self, write):
        def failpoint(point):
            if point == "write.returned":
                raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(direct, "failpoint", failpoint), write()
        assert unfinished(self.site) == [("deltacommit", "inflight")]

    def read(self, **settings):
        reader = self.spark().read.format("hudi").options(**settings)
        return as_tuples(reader.load(str(self.table.path)).toArrow())

    def assert_snapshot(self):
        rows = self.commits[-1][1]
        assert self.read() == rows
        assert as_tuples(pa.Table.from_batches(hudi.HudiTable(str(self.table.path)).read())) == rows
        assert_plain_hudi(self.site, None)

    def assert_past(self, back):
        """As of the commit that many back, and what has changed since."""
        (commit, rows, _), *later = self.commits[-1 - back :]
        assert self.read(**{"as.of.instant": commit.instant}) == rows
        since = {
            "hoodie.datasource.query.type": "incremental",
            "hoodie.datasource.read.begin.instanttime": instant_time(commit.completed),
        }
        changed = {key for _, _, keys in later for key in keys}
        assert self.read(**since) == [row for row in self.history.now if row[0] in changed]


@pytest.mark.parametrize("layout", long_except(LAYOUTS, 0, 1))
def test_stock_hudi_reads_and_maintains_a_seeded_history(site, spark, monkeypatch, layout):
    judge = Judge(site.table(**layout), spark, seed=str(layout))
    for count in (3, 30, 12, 12):
        judge.commit(count)
    judge.assert_snapshot(), judge.assert_past(2)

    judge.fail(judge.commit), judge.assert_snapshot()
    judge.commit(40, through_spark), judge.commit()
    assert "rollback" in {instant.action for instant in active_instants(judge.table.path)}
    judge.assert_snapshot(), judge.assert_past(1)

    site.compact(everything=True), judge.commit(), judge.commit()
    judge.assert_snapshot(), judge.assert_past(1), judge.assert_past(2)

    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 4)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 3)
    assert site.table(retention="0s", **layout).clean().files
    assert any(archived_instants(judge.table.path))
    judge.commit(), judge.commit()
    judge.assert_snapshot(), judge.assert_past(1)


@pytest.mark.parametrize("layout", long_except(LAYOUTS[:2], 0))
def test_stock_hudi_reads_and_maintains_merged_logs(site, spark, monkeypatch, layout):
    cleanings = 13 if "partition_by" in layout else 2  # Hudi merges its archive's files by tens.
    layout = layout | {"compaction": {"max_log_files": 4}}
    judge = Judge(site.table(**layout), spark, seed=str(layout))
    judge.commit(40)
    for _ in range(5):
        judge.commit(20)
    judge.fail(judge.merge), judge.assert_snapshot()
    judge.merge(), judge.assert_snapshot(), judge.assert_past(2)
    for _ in range(3):
        judge.commit(20)
    judge.fail(judge.merge), judge.commit(20, through_spark), judge.assert_snapshot()
    site.compact(everything=True)
    for _ in range(5):
        judge.commit(20)
    judge.merge(), judge.commit(3)
    judge.assert_snapshot(), judge.assert_past(1), judge.assert_past(3)

    # The merge is archived, and the archive loses all that no file needs.
    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 4)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 2)
    monkeypatch.setattr(cleaning, "CLOCK_TOLERANCE", timedelta(0))
    site.table(retention="0s", cleaning={"max_archive_size": "0 B"}, **layout)
    for _ in range(cleanings):
        [judge.commit(2) for _ in range(7)], site.clean()
    slices = site.store().files().current.values()
    left = {instant.time for instant in all_instants(judge.table.path)}
    assert judge.commits[1][0].instant not in left
    assert all(s.base.instant < active_instants(judge.table.path)[0].time for s in slices)
    inventory.summary_path(judge.table.path).unlink(), inventory._summarized.cache_clear()
    judge.assert_snapshot(), judge.commit(20, through_spark)
    site.compact(everything=True), judge.assert_snapshot()


def test_the_judge_sees_a_key_in_the_wrong_bucket(site, spark, monkeypatch):
    def misplaced(rows, count, real=direct.split):
        return {(part, 1 - number): its for (part, number), its in real(rows, count).items()}

    (judge := Judge(site, spark, seed=1)).commit(30, through_spark)
    monkeypatch.setattr(direct, "split", misplaced), judge.commit()
    with pytest.raises(AssertionError):
        judge.assert_snapshot()


def test_commits_race_real_compactions(site, spark):
    (judge := Judge(site, spark, seed=2)).commit(), judge.commit()
    with ThreadPoolExecutor(1) as compactor:
        compacting = compactor.submit(lambda: [site.compact(everything=True) for _ in range(2)])
        while not compacting.done():
            judge.commit(3)
        compacting.result()
    instants = list(all_instants(judge.table.path))
    plans = [instant for instant in instants if instant.action == "commit"]
    assert all(any(plan.time < i.time < plan.completed for i in instants) for plan in plans)
    assert len(plans) == 2
    judge.assert_snapshot()


def test_keys_of_every_type_go_to_hudis_own_buckets(site, spark):
    """Otherwise Spark's update would leave the row twice."""
    cases = {f"c{n}": case for n, case in enumerate(TYPES) if not isinstance(case[3], list | dict)}
    cases = {name: case for name, case in cases.items() if case[3] is not None}
    topic = Topic({"id": "int32"} | {n: c[0] for n, c in cases.items()}, key=("id", *cases))
    site.table(key=topic.key, index={"buckets": 7})
    for writes in (nullcontext, through_spark):
        for number in range(20):
            row = {"id": number} | {name: case[1] for name, case in cases.items()}
            topic.send("u", after=row, source={"connector": "mysql"})
        with writes():
            site.ingest(topic.records)
    assert len(site.rows()) == 20
    assert_plain_hudi(site, spark)


def test_a_cluster_takes_the_large_commits(site, topic, monkeypatch):
    def engines():
        instants = active_instants(site.store().table.path)
        return [instant.metadata()["extraMetadata"].get("engine") for instant in instants]

    for module in (options, writer):
        monkeypatch.setattr(module, "ON_A_CLUSTER_FROM", 10)
    site.resources("small", ingest={"batch_size": "2 kB"})
    site.ingest(topic.snapshot(*({"id": n} for n in range(30))))
    site.resources("small")
    for count in (9, 10):
        site.ingest([topic.update(id=n, name=f"{count}") for n in range(count)])
    assert engines() == ["SPARK", None, "SPARK"]


def test_a_commit_that_is_being_archived_is_not_taken_for_a_failed_one(site, spark, monkeypatch):
    (judge := Judge(site, spark, seed=3)).commit()
    oldest = replace(active_instants(judge.table.path)[0], state="inflight", completed=None)
    for _ in range(4):
        judge.commit()
    with site.store().servicing() as services:
        services.archive(keep=2)
    monkeypatch.setattr(direct, "active_instants", lambda path: [oldest, *active_instants(path)])
    judge.commit(), judge.assert_snapshot()


def test_a_commit_that_is_archived_after_it_was_listed_is_still_read(site, spark, monkeypatch):
    judge = Judge(site, spark, seed=3)
    for _ in range(5):
        judge.commit()
    table, listed = judge.table, active_instants(judge.table.path)
    first = AskedTime(instant_moment(listed[0].time), is_instant=True)

    def read():
        metadata = [instant.metadata() for instant in listed]
        return metadata, inventory.inventory(table.path, listed), table.commit_at(first)

    before = read()
    with site.store().servicing() as services:
        services.archive(keep=2)
    assert not listed[0].content.exists()
    monkeypatch.setattr(timeline, "active_instants", lambda _: listed)
    assert read() == before
    with pytest.raises(FileNotFoundError):
        replace(listed[0], completed=listed[1].completed).metadata()


def test_the_doctor_sees_a_spark_whose_clock_is_off(spark, monkeypatch):
    spark_check.require_fit(spark)
    monkeypatch.setattr(
        spark_check, "spark_time", lambda _: datetime.now(UTC) - timedelta(minutes=1)
    )
    with pytest.raises(CoexistError, match="its clock in step"):
        spark_check.require_fit(spark)
