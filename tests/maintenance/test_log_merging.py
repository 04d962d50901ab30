"""Merging small logs, with no JVM. tests/engines has Spark judge the result."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from coexist_platform.core import tiers
from coexist_platform.core.errors import Outage, TableDamaged
from coexist_platform.core.point import instant_moment
from coexist_platform.erasure.search_cache import note_for
from coexist_platform.maintenance import log_merging
from coexist_platform.maintenance.background import maintain_in_background
from coexist_platform.maintenance.compaction import plan_compaction
from coexist_platform.maintenance.deadlines import groups_at_deadline, pending_deletes
from coexist_platform.maintenance.rollups import roll_up
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.timeline import timeline_entries
from coexist_platform.table.hudi import key_lookup
from coexist_platform.table.hudi.direct.writer import LogMerge
from coexist_platform.table.views.base_files import whole_commit
from tests.support.engines import BY_SPARK, assert_plain_hudi
from tests.support.files import MB, Files
from tests.support.histories import History

FEW = {"index": {"buckets": 1}, "compaction": {"max_log_files": 4}}


@pytest.fixture
def site(disk_site):
    return disk_site


def merge(site):
    store = site.ctx.store(site.spec())
    return log_merging.merge_logs(store, list(store.files().current))


def crowd(site, topic, rows=200):
    """A delete, and then three more logs."""
    site.table(**FEW).ingest(topic.snapshot(*({"id": n, "name": f"{n}"} for n in range(rows))))
    site.ingest([topic.delete(id=0)])
    for name in "abc":
        site.ingest([topic.update(id=1, name=name)])
    [slice_] = site.store().files().current.values()
    return slice_


@pytest.mark.parametrize("layout", [{"index": {"buckets": 2}}, {"partition_by": "place"}])
def test_merges_change_no_row_and_bound_the_logs(site, monkeypatch, layout):
    monkeypatch.setattr(tiers, "_RATIO", 3)
    history, merged = History(seed=4), 0
    site.table(compaction={"max_log_files": 6}, **layout)
    for number in range(30):
        if number == 17:
            history.topic.columns["added"] = "int32"
        history.advance(12), site.ingest(history.topic.records)
        if groups := merge(site)[0]:
            merged += len(groups)
            assert [row[:3] for row in site.values()] == history.now
            assert_plain_hudi(site, None)
        assert max(len(its.logs) for its in site.store().files().current.values()) < 6
    assert merged >= 8


def test_a_merge_writes_no_base_file_and_counts_as_upkeep(site, topic, pass_time):
    old, checkpoint = crowd(site, topic), site.store().checkpoint()
    maintain_in_background(site.ctx, site.spec())
    [new], store = site.store().files().current.values(), site.store()
    assert (new.base.path.samefile(old.base.path), len(new.logs)) == (True, 1)
    entry = next(timeline_entries(store.table))
    assert (entry.action, entry.by) == ("logcompaction", "upkeep")
    assert (entry.bytes_written, store.checkpoint()) == (new.log_size, checkpoint)
    assert run_checks(Inspection(site.ctx), "items", ["files_intact"])[0].passed
    pass_time(1), roll_up(store := site.ctx.store(site.spec()))
    counted = sum(sum(r.written.values()) for r in store.ledger.rollups.since("items", 0).values())
    paths = (path for folder in store.folders[:2] for path in folder.rglob("*") if path.is_file())
    assert counted == sum(path.stat().st_size for path in paths) - old.base_size


@pytest.mark.parametrize("comes_back", [False, True])
def test_deadlines_still_run_from_the_delete(site, topic, comes_back):
    deleted_at = instant_moment((old := crowd(site, topic)).logs[0].instant)
    if comes_back:
        site.ingest([topic.insert(id=0, name="new")])
    merge(site)
    assert ((0, "new") in site.values()) == comes_back
    for file in site.store().files().superseded[0].files:
        file.path.unlink()
    store, spec = site.ctx.store(site.spec()), site.spec()
    [group] = (view := store.files()).current
    assert groups_at_deadline(store, view, deleted_at + spec.compact_by) == {group}
    assert groups_at_deadline(store, view, datetime.now(UTC)) == set()
    assert pending_deletes(store, spec).oldest <= deleted_at
    assert plan_compaction(site.ctx, spec, everything=True).chosen[0].oldest_log == deleted_at
    assert all(view.groups_with_rows_of([file.name]) == {group} for file in old.files)


def test_no_view_takes_a_linked_base_file_for_a_compacted_one(site, topic):
    old, store = crowd(site, topic), site.store()
    merge(site)
    assert whole_commit(store.table.path, store.files()) is None
    for file in old.files:
        file.path.unlink()
    assert whole_commit(store.table.path, store.files()) is None


def test_a_lookup_does_not_index_the_base_file_again(site, topic, monkeypatch):
    def index(path, real=key_lookup._index):
        return indexed.append(path.suffix) or real(path)

    crowd(site, topic), merge(site), (indexed := [])
    monkeypatch.setattr(key_lookup, "_index", index)
    site.ingest([topic.update(id=2, name="d")])
    assert (len(indexed), ".parquet" in indexed) == (1, False)
    assert site.changes()[-1] == ("update", (2, "2"), (2, "d"))


def test_a_merge_that_has_missed_a_log_is_refused(site, topic):
    slice_, store = crowd(site, topic), site.ctx.store(site.spec())
    with store.locked() as writer, pytest.raises(Outage, match="keeps changing"):
        writer.merge_logs([LogMerge(slice_.base, [], slice_.logs[1:])], store.checkpoint())


def test_a_search_for_a_person_knows_a_linked_file_again(site, topic):
    old = crowd(site, topic)
    merge(site)
    [new] = site.store().files().current.values()
    matcher = SimpleNamespace(terms="", mentions=SimpleNamespace(columns=()))
    notes = [note_for(matcher, file.path) for file in (old.base, new.base, new.logs[0])]
    assert notes[0] == notes[1] != notes[2]


def test_a_damaged_log_is_named_and_not_merged(site, topic):
    log = crowd(site, topic).logs[1]
    log.path.write_bytes(bytes(log.size))
    with pytest.raises(TableDamaged, match=log.path.name):
        merge(site)
    assert log in next(iter(site.store().files().current.values())).logs


def test_the_command_says_what_it_merges(site, topic):
    crowd(site, topic, rows=100)
    site.table(**FEW | {"compaction": {"max_log_files": 4, "budget": "0 B"}})
    assert "would merge the small logs of 1 file group" in site.run("compact", "--dry-run").stdout
    assert "merged the small logs of 1 file group" in site.run("compact").stdout
    assert "merged" not in site.run("compact").stdout


@pytest.mark.parametrize(
    ("settings", "logs", "kept", "reason"),
    [
        ({}, [(100, 9000)], 0, None),
        ({}, [(99, 9000)], None, None),
        ({}, [(2, MB), (98, 9000)], 2, None),
        ({}, [(9, MB), (91, 9000)], 0, None),
        ({}, [(1, 26 * MB), (99, 9000)], 1, "log_size"),
        ({}, [(100, MB)], None, "log_files"),
        ({"engines": "delta"}, [(100, 9000)], None, "log_files"),
        (BY_SPARK, [(100, 9000)], None, "log_files"),
    ],
)
def test_what_is_merged_and_what_is_compacted(site, settings, logs, kept, reason):
    (files := Files(site.table(**settings))).base("a", 100 * MB, hours=2)
    for number, size in logs:
        files.logs("a", number, size, is_direct=True, hours=1)
    merges = log_merging.plan_merges(files.ctx.store(site.spec()), files.view().current)
    assert [len(merge.kept) for merge in merges.values()] == [kept] * (kept is not None)
    plan = plan_compaction(files.ctx, site.spec(), background=True)
    assert [c.reason for c in plan.chosen] == [reason] * bool(reason)
    assert len(plan.merged) == (kept is not None and not reason)


def test_another_writers_log_is_never_merged(site):
    (files := Files(site)).base("a", 100 * MB, hours=2)
    for number, is_direct in ((3, True), (1, False), (96, True)):
        files.logs("a", number, is_direct=is_direct, hours=1)
    plan = plan_compaction(files.ctx, site.spec())
    assert ([c.reason for c in plan.chosen], plan.merged) == (["log_files"], [])


def test_logs_that_nothing_merges_fail_the_check(site):
    (files := Files(site)).base("a", 100 * MB, hours=2)
    for passes in (True, False):
        files.logs("a", 101, is_direct=True, hours=1)
        [debt] = run_checks(Inspection(files.ctx), "items", ["compaction_debt"])
        assert debt.passed == passes
    assert "up to 202 log files" in debt.message
