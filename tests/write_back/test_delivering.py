"""What reaches a target, and what comes back."""

import pytest

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.signature import signed
from coexist_platform.migration.write_back.resolving import resolve
from tests.support.site import Site
from tests.support.two_databases import CRM, ERP, TwoDatabases


def test_rows_reach_the_module_in_its_names_codes_and_keys(pair):
    assert pair.crm.rows() == [(501, 1, "Kari", "11", 47), (502, 2, "Ola", "22", 46)]
    assert pair.crm.rows("orders") == [(701, 1, 502, "first")]
    assert pair.site.values() == [(1, "Kari", "11", "NO", 501), (2, "Ola", "22", "SE", 502)]
    assert pair.conflicts() == pair.conflicts("orders") == pair.site.letters() == []


def test_each_side_is_sent_what_the_other_owns_and_the_echoes_go_no_further(pair):
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1")
    pair.erp("UPDATE items SET name = 'Karin', country = 'SE' WHERE id = 1")
    assert pair.settle() == 2
    assert pair.erp.rows()[0] == (1, "Karin", "33", "SE")
    assert pair.crm.rows()[0] == (501, 1, "Karin", "33", 46)
    assert (pair.counts["updated"], pair.conflicts()) == (2, [])


def test_only_the_changed_column_is_written(pair):
    pair.erp(
        "CREATE TRIGGER guard BEFORE UPDATE OF id, name, country ON items "
        "BEGIN SELECT raise(ABORT, 'no'); END"
    )
    pair.crm("UPDATE items SET telephone = NULL WHERE erp_no = 2")
    pair.settle()
    assert (pair.erp.rows()[1], pair.failures()) == ((2, "Ola", None, "SE"), [])


def test_a_write_by_a_source_that_does_not_own_it_is_sent_nowhere(pair):
    pair.crm("UPDATE items SET title = 'Stray' WHERE erp_no = 1")
    pair.settle()
    assert pair.erp.rows()[0] == (1, "Kari", "11", "NO")


def test_a_delete_follows_its_owner_children_first(pair):
    pair.erp("DELETE FROM orders"), pair.erp("DELETE FROM items WHERE id = 2")
    pair.settle()
    assert (pair.crm.rows(), pair.crm.rows("orders")) == ([(501, 1, "Kari", "11", 47)], [])
    assert pair.failures("crm") == pair.conflicts() == pair.site.letters() == []


@pytest.mark.parametrize("is_heard_first", [False, True])
def test_a_value_that_it_has_not_seen_stays_and_is_one_conflict(pair, is_heard_first):
    pair.crm("UPDATE items SET telephone = '33'")
    pair.ingest()
    pair.erp("UPDATE items SET phone = 'typed' WHERE id = 1")
    if is_heard_first:
        pair.ingest()
    pair.deliver(), pair.settle()
    assert [row[2] for row in pair.erp.rows()] == ["33" if is_heard_first else "typed", "33"]
    assert pair.conflicts() == [("erp", "update", 1, {"phone": "typed"}, {"phone": "33"})]


@pytest.mark.parametrize(("kept", "phone"), [("register", "33"), ("theirs", "typed")])
def test_a_resolution_reaches_the_target_and_never_the_owner(pair, kept, phone):
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1")
    pair.ingest(), pair.erp("UPDATE items SET phone = 'typed' WHERE id = 1"), pair.deliver()
    pair.ingest()
    assert resolve(pair.ctx, pair.site.spec(), None, kept, signed("Kari")) == 1
    pair.settle()
    assert (pair.erp.rows()[0][2], pair.site.values()[0][2]) == (phone, phone)
    assert pair.crm.rows()[0][3] == "33"
    assert pair.conflicts() == []


@pytest.mark.parametrize("owner", ["erp", "crm"])
def test_a_row_that_the_target_has_lost_is_a_conflict_unless_it_owns_the_row(pair, owner):
    pair.hand_over(*["customers"] * (owner == "crm"))
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1")
    pair.ingest(), pair.erp("DELETE FROM items WHERE id = 1"), pair.deliver(), pair.settle()
    assert [conflict[:3] for conflict in pair.conflicts()] == [("erp", "delete", 1)] * (
        owner == "crm"
    )


def test_keeping_the_register_puts_back_a_row_that_the_module_deleted(pair):
    before = pair.crm.rows()
    pair.crm("DELETE FROM items WHERE erp_no = 1"), pair.settle()
    resolve(pair.ctx, pair.site.spec(), None, "register", signed("Kari")), pair.settle()
    assert (pair.crm.rows(), pair.conflicts(), pair.site.letters()) == (before, [], [])


def test_a_conflict_stays_open_if_the_target_has_changed_again(pair):
    pair.erp("UPDATE items SET phone = 'typed' WHERE id = 1"), pair.settle()
    pair.erp("UPDATE items SET phone = 'again' WHERE id = 1")
    with pytest.raises(CoexistError, match="has changed again"):
        resolve(pair.ctx, pair.site.spec(), None, "register", signed("Kari"))
    assert (len(pair.conflicts()), pair.erp.rows()[0][2]) == (2, "again")


def test_a_unique_value_passes_from_one_row_to_another(pair):
    pair.erp("CREATE UNIQUE INDEX phones ON items (phone)")
    for number, phone in ((1, "0"), (2, "11"), (1, "33")):
        pair.crm("UPDATE items SET telephone = ? WHERE erp_no = ?", phone, number)
    pair.settle()
    assert ([row[2] for row in pair.erp.rows()], pair.failures()) == (["33", "11"], [])


def test_a_first_load_is_not_sent_but_the_rows_that_a_later_snapshot_finds_are(empty):
    pair, topic = empty.declare(), empty.erp.systems["items"].topic
    rows = [{"id": n, "name": "A", "phone": "1", "country": "NO"} for n in (1, 2)]
    topic.send("r", after=rows[0], source=topic.source() | {"snapshot": "last"}), pair.settle()
    assert pair.crm.rows() == []
    topic.snapshot(*rows), pair.settle()
    assert [row[1] for row in pair.crm.rows()] == [2]


def test_a_trigger_that_rounds_makes_a_conflict_and_no_loop(pair):
    pair.erp(
        "CREATE TRIGGER cut AFTER UPDATE OF phone ON items WHEN length(new.phone) > 2 "
        "BEGIN UPDATE items SET phone = substr(phone, 1, 2) WHERE id = new.id; END"
    )
    for phone in ("334", "556"):
        pair.crm("UPDATE items SET telephone = ? WHERE erp_no = 1", phone)
        pair.settle()
        assert (pair.erp.rows()[0][2], pair.crm.rows()[0][3]) == (phone[:2], phone)
    assert pair.conflicts()


def stamp(database, column, key):
    """In the update's own record, as a BEFORE trigger would."""
    database(
        "CREATE TRIGGER stamp AFTER INSERT ON log WHEN new.op = 'u' AND NOT EXISTS "
        "(SELECT 1 FROM log WHERE op = 'busy') BEGIN INSERT INTO log (op) VALUES ('busy'); "
        f"UPDATE items SET {column} = {column} || '+' WHERE {key} = new.new ->> '{key}'; "
        f"UPDATE log SET new = json_set(new, '$.{column}', (new ->> '{column}') || '+') "
        "WHERE rowid = new.rowid; DELETE FROM log WHERE rowid > new.rowid; END"
    )


def test_each_stamp_of_one_trigger_is_passed_on(pair):
    stamp(pair.erp, "name", "id")
    for phone in ("3", "4"):
        pair.crm("UPDATE items SET telephone = ? WHERE erp_no = 1", phone)
        pair.ingest(pair.crm), pair.deliver()
    pair.settle()
    assert pair.crm.rows()[0][2] == "Kari++"


def test_two_triggers_that_stamp_for_one_another_come_to_rest(pair):
    stamp(pair.erp, "name", "id"), stamp(pair.crm, "telephone", "no")
    pair.crm("UPDATE items SET telephone = '3' WHERE erp_no = 1")
    pair.settle()
    assert (pair.erp.rows()[0][1:3], pair.crm.rows()[0][2:4]) == (("Kari+", "3+"), ("Kari+", "3++"))
    pair.crm("UPDATE items SET telephone = '4' WHERE erp_no = 1")
    pair.settle()
    assert (pair.erp.rows()[0][2], pair.conflicts()) == ("4+", [])


def test_a_process_is_handed_back_with_nothing_lost(pair):
    pair.crm("UPDATE items SET telephone = '33' WHERE erp_no = 1")
    pair.settle(), pair.hand_over("contact", to="erp")
    pair.erp("UPDATE items SET phone = phone || '4' WHERE id = 1")
    pair.settle()
    assert (pair.crm.rows()[0][3], pair.conflicts()) == ("334", [])


def test_text_stays_text_in_names_and_values(tmp_path):
    odd = "'; DROP TABLE items; -- %s :x"
    pair = TwoDatabases(Site(tmp_path, on_disk=True), ERP, CRM).declare()
    pair.erp("INSERT INTO items VALUES (1, ?, '1', 'NO')", odd)
    pair.settle()
    assert pair.crm.rows() == [(501, 1, odd, "1", 47)]
