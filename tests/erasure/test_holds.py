"""A document is held whole."""

import pytest

from coexist_platform.erasure.operations import finish, finish_due, verify
from tests.support.engines import files_holding
from tests.support.people import HOLD
from tests.support.tables import DATE, TODAY, customer

OF_INVOICE = customer("invoice", through="invoices")
INVOICES = {"personal_data": customer("customer"), "legal_hold": HOLD}


@pytest.fixture
def tables(tables):
    columns = {"customer": "int32", "issued_on": DATE, "note": "string"}
    rows = (1, 7, TODAY, "zq-note"), (2, 7, 0), (3, 8, TODAY, "eight's"), (4, 7, None)
    tables.add("invoices", columns, *rows, **INVOICES)
    rows = [(10 * n, n, "zq-line" * (n == 1)) for n in (1, 2, 3, 4)]
    tables.add("lines", {"invoice": "int32", "note": "string"}, *rows, personal_data=OF_INVOICE)
    rule = customer("line", through="lines")
    tables.add("taxes", {"line": "int32"}, (1, 10), (2, 20), (3, 30), personal_data=rule)
    return tables


def ids(tables):
    return [tables.column(name) for name in tables.topics]


def test_lines_and_their_parts_are_held_with_the_invoice_and_go_with_it(tables):
    site = tables.site
    [receipt] = site.erase(7, now=True).receipts
    assert (receipt.state, ids(tables)) == ("gone", [[1, 3], [10, 30], [1, 3]])
    assert receipt.holds["taxes"] == receipt.holds["lines"] == receipt.holds["invoices"]
    tables.send("lines", 11, 1, op="c"), tables.send("lines", 21, 2, op="c")
    tables.send("taxes", 4, 11, op="c")
    assert ids(tables) == [[1, 3], [10, 11, 30], [1, 3, 4]]
    assert site.erasing(verify)[0].receipts[0].state == "gone"
    tables.declare("invoices", personal_data=customer("customer"))
    site.erasing(finish, [1], now=True)
    assert (ids(tables), files_holding(site, "zq-")) == ([[3], [30], [3]], [])


def test_a_corrected_date_lets_the_lines_go(tables):
    tables.site.erase(7, now=True)
    tables.send("invoices", 1, 7, 0)
    tables.site.erasing(finish_due)
    assert ids(tables) == [[3], [30], [3]]


def test_an_invoice_that_gets_its_date_later_says_that_it_lacks_its_lines(tables):
    tables.site.erase(7)
    tables.send("invoices", 1, 7, TODAY, "paid")
    assert tables.site.notices("lines") == ""
    tables.send("invoices", 4, 7, TODAY)
    assert "coexist resnapshot lines" in tables.site.notices("lines")


def test_a_table_can_opt_out(tables):
    tables.declare("lines", personal_data=OF_INVOICE | {"held_with_parent": False})
    tables.site.erase(7)
    assert ids(tables) == [[1, 3], [30], [3]]


def test_a_line_that_also_names_the_person_is_held_all_the_same(tables):
    rules = [OF_INVOICE, customer("customer")]
    columns = {"invoice": "int32", "customer": "int32"}
    tables.add("shares", columns, (1, 1, 7), (2, 2, 7), personal_data=rules)
    tables.site.erase(7)
    assert tables.column("shares") == [1]


def test_what_the_law_does_not_need_is_blanked_and_stays_so(tables):
    blanking = {"blank_if_held": "note"}
    tables.declare("invoices", personal_data=customer("customer", **blanking), legal_hold=HOLD)
    tables.declare("lines", personal_data=OF_INVOICE | blanking)
    [receipt] = tables.site.erase(7, now=True).receipts
    assert (receipt.state, receipt.tables["lines"].rows_blanked) == ("gone", 1)
    tables.send("invoices", 1, 7, TODAY, "zq-again"), tables.send("lines", 10, 1, "zq-again")
    assert (ids(tables), files_holding(tables.site, "zq-")) == ([[1, 3], [10, 30], [1, 3]], [])
    assert tables.column("invoices", "note") == [None, "eight's"]
