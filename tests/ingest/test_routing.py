"""Several companies' tables, routed into one topic."""

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.core.names import ROUTER_FIELD
from tests.support.events import Topic

SIZES = pytest.mark.parametrize("size", [1, 100])


class Companies(Topic):
    def __init__(self, field="company"):
        super().__init__()
        self.field = field

    def of(self, company, op, before=None, after=None):
        source = self.source() | {"name": "erp", "schema": company, "table": "items"}
        route = {self.field: company} if self.field else None
        return self.send(op, before, after, source, partition=0, route=route)


def filled(field="company", ids=(1, 1)):
    topic = Companies(field)
    for company, number in zip(("north", "south"), ids, strict=True):
        topic.of(company, "c", after={"id": number, "name": company})
    return topic


@SIZES
def test_one_companys_truncate_leaves_the_others_rows(site, size):
    topic = filled()
    topic.of("north", "t")
    topic.of("east", "t")
    topic.of("north", "c", after={"id": 2, "name": "again"})
    topic.redeliver(topic.records)
    site.table(key=["id", "company"], on_truncate="apply").ingest_in_batches_of(size, topic.records)
    assert site.values() == [(1, "south", "south"), (2, "again", "north")]


def test_the_routers_usual_field_is_kept_but_shown_only_if_asked_for(site):
    (topic := filled(ROUTER_FIELD, (1, 2))).of("north", "t")
    site.table(on_truncate="apply").ingest(topic.records)
    assert site.values() == [(2, "south")]
    shown = site.reader().snapshot_batches(columns=[ROUTER_FIELD]).read_all()
    assert shown.to_pylist() == [{ROUTER_FIELD: "south"}]


def test_a_row_from_before_the_routers_field_was_stored_is_still_found(site):
    topic = Companies(None)
    site.ingest([topic.of("north", "c", after={"id": n, "name": "old"}) for n in (1, 2)])
    topic.field = ROUTER_FIELD
    topic.of("north", "u", after={"id": 1, "name": "new"})
    topic.of("north", "d", {"id": 2})
    site.ingest(topic.records)
    assert site.values() == [(1, "new")]


def test_a_key_column_that_only_the_key_has_stays_out_of_the_checkpoint(site):
    topic = Companies("email")
    source = topic.source() | {"name": "erp", "schema": "north", "table": "items"}
    topic.send("c", after={"id": 1}, source=source, route={"email": "kari@example.com"})
    site.ingest(topic.records)
    assert site.rows() == [{"id": 1, "name": None, "email": "kari@example.com"}]
    assert "kari" not in site.store().checkpoint().model_dump_json()


@SIZES
def test_a_column_that_one_company_drops_and_adds_is_cleared_in_its_rows_alone(site, size):
    topic = filled()
    for number, columns in ((2, {"id": "int32"}), (3, topic.columns)):
        topic.columns = columns
        topic.of("north", "c", after={"id": number})
    site.table(key=["id", "company"]).ingest_in_batches_of(size, topic.records)
    assert [row["name"] for row in site.rows()] == [None, "south", None, None]


def test_with_several_sources_the_routers_field_has_to_be_in_the_key_or_excluded(site):
    topic, sources = filled(ROUTER_FIELD, (1, 2)), {"crm": {"topic": "crm.items"}}
    with pytest.raises(TableStopped, match="Add it to `key`"):
        site.table(sources={"erp": {"topic": topic.name}} | sources).ingest(topic.records)
    site.table(sources={"erp": {"topic": topic.name, "exclude": [ROUTER_FIELD]}} | sources)
    site.ingest(topic.records)
    assert len(site.rows()) == 2
