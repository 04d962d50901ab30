"""What the source, a replay or a restore cannot bring back."""

import shutil
from copy import deepcopy

import pytest

from coexist_platform import UsageError
from coexist_platform.core.errors import CoexistError, TableStopped
from coexist_platform.core.signature import signed
from coexist_platform.erasure.export import export_list, import_list
from coexist_platform.erasure.operations import attest, finish, finish_due, lift, verify
from coexist_platform.ingest import lookup
from coexist_platform.repair.pausing import resume
from tests.support.engines import files_holding
from tests.support.events import UNAVAILABLE
from tests.support.people import CUSTOMER, SECRET, WITHOUT_SEVEN, YEAR, days


def kept_out(site):
    return site.ctx.ledger.erasures.all()[0].writes_suppressed


def test_updates_and_a_new_snapshot_are_kept_out_and_counted(site, people):
    site.erase(7)
    people.customers.update(id=7, name=SECRET, place=UNAVAILABLE)
    people.customers.snapshot({"id": 7, "name": SECRET}, {"id": 8, "name": "8"})
    people.lines.update(id=1, order_id=8, note=SECRET)
    people.orders.update(id=8, customer_id=None, note=SECRET)
    people.ingest()
    assert (people.ids(), kept_out(site)) == (WITHOUT_SEVEN, 4)
    assert (site.letters(), files_holding(site, SECRET)) == ([], [])


def test_a_table_made_anew_from_its_topic_lacks_the_person(site, people):
    site.erase(7)
    site.memory.clear()
    people.ingest("lines", "invoices", "orders", "customers")
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])
    assert site.check("deletion_complete", "lines").passed


def test_a_line_that_comes_before_its_order_is_erased_once_that_has_come(site, people):
    site.erase(7)
    people.lines.insert(id=2, order_id=9, note=SECRET), people.orders.insert(id=9, customer_id=7)
    people.ingest("lines", "orders")
    assert site.check("deletion_complete", "lines").passed
    site.erasing(finish_due)
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])
    assert (site.receipt().state, site.erasing(finish_due)) == ("gone", [])


def test_an_order_booked_on_the_person_by_mistake_comes_in_when_corrected(site, people):
    site.erase(7)
    people.orders.insert(id=9, customer_id=7), people.ingest()
    people.orders.update(id=9, customer_id=8), people.lines.insert(id=9, order_id=9)
    people.ingest()
    assert people.ids() == WITHOUT_SEVEN | {"orders": [7, 9], "lines": [7, 9]}
    assert "resnapshot lines" in site.notices("lines")


def test_held_rows_keep_receiving_changes(site, people):
    site.erase(7)
    people.invoices.update(id=1, customer_id=7, issued_on=days(2100))
    people.invoices.insert(id=3, customer_id=7, issued_on=days(2100))
    people.invoices.update(id=2, customer_id=7, issued_on=days(2002))
    people.ingest()
    assert site.values("invoices")[:2] == [(1, 7, "2100-06-01"), (3, 7, "2100-06-01")]
    people.invoices.delete(id=3), people.ingest()
    assert (people.ids(), kept_out(site)) == (WITHOUT_SEVEN, 1)
    site.erasing(finish_due)
    assert (site.receipt().state, site.receipt().holds["invoices"].last_until.year) == (
        "gone",
        2105,
    )


def test_blanked_rows_are_blanked_again_even_in_the_sources_before_image(site, people, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    people.orders.snapshot(row := {"id": 8, "customer_id": 7, "note": SECRET}), people.ingest()
    people.declare("orders", personal_data=CUSTOMER | {"blank": "note"})
    site.erase(7)
    sent = people.orders.send("u", row, row | {"note": f"{SECRET} again"})
    people.orders.update(id=7, customer_id=8), people.ingest()
    changes = site.changes("orders")
    people.orders.redeliver([sent]), people.ingest()
    assert changes[-2] == ("update", (8, 7, None), (8, 7, None))
    assert (site.changes("orders"), files_holding(site, SECRET)) == (changes, [])


def test_an_ordinary_delete_suppresses_nothing(site, people):
    site.erase(7)
    people.customers.delete(id=8), people.ingest()
    people.customers.insert(id=8, name="back"), people.ingest()
    assert people.ids() == WITHOUT_SEVEN


def test_dead_letters_of_the_person_go_and_no_new_one_is_kept(site, people):
    people.customers.damage(people.customers.update(id=7, name=SECRET))
    people.customers.damage(people.customers.update(id=8, name="another's"))
    people.ingest()
    [receipt] = site.erase(7).receipts
    assert (receipt.state, receipt.first_search.found["ledger"]) == ("gone", 1)
    people.customers.damage(people.customers.update(id=7, name=SECRET)), people.ingest()
    assert ([letter.row_key for letter in site.letters()], files_holding(site, SECRET)) == (
        ["8"],
        [],
    )


def test_a_lifted_person_can_come_back_and_the_lifting_is_on_the_record(site, people, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    site.erase(7)
    site.erasing(lift, 1, signed("Ola", "Wrong customer"))
    people.customers.send("u", {"id": 7, "name": "old"}, {"id": 7, "name": "new"}), people.ingest()
    assert site.changes("customers")[-1] == ("insert", None, (7, "new", None))
    assert (site.receipt().lifted.by, site.ctx.ledger.suppressions.dump()) == ("Ola", [])
    assert site.erase(7).receipts[0].erasure == 2


class Backup:
    def __init__(self, site, folder):
        self.site, self.folder, self.memory = site, folder, deepcopy(site.memory)
        shutil.copytree(site.root / ".coexist", folder)

    def restore_tables(self):
        self.site.memory = self.memory
        shutil.rmtree(self.site.root / ".coexist" / "journal")
        shutil.copytree(self.folder / "journal", self.site.root / ".coexist" / "journal")

    def restore_ledger(self):
        shutil.copy(self.folder / "ledger.sqlite", self.site.root / ".coexist")


def test_restored_tables_fail_the_check_and_are_erased_again(site, people, tmp_path):
    backup = Backup(site, tmp_path / "backup")
    site.erase(7)
    backup.restore_tables()
    result = site.check("deletion_complete", "orders", thorough=False)
    assert (result.passed, "Erasure 1: the person is here again" in result.message) == (False, True)
    site.erasing(finish_due)
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])
    assert site.check("deletion_complete", "orders").passed
    assert any('"found_again"' in receipt for receipt in site.ctx.ledger.erasures.chain())


@pytest.mark.parametrize("has_gone_on", [False, True])
def test_an_export_brings_a_restored_ledger_up(site, people, tmp_path, has_gone_on):
    site.erase(70)
    backup = Backup(site, tmp_path / "backup")
    site.erase(7)
    (exported := tmp_path / "list.json").write_text(site.erasing(export_list), "utf-16")
    backup.restore_ledger(), backup.restore_tables()
    if has_gone_on:
        site.erasing(lift, 1, signed("Ola"))
    site.erasing(import_list, exported), site.erasing(finish, all_too=True)
    assert (people.ids()["customers"], files_holding(site, SECRET)) == ([8], [])
    assert site.erasing(verify, [2])[0].receipts[0].state == "gone"
    exported.write_text(site.erasing(export_list).replace("Kari", "Mallory"))
    with pytest.raises(UsageError, match="has been edited"):
        site.erasing(import_list, exported)


def test_a_table_stops_if_the_ledger_has_lost_its_erasures(site, people, tmp_path):
    backup = Backup(site, tmp_path / "backup")
    site.erase(7)
    backup.restore_ledger()
    people.customers.update(id=7, name="back")
    for attempt in (people.ingest, lambda: site.erase(8)):
        with pytest.raises(TableStopped, match="erasures reapply --list"):
            attempt()
    site.erasing(resume, site.spec("customers"), accept=True)
    people.ingest()
    assert people.ids()["customers"] == [7, 8, 70]


@pytest.mark.parametrize("key", [None, "another key"])
def test_nothing_is_ingested_without_the_lists_own_key(site, people, key):
    site.erase(7)
    path = site.root / ".coexist" / "erasure.key"
    assert path.stat().st_mode & 0o777 == 0o600
    original = path.read_text()
    path.write_text(key) if key else path.unlink()
    people.customers.update(id=7, name=SECRET)
    for attempt in (people.ingest, lambda: site.erase(8)):
        with pytest.raises(CoexistError, match="Put back the key"):
            attempt()
    site.resources("erasure", erasure={"key": original})
    people.ingest()
    assert people.ids() == WITHOUT_SEVEN


def test_a_later_erasure_does_not_hide_a_restore(site, people, tmp_path):
    backup = Backup(site, tmp_path / "backup")
    site.erase(7), backup.restore_tables(), site.erase(70)
    assert not site.check("deletion_complete", "orders", thorough=False).passed
    site.erasing(finish_due)
    assert (people.ids()["customers"], files_holding(site, SECRET)) == ([8], [])


def test_a_table_that_declares_its_subject_later_is_erased_too(site, people):
    people.declare("lines", personal_data=[]), people.declare("orders", personal_data=[])
    site.erase(7)
    people.orders.delete(id=8), people.ingest()
    people.declare("orders"), people.declare("lines")
    site.erasing(finish_due)
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])


def test_dependent_rows_stay_out_after_their_parent_gets_another_key(site, people):
    site.erase(7)
    people.declare("orders", key=["id", "customer_id"]), site.rebuild("orders")
    through = {"subject": "customer", "through": "orders", "by": ["order_id", "id"]}
    people.declare("lines", personal_data=through)
    people.lines.update(id=1, order_id=8, note=SECRET), people.ingest("lines")
    assert (people.ids()["lines"], files_holding(site, SECRET)) == ([7], [])


def test_a_correction_counts_once_though_its_commit_fails_first(site, people, monkeypatch):
    monkeypatch.setattr(lookup, "SMALL_TABLE", 0)
    people.orders.snapshot({"id": 7, "customer_id": 8}), people.ingest(), site.erase(7)
    people.orders.send("u", {"id": 8, "customer_id": 7}, {"id": 8, "customer_id": 8})
    site.memory["orders"].fail_next_commit = True
    with pytest.raises(OSError, match="No space"):
        people.ingest()
    people.ingest()
    assert site.changes("orders")[-1] == ("insert", None, (8, 8, None))
    assert site.store("orders").checkpoint().rows == 2


@pytest.mark.parametrize("comes_first", [True, False])
def test_an_unreadable_record_of_a_blanked_row_is_erased(site, people, comes_first):
    people.declare("customers", personal_data={"subject": "customer", "by": "id", "blank": "name"})
    people.customers.damage(people.customers.update(id=7, name=SECRET))
    people.ingest() if comes_first else None
    site.erase(7), people.ingest(), site.erasing(finish_due)
    assert (site.receipt().state, files_holding(site, SECRET)) == ("gone", [])


def test_a_corrected_date_moves_the_end_of_a_hold(site, people):
    site.erase(7)
    [before] = site.ctx.ledger.erasures.all()
    people.invoices.update(id=1, customer_id=7, issued_on=days(YEAR - 2))
    people.ingest(), site.erasing(finish_due)
    assert site.ctx.ledger.erasures.all()[0].due_at < before.due_at


def test_a_write_that_is_kept_out_belies_the_word_that_the_source_is_clear(site, people):
    site.erase(70)
    site.erasing(attest, [1], list(site.receipt().copies), signed("Ola"))
    assert site.receipt().state == "complete"
    people.customers.update(id=70), people.ingest(), site.erasing(finish_due)
    statuses = [site.receipt().copies[name].status for name in ("source:erp", "backups")]
    assert (site.receipt().state, statuses) == ("gone", ["outstanding", "attested"])
    assert site.erasing(finish_due) == []
