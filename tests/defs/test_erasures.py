"""Erasures, as a privacy officer follows them in Dagster."""

import pytest

from tests.support.dagster import deployed
from tests.support.people import SECRET, People


@pytest.fixture
def people(disk_site):
    return People(disk_site)


@pytest.fixture
def dagster(disk_site, people, tmp_path):
    with deployed(disk_site, tmp_path / "dagster") as deployment:
        yield deployment


def erase(dagster, **config):
    return dagster.run("erase_people", subject="customer", by="Kari", **config)


def test_a_dry_run_is_a_sentence_and_a_short_table_with_unmatched_ids_first(disk_site, dagster):
    result = erase(dagster, ids=[7, 404], dry_run=True)
    assert "Nothing matches: Id 2. It would erase 1 customer from 4 tables" in dagster.log(result)
    [output] = (event.step_output_data for event in result.all_events if event.is_successful_output)
    rows = [tuple(record.data.values()) for record in output.metadata["plan"].records]
    assert [where for where, _ in rows][:2] == ["Id 2", "customers"]
    assert (len(rows), rows[1][1], disk_site.ctx.ledger.erasures.all()) == (
        5,
        "1 row to be deleted",
        [],
    )


def test_the_ui_follows_an_erasure_from_pending_to_complete(disk_site, dagster):
    def shown():
        dagster.tick("table_states"), dagster.tick("migration_progress")
        return dagster.looks("customers")["deletion_complete"], dagster.metadata(
            "register", "erasures"
        )

    result = erase(dagster, ids=[70, 404])
    [observed] = result.asset_observations_for_node("erase")
    assert (result.success, "still in files" in observed.metadata["receipt 1"].value) == (
        False,
        True,
    )
    look, listed = shown()
    assert (look, listed["summary"]) == ("yellow", "1 erasure: 1 pending.")
    assert f"Deadline: {disk_site.receipt().deadline:%Y-%m-%d}" in listed["erasure 1"]

    assert dagster.run("finish_erasures", now=True).success
    look, listed = shown()
    assert (look, dagster.metadata("customers")["dagster/row_count"]) == ("green", 2)
    assert "Not gone everywhere" in dagster.check("customers", "deletion_complete").description
    assert "The source system erp" in listed["receipt 1"]

    copies = disk_site.receipt().outstanding
    assert dagster.run("attest_erasures", erasures=[1], copies=copies, by="Ola").success
    assert shown()[1]["summary"] == "1 erasure: 1 gone everywhere."


@pytest.mark.parametrize("now", [False, True])
def test_a_source_that_keeps_writing_the_person_starts_a_run_only_for_work(
    disk_site, people, dagster, now
):
    def starts_a_run():
        people.ingest("lines", "orders", "customers", "invoices")
        for request in (requests := dagster.tick("erasures_due").run_requests):
            assert dagster.launch("finish_erasures", request).success
        return bool(requests)

    disk_site.erase(7, now=now)
    people.customers.update(id=7, name=SECRET), people.orders.insert(id=20, customer_id=7)
    assert not starts_a_run()
    people.lines.insert(id=21, order_id=21, note=SECRET), people.orders.insert(id=21, customer_id=7)
    assert starts_a_run()
    assert (people.ids()["lines"], starts_a_run()) == ([7], False)
