"""What an erased person's later writes set off is dismissed only if a run would change nothing."""

import sys

import pytest

from coexist_platform.core.signature import signed
from coexist_platform.erasure import triage
from coexist_platform.erasure.due import due_erasures
from coexist_platform.erasure.operations import attest
from tests.support.people import SECRET, YEAR, days


def is_due(site, people):
    people.ingest("lines", "orders", "customers", "invoices")
    assert site.erasing(due_erasures)
    site.erasing(triage.reopen_belied_copies), site.erasing(triage.dismiss_needless)
    return bool(site.erasing(due_erasures))


def early_line(people, *, is_deleted=False):
    people.lines.insert(id=9, order_id=9, note=SECRET)
    if is_deleted:
        people.lines.delete(id=9, order_id=9, note=SECRET)
    people.orders.insert(id=9, customer_id=7)


WRITES = {
    "a new order": (False, lambda p: p.orders.insert(id=9, customer_id=7)),
    "a held row, as it was": (
        False,
        lambda p: p.invoices.update(id=1, customer_id=7, issued_on=days(YEAR)),
    ),
    "a line before its order": (True, early_line),
    "such a line, deleted again": (True, lambda p: early_line(p, is_deleted=True)),
    "another's order passes to them": (True, lambda p: p.orders.update(id=7, customer_id=7)),
    "a new held row": (
        True,
        lambda p: p.invoices.insert(id=9, customer_id=7, issued_on=days(YEAR)),
    ),
    "a shorter hold": (
        True,
        lambda p: p.invoices.update(id=1, customer_id=7, issued_on=days(YEAR - 1)),
    ),
}


@pytest.mark.parametrize("name", WRITES)
def test_it_stays_due_if_there_is_work(site, people, name):
    is_work, write = WRITES[name]
    site.erase(7), write(people)
    assert is_due(site, people) == is_work


def test_a_register_that_is_too_large_to_search_in_passing_gets_its_run(site, people, monkeypatch):
    monkeypatch.setattr(triage, "_MOST_ROWS", 1)
    site.erase(7), people.orders.insert(id=9, customer_id=7)
    assert is_due(site, people)


def test_a_write_reopens_the_cleared_copies_without_a_run(site, people):
    site.erase(70), site.erasing(attest, [1], list(site.receipt().copies), signed("Ola"))
    people.customers.update(id=70)
    assert (is_due(site, people), site.receipt().state) == (False, "gone")
    assert "source:erp" in site.receipt().outstanding
    assert site.ctx.ledger.erasures.all()[0].scheduled_at


def test_a_search_that_is_cut_short_is_followed_by_a_run(site, people, monkeypatch):
    site.erase(7), people.orders.insert(id=9, customer_id=7), people.ingest("orders")
    monkeypatch.setattr(triage, "gather_keys", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        site.erasing(triage.dismiss_needless)
    assert due_erasures(site.ctx, woken_too=False)


def test_an_erasure_that_is_woken_during_the_search_stays_woken(site, people):
    site.erase(7), (ledger := site.ctx.ledger.erasures).update([1], woken_at=5)
    as_read = ledger.all()
    ledger.update([1], woken_at=4), ledger.mark_seen_to(as_read)
    assert ledger.all()[0].woken_at == 4
    ledger.mark_seen_to(ledger.all())
    assert ledger.all()[0].woken_at is None
