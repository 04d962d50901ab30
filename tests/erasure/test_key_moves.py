"""An erased person stays out under every key that their row gets, and takes nobody along."""

import json

import pytest

from coexist_platform.erasure.operations import finish_due
from tests.migration.test_cross_reference import PERSON, with_accounts
from tests.support.engines import files_holding
from tests.support.people import SECRET


@pytest.fixture
def systems(site):
    """The CRM owns the customers, and account 34 was born there and has been erased."""
    systems = with_accounts(site, **PERSON)
    systems.crm.insert(2, "1", "Ås", 47), systems.ingest(), systems.hand_over("customers")
    systems.crm.insert(34, None, SECRET, 47), systems.ingest()
    assert site.erase(-34).receipts[0].state == "gone"
    return systems


def ids(site):
    return [row["id"] for row in site.rows()]


@pytest.mark.parametrize("in_one_batch", [False, True])
@pytest.mark.parametrize("numbers", [["34"], ["7", "8", None, "9"]])
def test_a_row_born_in_a_module_stays_out_when_it_gets_a_number(
    site, systems, numbers, in_one_batch
):
    for number in numbers:
        systems.crm.update(34, no=number)
        in_one_batch or systems.ingest()
    systems.crm.update(34, title=f"{SECRET} again"), systems.crm.snapshot(), systems.ingest()
    assert (ids(site), site.letters(), files_holding(site, SECRET)) == ([1], [], [])


def test_the_erp_does_not_bring_them_back_under_that_number(site, systems):
    systems.crm.update(34, no="34"), systems.ingest(), systems.hand_over("customers", "erp")
    systems.erp.insert(34, SECRET, SECRET, "NO"), systems.ingest(), site.erasing(finish_due)
    assert (ids(site), files_holding(site, SECRET)) == ([1], [])


def test_an_erp_row_that_came_just_before_the_link_is_erased_too(site, systems):
    systems.hand_over("customers", "erp")
    systems.erp.insert(34, SECRET, SECRET, "NO"), systems.ingest()
    systems.crm.update(34, no="34"), systems.ingest(), site.erasing(finish_due)
    assert (ids(site), files_holding(site, SECRET)) == ([1], [])


def test_giving_the_row_another_persons_number_does_not_erase_that_person(site, systems):
    systems.crm.update(34, no="1"), systems.ingest(), site.erasing(finish_due)
    systems.crm.update(2, title="Ås AS"), systems.ingest()
    assert ([row[:2] for row in site.values()], files_holding(site, SECRET)) == ([(1, "Ås AS")], [])


def test_a_person_whose_key_changes_in_their_only_source_stays_out(site, people):
    site.erase(7)
    topic, source = people.customers, people.customers.source()
    topic.delete(source, id=7)
    old_key = [("__debezium.oldkey", json.dumps({"id": 7}).encode())]
    topic.send("c", after={"id": 77, "name": SECRET}, source=source, headers=old_key)
    people.ingest(), people.orders.insert(id=9, customer_id=77, note=SECRET), people.ingest()
    assert (people.ids()["customers"], files_holding(site, SECRET)) == ([8, 70], [])


def test_an_erp_key_of_the_kind_that_a_modules_rows_get_is_dead_lettered(site, systems):
    systems.crm.insert(5, None, "Born", 47), systems.ingest(), systems.hand_over("customers", "erp")
    systems.erp.insert(-5, "Another", None, "SE"), systems.ingest()
    assert site.values()[0][:2] == (-5, "Born")
    (
        systems.erp.insert(-6, "Its own", None, "SE"),
        systems.erp.update(-6, name="x"),
        systems.ingest(),
    )
    assert ["a module's new rows" in letter.cause for letter in site.letters()] == [True] * 3


def test_the_erp_may_copy_a_modules_row_and_take_it_over(site, systems):
    systems.erp.insert(-5, "Born", None, "NO"), systems.ingest()
    systems.crm.insert(5, None, "Born", 47), systems.ingest(), systems.hand_over("customers", "erp")
    systems.erp.update(-5, name="Renamed"), systems.ingest()
    assert (site.values()[0][:2], site.letters()) == ((-5, "Renamed"), [])


@pytest.mark.parametrize("slips", [["7"], ["7", None]])
def test_a_living_person_who_gets_an_erased_number_by_a_slip_is_back_once_it_is_corrected(
    site, systems, slips
):
    systems.crm.insert(3, "7", SECRET, 47), systems.ingest(), site.erase(7)
    for number in (*slips, "1"):
        systems.crm.update(2, no=number), systems.ingest()
        systems.crm.update(2, title="Ås"), systems.ingest(), site.erasing(finish_due)
    assert [row[:2] for row in site.values()] == [(1, "Ås")]


def test_a_slip_that_was_corrected_before_the_erasure_costs_nobody(site, systems):
    systems.crm.update(2, no="7"), systems.crm.update(2, no="1"), systems.ingest()
    systems.crm.insert(3, "7", SECRET, 47), systems.ingest(), site.erase(7)
    systems.crm.update(2, title="Ås AS"), systems.ingest()
    assert [row[:2] for row in site.values()] == [(1, "Ås AS")]


def test_an_erased_row_that_is_linked_anew_takes_no_stored_row_along(site, systems):
    systems.crm.update(34, no="34"), systems.ingest(), systems.hand_over("customers", "erp")
    systems.erp.insert(5, "Only in the ERP", None, "NO"), systems.ingest()
    systems.hand_over("customers"), systems.crm.update(34, no="5"), systems.ingest()
    site.erasing(finish_due)
    assert (ids(site), files_holding(site, SECRET)) == ([1, 5], [])


def test_nor_one_that_comes_in_the_same_batch(site, systems):
    systems.crm.insert(50, "50", "New", 47), systems.crm.update(34, no="50"), systems.ingest()
    site.erasing(finish_due)
    assert (ids(site), files_holding(site, SECRET)) == ([1, 50], [])
