"""Who disappears from reads, the past and the feed, and who does not."""

import random
from datetime import date

import pytest

from coexist_platform.erasure.operations import finish, finish_due
from tests.support.engines import files_holding
from tests.support.events import UNAVAILABLE, Topic
from tests.support.memory import MemoryStore
from tests.support.people import CUSTOMER, SECRET, WITHOUT_SEVEN, YEAR, People
from tests.support.replica import Replica, listed, moment, rows_of


def brief(changes):
    return [(c["op"], *c["key"].values(), c["before"], c["after"], c["erased"]) for c in changes]


def test_the_person_goes_from_every_table_and_equal_numbers_stay(site, people):
    assert files_holding(site, SECRET)
    [receipt] = site.erase(7).receipts
    assert people.ids() == WITHOUT_SEVEN
    assert files_holding(site, SECRET) == []
    assert {name: table.rows_deleted for name, table in receipt.tables.items()} == dict.fromkeys(
        people.names, 1
    )
    assert (receipt.first_search.found, receipt.last_search.found) == ({"journal": 4}, {})
    assert [site.store(name).checkpoint().rows for name in people.names] == [2, 1, 1, 2]


def test_the_past_loses_only_that_person(site, people):
    then, table = moment(), site.reader("customers")
    people.customers.update(id=7, name=f"{SECRET} second"), people.customers.update(id=8, name="8")
    people.ingest()
    site.erase(7)
    assert [row["name"] for row in rows_of(table, as_of=then)] == ["Eight", "Seventy"]
    assert [change["key"]["id"] for change in listed(table.changes(images=True))] == [8, 70, 8, 7]


@pytest.mark.parametrize("images", [False, True])
def test_a_consumer_keeps_its_cursor_and_gets_a_delete_without_images(site, people, images):
    table = site.reader("customers")
    Replica().follow(table, "report")
    people.customers.update(id=7, name=f"{SECRET} unread"), people.customers.delete(id=70)
    people.ingest()
    site.erase(7, now=True)
    ordinary, erased = listed(table.changes(consumer="report", images=images))
    assert (ordinary["key"], ordinary["erased"]) == ({"id": 70}, False)
    assert (erased["op"], erased["key"], erased["erased"]) == ("delete", {"id": 7}, True)
    assert (erased.get("before"), erased["after"]) == (None, None)


def test_rows_that_the_source_has_deleted_go_too_with_those_that_depend_on_them(site, people):
    Replica().follow(table := site.reader("orders"), "report")
    people.orders.delete(id=8), people.customers.delete(id=7)
    people.ingest()
    site.erase(7)
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])
    changes = listed(table.changes(consumer="report", images=True))
    assert brief(changes) == [("delete", 8, None, None, True)]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_row_that_passed_to_someone_else_is_theirs_from_then_on(site, people, is_deleted):
    before = moment()
    people.orders.update(id=8, customer_id=70, note="taken over")
    people.ingest()
    after = moment()
    if is_deleted:
        people.orders.delete(id=8), people.ingest()
    site.erase(7)
    orders = site.reader("orders")
    assert [[row["id"] for row in rows_of(orders, as_of=t)] for t in (before, after)] == [
        [7],
        [7, 8],
    ]
    assert people.ids()["lines"] == [1, 7]
    assert files_holding(site, f"{SECRET} order") == []


def test_a_row_that_was_someone_elses_before_keeps_that_past(site, people):
    then = moment()
    people.orders.update(id=7, customer_id=7, note=SECRET)
    people.ingest()
    site.erase(7)
    assert [row["note"] for row in rows_of(site.reader("orders"), as_of=then)] == ["eight's order"]
    assert (people.ids()["orders"], files_holding(site, SECRET)) == ([], [])


def test_blanking_keeps_the_row_and_its_history_without_those_columns(site, people):
    people.declare("orders", personal_data=CUSTOMER | {"blank": ["customer_id", "note"]})
    then, orders = moment(), site.reader("orders")
    Replica().follow(orders, "report")
    [receipt] = site.erase(7).receipts
    blank = {"id": 8, "customer_id": None, "note": None}
    assert rows_of(orders)[1] == rows_of(orders, as_of=then)[1] == blank
    changes = listed(orders.changes(consumer="report", images=True))
    assert brief(changes) == [("update", 8, blank, blank, True)]
    assert (receipt.tables["orders"].rows_blanked, receipt.state) == (1, "gone")
    assert (people.ids()["lines"], files_holding(site, SECRET)) == ([7], [])


def test_a_hold_keeps_rows_and_the_erasure_finishes_by_itself_when_it_ends(site, people, pass_time):
    [receipt] = site.erase(7).receipts
    held = receipt.holds["invoices"]
    last_day = date(YEAR + 5, 12, 31)
    assert (held.rows, held.last_until, held.basis) == (1, last_day, "Bookkeeping Act")
    left = (last_day - receipt.requested.at.date()).days
    pass_time(left * 86_400)
    assert (site.erasing(finish_due), people.ids()["invoices"]) == ([], [1, 7])
    pass_time(86_400)
    assert site.check("deletion_complete", "invoices").passed
    site.erasing(finish_due)
    assert (people.ids()["invoices"], site.receipt().holds) == ([7], {})
    assert (site.receipt().state, site.receipt().tables["invoices"].rows_deleted) == ("gone", 2)


def test_a_personal_key_waits_for_consumers_and_no_longer(site):
    topic, address = (
        Topic({"email": "string", "name": "string"}, ["email"]),
        f"{SECRET}@example.com",
    )
    site.table(key=["email"], personal_data={"subject": "customer", "by": "email"})
    site.ingest([topic.insert(email=address, name="A"), topic.insert(email="b@example.com")])
    replica = Replica("email")
    replica.follow(site.reader(), "mailer")
    [receipt] = site.erase(address, now=True).receipts
    assert (receipt.state, receipt.tables["items"].keys_awaiting_consumers) == ("hidden", 1)
    assert (site.erasing(finish_due), len(files_holding(site, SECRET))) == ([], 1)
    with site.reader().changes(consumer="mailer") as changes:
        assert [(c["op"], c["key"]) for c in listed(changes)] == [("delete", {"email": address})]
    site.erasing(finish_due)
    assert (site.receipt().state, files_holding(site, SECRET)) == ("gone", [])
    topic.update(email=address, name="again"), topic.delete(email=address)
    site.ingest(topic.records)
    assert (site.values(), files_holding(site, SECRET)) == ([("b@example.com", None)], [])


def test_a_consumer_that_is_past_retention_holds_up_no_key(site):
    site.table(personal_data={"subject": "customer", "by": "id"}, personal_key=True)
    site.ingest([(topic := Topic()).insert(id=1), topic.insert(id=2)])
    Replica().follow(site.reader(), "asleep")
    site.ingest([topic.insert(id=3)])
    assert site.erase(1).receipts[0].state == "hidden"
    site.clean_journal(moment())
    assert site.erasing(finish)[0].receipts[0].state == "gone"


def test_an_append_only_table_and_a_kafka_key_of_its_own(site):
    visits = Topic({"id": "int32", "name": "string"}, key=None, name="erp.public.visits")
    logins = Topic({"id": "int32", "name": "string"}, key=["name"], name="erp.public.logins")
    person = {"personal_data": {"subject": "customer", "by": "id"}}
    site.table("visits", [], visits.name, append_only=True, **person)
    site.table("logins", ["id"], logins.name, **person)
    for id_, name in ((7, SECRET), (1, "stays")):
        site.ingest([visits.send("c", after={"id": id_, "name": name}, partition=0)], "visits")
        site.ingest([logins.insert(id=id_, name=name)], "logins")
    assert site.erase(7).receipts[0].state == "gone"
    site.ingest([visits.send("c", after={"id": 7, "name": SECRET}, partition=0)], "visits")
    site.ingest([logins.delete(name=SECRET)], "logins")
    assert site.values("visits") == site.values("logins") == [(1, "stays")]
    assert files_holding(site, SECRET) == []


def test_only_the_journal_files_that_hold_the_person_are_rewritten(site, people):
    people.customers.update(id=8, name="later"), people.ingest()
    first, second = (file.path for file in site.store("customers").journal.all_files())
    before = [path.stat().st_ino for path in (first, second)]
    site.erase(7)
    assert [path.stat().st_ino in before for path in (first, second)] == [False, True]


@pytest.mark.parametrize("seed", range(8))
def test_everyone_elses_rows_are_the_same_at_every_moment(site, seed):
    dice, people = random.Random(seed), People(site, ["orders"])
    table, replica, live, past = site.reader("orders"), Replica(), {7, 8}, {}
    for step in range(12):
        for _ in range(3):
            order, customer = dice.randrange(6, 12), dice.choice([7, 7, 8, 9])
            if order in live and dice.random() < 0.3:
                live.remove(order), people.orders.delete(id=order)
            else:
                note = f"{SECRET if customer == 7 else 'other'} {step}"
                live.add(order), people.orders.update(id=order, customer_id=customer, note=note)
        people.ingest()
        past[moment()] = [row for row in rows_of(table) if row["customer_id"] != 7]
        if dice.random() < 0.3:
            replica.follow(table, "copy")
        if dice.random() < 0.2:
            site.clean_journal(name="orders")
        if step == seed + 4:
            site.erase(7)
    assert {when: rows_of(table, as_of=when) for when in past} == past
    replica.follow(table, "copy")
    assert (replica.rows, files_holding(site, SECRET)) == (rows_of(table), [])


def test_a_row_whose_link_the_source_has_nulled_is_still_theirs(site, people):
    people.orders.update(id=8, customer_id=None, note=SECRET), people.customers.delete(id=7)
    people.ingest()
    assert site.erase(7).receipts[0].tables["orders"].rows_deleted == 1
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])


@pytest.mark.parametrize("given", ["old", "new"])
def test_a_persons_own_record_stays_theirs_when_their_id_changes(site, given):
    site.table(personal_data={"subject": "customer", "by": "name", "own_record": True})
    topic = Topic()
    site.ingest(
        [topic.insert(id=1, name=f"{SECRET} old"), topic.update(id=1, name=f"{SECRET} new")]
    )
    site.erase(f"{SECRET} {given}")
    site.ingest([topic.update(id=1, name=f"{SECRET} newer")])
    assert (site.values(), files_holding(site, SECRET)) == ([], [])


def test_each_of_two_links_blanks_only_its_own_columns(site):
    topic = Topic({"id": "int32", "buyer": "int32", "to": "int32", "a": "string", "b": "string"})
    links = [("buyer", "a"), ("to", "b")]
    site.table(
        personal_data=[{"subject": "customer", "by": by, "blank": [by, c]} for by, c in links]
    )
    site.ingest([topic.insert(id=1, to=7, a="Walk-in", b=SECRET)])
    assert site.erase(7, now=True).receipts[0].state == "gone"
    site.ingest([topic.update(id=1, buyer=8, a="Eight", b=SECRET)])
    assert [change[2] for change in site.changes()] == [
        *[(1, None, None, "Walk-in", None)] * 2,
        (1, 8, None, "Eight", None),
    ]


def test_rows_that_depend_on_a_dead_letter_go_with_it(site, people):
    people.orders.insert(id=9, customer_id=7, note=UNAVAILABLE)
    people.lines.insert(id=9, order_id=9, note=SECRET), people.ingest()
    assert len(site.letters()) == 1
    site.erase(7)
    assert (people.ids(), site.letters(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [], [])
    assert "erased before it was applied" in site.notices("orders")


def test_an_erasure_waits_for_a_first_load_and_takes_the_person_out_of_it(site, topic, monkeypatch):
    site.table(personal_data={"subject": "customer", "by": "id"})
    topic.snapshot({"id": 1, "name": "stays"}, {"id": 2, "name": "goes"})
    site.ingest(topic.records)
    loaded, locked = site.memory.pop("items"), MemoryStore.locked

    def once_the_load_is_done(store):
        vars(store.table).update(vars(loaded) if store.table.last_commit() is None else {})
        return locked(store)

    monkeypatch.setattr(MemoryStore, "locked", once_the_load_is_done)
    site.erase(2, anyway=True)
    assert site.values() == [(1, "stays")]
