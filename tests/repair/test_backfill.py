import time

from coexist_platform.repair.backfill import due_backfills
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


def test_a_column_with_a_default_is_owed_its_older_values_and_a_plain_one_is_not(site, topic):
    topic.snapshot({"id": 1, "name": "a"})
    topic.columns["note"] = "string"
    site.ingest([*topic.records, topic.insert(id=2)])
    assert due(site) == []
    topic.columns["tier"] = {"type": "string", "default": "plain"}
    topic.insert(id=3, tier="plain")
    site.ingest(topic.records)
    assert due(site) == ["items"]
