"""A joined source is written through to the row that its join picked."""

import pytest

from coexist_platform.migration.write_back.operations import catch_up
from tests.support.site import Site
from tests.support.two_databases import TwoDatabases

ERP = """
    CREATE TABLE party (id INTEGER PRIMARY KEY, name TEXT, land INT);
    CREATE TABLE land (id INTEGER PRIMARY KEY, code TEXT);
    CREATE TABLE contact (id INTEGER PRIMARY KEY, party INT, kind TEXT, value TEXT);
"""
CRM = "CREATE TABLE items (no INTEGER PRIMARY KEY, erp_no INT, name TEXT, email TEXT, extra TEXT);"
EMAIL = {"table": "contact", "match": {"party": "id"}, "where": {"kind": "email"}}
EMAIL |= {"first_by": ["id desc"], "columns": {"email": "value"}}
LAND = {"table": "land", "match": {"id": "land"}, "columns": {"country": "code"}}


def declare(pair, **columns):
    erp = {"from": "party", "join": [EMAIL, LAND], "computed": {"loud": "upper(name)"}}
    crm = {"topic": "crm.main.items", "own_key": ["no"], "columns": {"id": "erp_no", **columns}}
    sources = {"erp": erp | {"write_back": "sql"}, "crm": crm | {"write_back": "sql"}}
    pair.file("items", key=["id"], sources=sources, process="customers")


@pytest.fixture
def pair(tmp_path):
    pair = TwoDatabases(Site(tmp_path, on_disk=True), ERP, CRM)
    for table in ("party", "land", "contact"):
        pair.site.table(table, topic=f"erp.main.{table}")
    pair.erp("INSERT INTO land VALUES (1, 'NO')")
    pair.erp("INSERT INTO party VALUES (1, 'Kari', 1), (2, 'Ola', 1)")
    pair.erp("INSERT INTO contact VALUES (1, 1, 'email', 'old'), (2, 1, 'email', 'a')")
    pair.erp("INSERT INTO contact VALUES (3, 1, 'fax', 'f')")
    pair.ingest()
    return pair


def test_it_updates_the_picked_row_adds_one_that_is_missing_and_numbers_a_new_party(pair):
    declare(pair), pair.site.approve()
    pair.ingest(), pair.site.run("write-back", "--catch-up", "--yes"), pair.settle()
    assert sorted(row[1:4] for row in pair.crm.rows()) == [(1, "Kari", "a"), (2, "Ola", None)]
    pair.hand_over("customers")
    pair.crm("UPDATE items SET email = 'new' || erp_no, name = name || '!'")
    pair.crm("INSERT INTO items VALUES (9, NULL, 'Per', 'p', NULL)")
    pair.settle()
    assert pair.erp.rows("party") == [(1, "Kari!", 1), (2, "Ola!", 1), (3, "Per", None)]
    assert [row[1:] for row in pair.erp.rows("contact")] == [
        *[(1, "email", "old"), (1, "email", "new1"), (1, "fax", "f")],
        *[(2, "email", "new2"), (3, "email", "p")],
    ]
    assert [(r["id"], r["loud"]) for r in pair.site.rows()] == [
        (1, "KARI!"),
        (2, "OLA!"),
        (3, "PER"),
    ]
    assert pair.conflicts() == pair.failures() == []

    pair.crm("DELETE FROM items WHERE no = 9"), pair.settle()
    assert (len(pair.erp.rows("party")), len(pair.erp.rows("contact")), pair.conflicts()) == (
        2,
        4,
        [],
    )


@pytest.mark.parametrize(
    ("column", "why"),
    [("loud", "is computed"), ("country", "comes from a row of land that other rows may share")],
)
def test_what_cannot_be_reversed_is_refused_at_approval(pair, column, why):
    declare(pair, **{column: "extra"})
    said = pair.site.run("approve", "items", "--by", "Kari", "--yes", expect=2).stderr
    assert f"`{column}` {why}, so it cannot be written back to erp." in said


def test_erasing_a_party_deletes_and_blanks_nothing_in_the_module(pair):
    for table, by in (("party", "id"), ("contact", "party")):
        rule = {"subject": "customer", "by": [by]}
        pair.site.table(table, topic=f"erp.main.{table}", personal_data=rule)
    declare(pair), pair.site.approve(), pair.ingest()
    catch_up(pair.ctx, pair.target("crm")), pair.settle()
    before = pair.crm.rows(), pair.erp.rows("contact")
    pair.site.erase(1), pair.settle()
    assert [row["id"] for row in pair.site.rows()] == [2]
    assert (pair.crm.rows(), pair.erp.rows("contact")) == before
    assert len(before[0]) == 2
