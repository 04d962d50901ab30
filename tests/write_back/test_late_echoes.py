"""A module ends equal to the ERP, however late its echoes come."""

import random
import time

import pytest

from coexist_platform.migration.write_back import delivery

# The CRM's own numbers start at 501 and 701, so they overlap these keys.
ITEMS, ORDERS = range(500, 505), range(700, 705)


@pytest.fixture(autouse=True)
def _retries_are_due_at_once(monkeypatch):
    monkeypatch.setattr(delivery, "is_retry_due", lambda _, one: one.may_pass)


def send(pair, *statements, echoes=0):
    for statement in statements:
        pair.erp(statement)
    pair.ingest(most={pair.crm: echoes}), pair.deliver()


@pytest.fixture
def made_again(empty):
    """Item 1 has been 501 in the CRM, and is now 503. No echo has come."""
    pair = empty.declare()
    send(pair, "INSERT INTO items VALUES (1, 'Kari', '11', 'NO'), (2, 'Liv', '33', 'NO')")
    send(pair, "DELETE FROM items WHERE id = 1")
    send(pair, "INSERT INTO items VALUES (1, 'Ola', '22', 'SE')")
    return pair


def test_a_change_reaches_a_row_that_an_echo_has_linked_to_its_predecessor(made_again):
    send(pair := made_again, echoes=1)
    send(pair, "UPDATE items SET phone = '23' WHERE id = 1"), pair.settle()
    assert pair.crm.rows()[-1] == (503, 1, "Ola", "23", 46)
    assert pair.failures("crm") == pair.conflicts() == []


def test_a_child_waits_until_it_is_known_which_row_is_its_parent(made_again):
    send(pair := made_again, "INSERT INTO orders VALUES (1, 1, 'stays'), (2, 1, 'moves')")
    send(pair, "INSERT INTO orders VALUES (3, 1, 'new')", echoes=1)
    send(pair, "UPDATE orders SET item = 2 WHERE id = 2")
    assert [key for key, _ in pair.failures("crm", "orders")] == ["3", "2"]
    pair.settle()
    assert [row[1:3] for row in pair.crm.rows("orders")] == [(1, 503), (2, 502), (3, 503)]
    assert pair.failures("crm", "orders") == pair.conflicts("orders") == []


def test_a_row_that_the_module_has_replaced_is_the_parent_after_echo_wait(pair, time_machine):
    pair.crm("DELETE FROM items WHERE erp_no = 1")
    pair.crm("INSERT INTO items VALUES (600, 1, 'Kari', '11', 47)"), pair.settle()
    time_machine.move_to(time.time() + 121)
    send(pair, "INSERT INTO orders VALUES (2, 1, 'new')")
    assert pair.crm.rows("orders")[-1][1:3] == (2, 600)


def test_the_echo_of_a_deleted_row_leaves_no_conflict_with_its_successor(empty):
    send(pair := empty.declare(), "INSERT INTO items VALUES (1, 'Kari', '11', 'NO')")
    send(pair, "DELETE FROM items", echoes=1)
    send(pair, "INSERT INTO items VALUES (1, 'Ola', '22', 'SE')"), pair.settle()
    assert (pair.crm.rows(), pair.conflicts()) == ([(502, 1, "Ola", "22", 46)], [])


def change(erp, chance):
    item, order, text = chance.choice(ITEMS), chance.choice(ORDERS), str(chance.randrange(10**6))
    upsert = "ON CONFLICT (id) DO UPDATE SET"
    if chance.random() < 0.25:
        erp("DELETE FROM orders WHERE item = ?", item), erp("DELETE FROM items WHERE id = ?", item)
        return
    erp(f"INSERT INTO items VALUES (?, 'Kari', ?, 'NO') {upsert} phone = ?", item, text, text)
    if chance.random() < 0.5:
        values = (order, item, text)
        erp(f"INSERT INTO orders VALUES (?, ?, ?) {upsert} item = ?, note = ?", *values, item, text)


@pytest.mark.parametrize("seed", range(6))
def test_seeded_changes_arrive_whenever_the_echoes_do(empty, seed):
    pair, chance = empty.declare(), random.Random(seed)
    for _ in range(6):
        for _ in range(chance.randint(1, 4)):
            change(pair.erp, chance)
        send(pair, echoes=chance.choice([0, 0, 1, 2, 5]))
    pair.settle()
    items = "SELECT erp_no, telephone FROM items ORDER BY 1"
    orders = "SELECT o.erp_no, i.erp_no, note FROM orders o LEFT JOIN items i ON i.no = item"
    assert pair.crm(items) == pair.erp("SELECT id, phone FROM items ORDER BY 1")
    assert sorted(pair.crm(orders)) == pair.erp.rows("orders")
    for table in ("items", "orders"):
        assert pair.failures("crm", table) == pair.conflicts(table) == []
