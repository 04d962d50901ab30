"""A table file that cannot be read falls back on its last approved decisions."""

import shutil

import pytest

from coexist_platform import Register, UsageError
from coexist_platform.core.errors import TableStopped
from tests.support.engines import files_holding
from tests.support.people import SECRET, WITHOUT_SEVEN, People
from tests.support.systems import Systems


def mistype(site, name):
    (site.root / "assets" / f"{name}.yaml").write_text("kye: [id")


@pytest.mark.parametrize("name", ["items", "never_approved", "orders"])
def test_an_erasure_runs_and_reaches_every_table(site, name):
    people = People(site)
    mistype(site, name)
    assert site.erase(7).receipts[0].state == "gone"
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])


def test_a_handover_and_an_approval_run(empty_site):
    site, systems = empty_site, Systems(empty_site)
    site.table("products"), mistype(site, "products"), mistype(site, "never_approved")
    systems.hand_over("contact")
    site.table("stock", approved=False)
    told = site.run("approve", "--all", "--by", "Kari", "--yes")
    assert ("Approved 1 table" in told.stdout, "products.yaml" in told.stderr) == (True, True)
    assert Register(site.root).table_names() == ["items", "products", "stock"]
    assert "products.yaml" in site.run("approve", "products", "--by", "Kari", expect=2).stderr


def test_the_table_goes_on_with_its_exclusions_and_its_guards_and_a_check_fails(site, topic):
    site.table(source={"exclude": ["name"]}, max_deletes_per_hour=1)
    site.ingest([topic.insert(id=1, name=SECRET)]), mistype(site, "items")
    topic.insert(id=2, name=SECRET), site.ingest(topic.records)
    assert (site.values(), files_holding(site, SECRET)) == ([(1,), (2,)], [])
    assert "items.yaml" in (result := site.check("approved")).message
    assert not result.passed
    topic.delete(id=1), topic.delete(id=2)
    with pytest.raises(TableStopped, match="deleted more than 1"):
        site.ingest(topic.records)


def test_only_ingest_waits_if_the_last_good_files_guards_are_not_known(empty_site):
    site, people = empty_site, People(empty_site)
    shutil.rmtree(site.root / ".coexist" / "settings"), mistype(site, "orders")
    with pytest.raises(UsageError, match=r"orders\.yaml"):
        people.ingest("orders")
    site.erase(7)
    assert people.ids() == WITHOUT_SEVEN


def test_a_table_that_cannot_run_as_approved_holds_up_only_what_it_is_part_of(empty_site):
    site = empty_site
    People(site, ("customers",)), site.resources("all", sources={"erp": {}, "old": {}})
    staff = {"personal_data": {"subject": "employee", "by": "id"}}
    site.table("staff", sources={"old": {"topic": "old.public.staff"}}, **staff)
    site.resources("all", sources={"erp": {}})
    assert site.erase(7).receipts[0].state == "gone"
    with pytest.raises(UsageError, match="holds up the erasure of each employee"):
        site.erase(1, subject="employee")
