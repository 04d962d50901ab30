"""A module with its own keys, types and codes."""

import json
import time
from dataclasses import replace

import pytest

from coexist_platform import UsageError
from coexist_platform.erasure.operations import finish_due
from coexist_platform.ingest.table_ingest import TableIngest
from tests.support.engines import files_holding
from tests.support.feeds import feed_of
from tests.support.people import SECRET
from tests.support.systems import System, Systems

ACCOUNTS = {"account": "int32", "no": "string", "title": "string", "land": "int32"}
MAPPING = {
    "columns": {"id": "no", "name": "title", "country": "land"},
    "own_key": "account",
    "codes": {"country": {47: "NO", 46: "SE"}},
}
PERSON = {"personal_data": {"subject": "customer", "by": "id"}}


def with_accounts(site, account="int32", **settings):
    crm = System("crm", ACCOUNTS | {"account": account}, "account")
    systems = Systems(site, crm, MAPPING, **settings)
    systems.erp.insert(1, "Ås", "11", "NO")
    return systems


@pytest.fixture
def systems(site):
    """The ERP's customer 1 is the CRM's account 2, and the other way round."""
    systems = with_accounts(site, **PERSON)
    systems.erp.insert(2, f"{SECRET} AS", "22", "NO")
    systems.crm.insert(2, "1", "Ås", 47), systems.crm.insert(1, "2", f"{SECRET} AS", 47)
    systems.ingest()
    return systems


@pytest.fixture
def visits(site, systems):
    """The CRM's rows name an account, and the register's a customer."""
    visits = System(
        "crm", {"id": "int32", "account": "int32", "note": "string"}, "id", table="visits"
    )
    source = {"topic": visits.topic.name, "columns": {"customer": "account"}}
    spec = {"key": "id", "sources": {"crm": source | {"references": {"customer": "items"}}}}
    spec["personal_data"] = {"subject": "customer", "by": "customer"}
    (site.root / "assets" / "visits.yaml").write_text(json.dumps(spec))
    site.approve()
    return visits


def test_names_types_codes_and_keys_are_mapped(site, systems):
    systems.hand_over("customers")
    systems.crm.update(2, land=46), systems.ingest()
    assert (site.values()[0], systems.conflicts()) == ((1, "Ås", "11", "SE", 2), [])
    assert site.types()["id"] == "int"


def test_an_unknown_code_is_dead_lettered_and_replayed_once_it_is_mapped(site, systems):
    systems.hand_over("customers")
    systems.crm.update(2, land=45), systems.ingest()
    assert "`country` is not among its `codes`" in site.letters()[0].cause
    systems.mapping["codes"] = {"country": {45: "DK", 47: "NO"}}
    systems.declare()
    assert (site.replay()["replayed"], site.values()[0][3]) == (1, "DK")


def test_a_delete_with_only_the_modules_key_finds_its_row(site, systems):
    systems.hand_over("customers")
    systems.crm.topic.delete(account=1), systems.crm.topic.delete(account=99), systems.ingest()
    assert [row[0] for row in site.values()] == [1]


@pytest.mark.parametrize(
    ("type_", "own", "is_new"), [("int32", 1, (-1).__eq__), ("string", "a", (-(2**62)).__ge__)]
)
def test_a_row_born_in_the_module_gets_a_key_that_the_erp_cannot_have(site, type_, own, is_new):
    systems = with_accounts(site, type_)
    systems.hand_over("customers")
    systems.crm.insert(own, None, "Born", 47), systems.crm.update(own, title="Grown")
    systems.ingest()
    assert [(is_new(row[0]), row[1]) for row in site.values()] == [(True, "Grown"), (False, "Ås")]
    systems.crm.update(own, no="7"), systems.ingest()
    assert [row[:2] for row in site.values()] == [(1, "Ås"), (7, "Grown")]


def test_an_unmatched_key_is_reported_until_it_matches(site, systems):
    systems.crm.insert(5, None, "Nobody's", 47), systems.ingest()
    assert systems.conflicts()[0][:3] == ("crm", "unmatched", -5)
    systems.erp.insert(3, "Nobody's", None, "NO"), systems.crm.update(5, no="3"), systems.ingest()
    assert (site.values()[2], systems.conflicts()) == ((3, "Nobody's", None, "NO", 5), [])


def test_a_reference_is_mapped_through_the_other_table_even_after_a_delete(site, systems, visits):
    systems.erp.delete(1), systems.ingest()
    visits.insert(1, 2, "deleted"), visits.insert(2, 1, "there"), visits.insert(3, 9, "unmatched")
    site.ingest(visits.topic.records, "visits", "crm")
    assert site.values("visits") == [(1, 1, "deleted"), (2, 2, "there")]
    assert "`customer` matches no row of items" in site.letters()[0].cause


def test_a_reference_waits_while_the_other_table_is_behind(site, systems, visits):
    systems.hand_over("customers")
    systems.crm.insert(9, None, "Born", 47), visits.insert(1, 9, "early")
    ingest = TableIngest(systems.ctx, site.spec("visits"), feed_of(visits.topic.records))
    assert ingest.step().waits_for == "the rows that its changes refer to"
    systems.ingest(), ingest.step()
    assert (site.values("visits"), site.letters()) == ([(1, -9, "early")], [])


def test_a_reference_is_not_lost_when_its_row_lands_just_after_it_was_looked_for(
    site, systems, visits
):
    systems.hand_over("customers")
    systems.crm.insert(9, None, "Born", 47), visits.insert(1, 9, "early")
    ctx = systems.ctx
    look = ctx.sources.look
    ctx.sources.look = lambda specs: systems.ingest() or look(specs)
    ingest = TableIngest(ctx, site.spec("visits"), feed_of(visits.topic.records))
    ingest.step(), ingest.step()
    assert (site.values("visits"), site.letters()) == ([(1, -9, "early")], [])


def test_a_reference_waits_for_the_owner_of_a_row_whose_echo_came_first(site, systems, visits):
    systems.erp.insert(3, "New", None, "NO"), systems.crm.insert(9, "3", "New", 47)
    systems.ingest(systems.crm), visits.insert(1, 9, "early")
    ingest = TableIngest(systems.ctx, site.spec("visits"), feed_of(visits.topic.records))
    assert ingest.step().waits_for
    systems.ingest(), ingest.step()
    assert (site.values("visits"), site.letters()) == ([(1, 3, "early")], [])


def test_a_fresh_reference_waits_though_an_older_one_matches_nothing(site, systems, visits):
    lost, fresh = visits.insert(1, 8, "lost"), visits.insert(2, 9, "fresh")
    records = [lost, replace(fresh, timestamp_ms=int(time.time() * 1000))]
    assert site.ingest(records, "visits", "crm") == "the rows that its changes refer to"
    assert [letter.record.offset for letter in site.letters()] == [0]


def test_a_reference_needs_a_cross_reference(site, systems, visits):
    del systems.mapping["own_key"]
    systems.declare(**PERSON)
    with pytest.raises(UsageError, match="does not map the keys of crm"):
        site.spec("visits")


def test_erasure_follows_the_cross_reference_and_covers_conflicts(site, systems, visits):
    visits.insert(1, 1, SECRET), visits.insert(2, 2, "stays")
    site.ingest(visits.topic.records, "visits", "crm")
    systems.crm.update(1, title=f"{SECRET} stray"), systems.crm.update(2, title="Stray")
    systems.ingest()
    assert any(name.startswith("conflicts-") for name in files_holding(site, f"{SECRET} stray"))
    assert site.erase(2).receipts[0].state == "gone"
    systems.crm.update(1, title=f"{SECRET} again"), systems.crm.topic.delete(account=1)
    (
        systems.ingest(),
        visits.insert(3, 1, SECRET),
        site.ingest(visits.topic.records, "visits", "crm"),
    )
    site.erasing(finish_due)
    assert (files_holding(site, SECRET), site.receipt().state) == ([], "gone")
    assert (site.values("visits"), site.letters()) == ([(2, 1, "stays")], [])
    assert [conflict[2:4] for conflict in systems.conflicts()] == [(1, {"name": "Stray"})]


def test_blanking_takes_a_column_out_of_its_conflicts(site, systems):
    systems.declare(personal_data={"subject": "customer", "by": "id", "blank": "name"})
    systems.crm.update(1, title=f"{SECRET} stray", land=46), systems.ingest()
    assert site.erase(2).receipts[0].state == "gone"
    assert ([c[3] for c in systems.conflicts()], files_holding(site, SECRET)) == (
        [{"country": "SE"}],
        [],
    )


def test_the_late_echo_of_a_row_that_came_and_went_leaves_nothing(site, systems):
    systems.erp.insert(3, "Brief", None, "NO"), systems.erp.delete(3)
    systems.crm.insert(5, "3", "Brief", 47), systems.crm.delete(5), systems.ingest()
    assert systems.conflicts() == []


def test_a_module_waits_for_the_first_source_and_keeps_its_keys_without_it(site):
    systems = with_accounts(site)
    systems.crm.rows[2] = {"account": 2, "no": "1", "title": "Ås", "land": 47}
    systems.crm.snapshot()
    ingest = TableIngest(
        systems.ctx, site.spec().through("crm"), feed_of(systems.crm.topic.records)
    )
    assert ingest.step().waits_for == "the first rows from erp"
    systems.ingest(systems.crm, systems.erp)
    assert (site.rows()[0]["account"], systems.conflicts()) == (2, [])


def test_an_account_that_is_linked_anew_leaves_its_old_row(site, systems):
    systems.erp.insert(3, "Ås", "11", "NO"), systems.crm.update(2, no="3"), systems.ingest()
    assert ([row[4] for row in site.values()], systems.conflicts()) == ([None, 1, 2], [])


def test_a_second_account_for_one_customer_takes_nothing_over(site, systems):
    systems.hand_over("customers")
    systems.crm.insert(5, "1", "Twin", 47), systems.crm.delete(5), systems.ingest()
    assert site.values()[0] == (1, "Ås", "11", "NO", 2)
    assert "has the same key in the register" in site.letters()[0].cause


def test_an_old_value_that_cannot_be_read_is_not_taken_for_null(site, systems):
    systems.hand_over("customers")
    systems.crm.rows[2]["land"] = 99
    systems.crm.update(2, land=None), systems.ingest()
    assert site.values()[0][3] is None


def test_erasure_covers_the_key_that_a_row_was_born_with_or_falls_back_to(site, systems, visits):
    systems.hand_over("customers")
    systems.crm.insert(9, None, "zq-born", 47), systems.ingest()
    visits.insert(1, 9, "zq-born"), site.ingest(visits.topic.records, "visits", "crm")
    systems.crm.update(9, no="7"), systems.ingest()
    site.erase(7, 2)
    systems.crm.update(1, no=None), systems.ingest()
    assert (files_holding(site, "zq-"), [row[0] for row in site.values()]) == ([], [1])


def test_tables_that_refer_to_each_other_are_refused(site, systems, visits):
    path = site.root / "assets" / "visits.yaml"
    (spec := json.loads(path.read_text()))["sources"]["crm"]["own_key"] = "id"
    path.write_text(json.dumps(spec))
    systems.mapping["references"] = {"name": "visits"}
    systems.declare(**PERSON)
    with pytest.raises(UsageError, match="each would wait for the other"):
        site.spec()
