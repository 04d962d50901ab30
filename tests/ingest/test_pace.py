"""By default a table commits as often as its compaction budget pays for."""

import time
from datetime import timedelta

import pytest

from coexist_platform.ingest.follow import next_commit_at
from coexist_platform.project.maintenance_spec import MaintenanceSpec
from coexist_platform.table.hudi.table import HudiTable
from coexist_platform.table.stored import StoredTable

MB = 10**6


@pytest.mark.parametrize(
    ("settings", "size", "seconds"),
    [
        ({}, 1 * MB, 1),
        ({}, 400 * MB, 21.6),
        ({}, 10**15, 60),
        ({"compaction": {"budget": "40 GB", "max_log_files": 200}}, 400 * MB, 5.4),
        ({"compaction": {"budget": "0 B"}}, 1 * MB, 60),
        ({"commit_interval": "0s"}, 400 * MB, 0),
        ({"commit_interval": "5m"}, 1 * MB, 300),
    ],
)
def test_the_pace_follows_from_the_size_and_the_budget(settings, size, seconds):
    assert MaintenanceSpec(**settings).pace(size) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("settings", "logs", "seconds"),
    [({}, 99, 2.16), ({}, 201, 21.6), ({"engines": "delta"}, 0, 21.6)],
)
def test_size_slows_only_a_table_whose_logs_are_not_merged(
    site, monkeypatch, settings, logs, seconds
):
    monkeypatch.setattr(HudiTable, "group_sizes", lambda *_: [[50 * MB, *[0] * logs]] * 8)
    store = StoredTable(site.table(**settings).ctx.project, site.spec())
    assert store.pace() == timedelta(seconds=seconds)


def test_a_commit_waits_only_for_the_file_groups_that_it_touched(disk_site, topic):
    site = disk_site.table(index={"buckets": 8}, compaction={"budget": "1 MB"})
    site.ingest(topic.snapshot(*({"id": n} for n in range(50))))
    after_all = next_commit_at(site.store()) - time.time()
    site.ingest([topic.update(id=1)])
    after_one = next_commit_at(site.store()) - time.time()
    assert 0 < after_one < after_all / 2
    assert "Under steady traffic it commits every " in site.run("status").stdout
    assert next_commit_at(site.table(index={"buckets": 8}, commit_interval="0s").store()) == 0


def test_a_clock_that_was_set_back_holds_no_commit_up(disk_site, topic, set_clock):
    disk_site.table(compaction={"budget": "1 kB"}).ingest([topic.insert(id=1)])
    assert next_commit_at(disk_site.store())
    set_clock(-3600)
    assert next_commit_at(disk_site.store()) == 0


def test_one_sources_commit_holds_up_no_other(disk_site, topic):
    sources = {"erp": {"topic": topic.name}, "crm": {"topic": "crm.items"}}
    site = disk_site.table(sources=sources, compaction={"budget": "1 kB"})
    site.ingest([topic.insert(id=1)])
    due = [next_commit_at(site.ctx.store(stream)) for stream in site.spec().streams]
    assert (due[0] > time.time(), due[1]) == (True, 0)
