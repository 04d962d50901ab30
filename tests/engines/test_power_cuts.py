"""What was not synced is lost, and each change still counts once."""

import os
from pathlib import Path

import pytest

from coexist_platform.core.errors import TableDamaged
from coexist_platform.maintenance import cleaning
from coexist_platform.table.hudi import spark_calls
from coexist_platform.table.hudi.timeline import all_instants, timeline_folder
from tests.support.disk import small_disk
from tests.support.engines import BY_SPARK, assert_plain_hudi

ROWS = [(1, "c"), (2, "a")]


@pytest.fixture
def disk(site, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        if not disk.is_mounted:
            pytest.skip("Mounting a disk is not allowed")
        site.resources("storage", storage={"path": str(disk.folder)})
        yield disk


@pytest.fixture
def steps(site, topic):
    topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "a"})
    topic.update(id=1, name="b"), topic.update(id=1, name="c")
    return [
        lambda: site.ingest(topic.records[:2]),
        lambda: site.ingest(topic.records[:3]),
        lambda: site.compact(everything=True),
        lambda: site.ingest(topic.records),
    ]


def assert_each_change_once(site, spark):
    assert (site.values(), len(site.changes())) == (ROWS, 4)
    assert site.check("files_intact").passed
    assert_plain_hudi(site, spark)


def die_before_the_sync(step, monkeypatch, calls=1):
    """As the last of that many calls to Spark returns."""

    def failpoint(point):
        if point == "write.returned" and next(left) == 1:
            raise KeyboardInterrupt

    left = iter(range(calls, 0, -1))
    with monkeypatch.context() as patch:
        patch.setattr(spark_calls, "failpoint", failpoint)
        with pytest.raises(KeyboardInterrupt):
            step()


@pytest.mark.parametrize("with_names", [False, True])
def test_the_disk_drops_what_was_not_synced(disk, with_names):
    with (synced := disk.folder / "synced").open("wb", buffering=0) as file:
        file.write(b"a"), os.fsync(file.fileno())
    (unsynced := disk.folder / "unsynced").write_bytes(b"a")
    with disk.powered_off(with_names=with_names):
        pass
    assert synced.read_bytes() == b"a"
    assert unsynced.read_bytes() == b"" if with_names else not unsynced.exists()


def test_whatever_has_counted_survives(site, spark, disk, steps):
    site.table(engines=["iceberg", "delta"], retention="1h")
    for step in (*steps, site.rebuild, site.clean):
        step()
        before = site.values(), site.changes(), site.check("views").passed
        with disk.powered_off(with_names=True):
            pass
        assert (site.values(), site.changes(), site.check("views").passed) == before
    assert_each_change_once(site, spark)


@pytest.mark.parametrize(
    ("index", "with_names"),
    [
        ("bucket", True),
        pytest.param("bucket", False, marks=pytest.mark.long),
        pytest.param("record", True, marks=pytest.mark.long),
        pytest.param("record", False, marks=pytest.mark.long),
    ],
)
def test_a_cut_before_sparks_files_are_synced_costs_only_that_commit(
    site, spark, disk, steps, monkeypatch, index, with_names
):
    site.table(index=index, **BY_SPARK)
    for step, calls in zip(steps, (1, 1, 2, 1), strict=True):
        die_before_the_sync(step, monkeypatch, calls)
        with disk.powered_off(with_names=with_names):
            pass
        step()
    assert_each_change_once(site, spark)


def test_a_cut_during_archiving_loses_no_commit(site, spark, disk, steps, monkeypatch):
    for step in steps:
        step()
    before = [instant.time for instant in all_instants(site.store().table.path)]
    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 2)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 2)
    die_before_the_sync(site.clean, monkeypatch)
    with disk.powered_off(with_names=True):
        pass
    steps[-1](), site.clean()
    assert [instant.time for instant in all_instants(site.store().table.path)] == before
    assert_each_change_once(site, spark)


@pytest.mark.parametrize("kept", [0, 100])
def test_a_torn_newest_commit_is_rolled_back_and_taken_again(site, spark, steps, kept):
    steps[0](), steps[1]()
    newest = max(timeline_folder(site.store().table.path).glob("*_*.deltacommit"))
    newest.write_bytes(newest.read_bytes()[:kept])
    with pytest.raises(TableDamaged, match="`coexist ingest items` rolls it back"):
        site.values()
    steps[3]()
    assert_each_change_once(site, spark)


@pytest.mark.parametrize("writer", [{}, BY_SPARK], ids=["direct", "Spark"])
def test_the_journal_and_the_data_are_synced_before_the_commit(site, steps, monkeypatch, writer):
    def fsync(descriptor, real=os.fsync):
        synced.append(Path(f"/proc/self/fd/{descriptor}").readlink()), real(descriptor)

    site.table(**writer), steps[0](), monkeypatch.setattr(os, "fsync", fsync)
    synced, store = [], site.store()
    steps[1]()
    timeline, names = timeline_folder(store.table.path), [path.name for path in synced]
    [log], entries = store.table.path.glob(".*.log.*"), max(store.journal.folder.glob("*.parquet"))
    commit = max(timeline.glob("*_*.deltacommit"))
    order = [entries, store.journal.folder, log, store.table.path, commit, timeline]
    remaining = iter(names)  # A file may be synced as a draft, under its name in another folder.
    assert all(path.name in remaining for path in order)
