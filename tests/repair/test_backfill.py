import time

from coexist_platform.repair.backfill import due_backfills
from coexist_platform.repair.resnapshot import mark_asked
from tests.support.events import Topic


def due(site):
    return [spec.name for spec in due_backfills(site.ctx, site.ctx.project.tables.values())]


def test_only_a_table_that_was_approved_after_the_connectors_snapshot_is_owed_rows(site, topic):
    site.table("empty", topic="erp.public.empty")
    source = topic.source() | {"ts_ms": int(time.time() * 1000) + 60_000, "snapshot": "last"}
    site.ingest([topic.send("r", after={"id": 1}, source=source)])
    assert due(site) == []
    early = Topic(name="erp.public.early")
    site.table("early", topic=early.name).ingest(early.snapshot({"id": 1}), "early")
    site.table("late", topic="erp.public.late")
    (site.root / "assets" / "items.yaml").unlink()
    assert due(site) == ["empty", "late"]


def test_a_later_snapshot_of_an_older_table_does_not_pass_for_a_new_tables(site, topic):
    site.ingest(topic.snapshot({"id": 1}))
    site.table("late", topic="erp.public.late")
    source = topic.source() | {"ts_ms": int(time.time() * 1000) + 60_000, "snapshot": "incremental"}
    topic.send("r", after={"id": 1}, source=source)
    site.ingest(topic.records)
    assert due(site) == ["late"]


def test_a_column_with_a_default_is_owed_its_older_values_and_a_plain_one_is_not(site, topic):
    topic.snapshot({"id": 1, "name": "a"})
    topic.columns["note"] = "string"
    site.ingest([*topic.records, topic.insert(id=2)])
    assert due(site) == []
    topic.columns["tier"] = {"type": "string", "default": "plain"}
    topic.insert(id=3, tier="plain")
    site.ingest(topic.records)
    assert due(site) == ["items"]


def test_a_backfill_that_was_cut_short_is_still_owed(disk_site, topic):
    mark_asked(disk_site.store())
    disk_site.ingest(topic.snapshot({"id": 1, "name": "the first of many"}))
    assert (due(disk_site), len(disk_site.rows())) == (["items"], 1)


def test_a_quiet_table_is_owed_a_column_that_is_taken_out_of_exclude(site, topic):
    site.table(source={"exclude": ["name"]}).ingest(topic.snapshot({"id": 1, "name": "a"}))
    assert (due(site), due(site.table())) == ([], ["items"])


def test_a_table_without_a_key_notices_that_a_snapshot_repeats_its_rows(site):
    topic, row = Topic(key=()), {"id": 1, "name": "a"}
    site.table(key=[], append_only=True)
    topic.snapshot(row), topic.send("c", after=row, partition=0), site.ingest(topic.records)
    assert due(site) == []
    topic.snapshot(row, row), site.ingest(topic.records)
    assert due(site) == ["items"]


def test_a_table_without_a_key_notices_an_insert_that_its_snapshot_had(site):
    topic, row = Topic(key=()), {"id": 1, "name": "a"}
    before_the_snapshot = topic.source()
    topic.snapshot(row), topic.send("c", after=row, source=before_the_snapshot, partition=0)
    site.table(key=[], append_only=True).ingest(topic.records)
    assert (len(site.rows()), due(site)) in ((1, []), (2, ["items"]))
