"""Copies left in the ledger, the journal and strange folders. Hudi's are in tests/engines."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from coexist_platform.embedded.scratch import scratch_folder
from coexist_platform.erasure.operations import finish, verify
from coexist_platform.ledger.dead_letters import DeadLetter
from tests.support.engines import files_holding
from tests.support.people import SECRET


def verdict(site):
    [outcome] = site.erasing(verify)
    kinds = {place.kind for place in outcome.findings.traces[1]}
    return outcome.receipts[0].state, kinds, [doubt.why for doubt in outcome.findings.doubts]


def add_letter(site, record):
    site.ctx.ledger.dead_letters.add([DeadLetter("orders", record, "Planted.", None, 0)])


def test_a_dead_letter_is_found_by_its_row_and_not_by_an_equal_key(site, people):
    site.erase(7)
    add_letter(site, people.orders.update(id=7, customer_id=8))
    assert verdict(site) == ("gone", set(), [])
    add_letter(site, people.orders.insert(id=99, customer_id=7, note=SECRET))
    assert verdict(site) == ("found_again", {"ledger"}, [])
    assert not site.check("deletion_complete", "orders", thorough=False).passed
    site.erasing(finish)
    assert (verdict(site), files_holding(site, SECRET)) == (("gone", set(), []), [])


def test_a_dead_letter_that_cannot_be_decoded_fails_the_proof_until_it_is_discarded(site, people):
    people.orders.damage(people.orders.insert(id=99, customer_id=7)), people.ingest()
    erased = site.erase(7, now=True)
    assert "the proof has failed" in str(erased.failure())
    assert "Dead letter 1 cannot be decoded" in erased.receipts[0].last_search.doubts[0]
    site.ctx.ledger.dead_letters.close([1], "discarded")
    assert verdict(site) == ("gone", set(), [])


@pytest.mark.parametrize(
    ("copies", "mode", "where"),
    [(1, "delete", "between the dead letters"), (3000, "delete", "free pages"), (1, "wal", "-wal")],
)
def test_bytes_that_belong_to_no_row_fail_the_proof(site, people, copies, mode, where):
    site.erase(7)
    add_letter(site, people.orders.insert(id=99, note=SECRET * copies))
    with closing(sqlite3.connect(site.ctx.ledger.database.place, isolation_level=None)) as ledger:
        ledger.execute(f"PRAGMA journal_mode = {mode}")
        ledger.execute("PRAGMA secure_delete = OFF")
        ledger.execute("DELETE FROM dead_letters")
        assert any(where in why for why in verdict(site)[2])
        assert files_holding(site, SECRET)
    site.erasing(finish, all_too=True)
    assert (verdict(site), files_holding(site, SECRET)) == (("gone", set(), []), [])


def test_ordinary_use_of_dead_letters_leaves_no_such_bytes(site, people):
    site.erase(7)
    for number in range(40):
        add_letter(site, people.orders.insert(id=100 + number, note="x" * 37 * number))
    site.ctx.ledger.dead_letters.close(range(1, 40, 2), "discarded")
    assert verdict(site) == ("gone", set(), [])


@pytest.mark.parametrize("name", ["{}", ".draft", ".tidying.draft", "copy of journal"])
def test_a_copy_in_the_journal_is_found(site, people, name):
    [file] = site.store("lines").journal.all_files()
    original = file.path.read_bytes()
    site.erase(7)
    file.path.with_name(name.format(file.path.name)).write_bytes(original)
    result = site.check("deletion_complete", "lines")
    assert (result.passed, site.receipt().state) == (False, "found_again")
    assert site.check("deletion_complete", "orders").passed
    assert verdict(site)[1] == {"journal"}


def test_a_folder_that_no_table_file_describes_fails_the_proof(site, people):
    journal = site.store("lines").journal.folder
    shutil.copytree(journal, journal.with_name("lines.bak"))
    assert site.erase(7).receipts[0].state == "hidden"
    assert "No approved table file describes this" in verdict(site)[2][0]


def test_a_shuffle_file_from_the_persons_time_is_found(site, people, tmp_path):
    (shuffle := tmp_path / "shuffle_0_0_0.data").write_text(SECRET)
    site.erase(7)
    scratch_folder(site.ctx.project).mkdir(parents=True)
    shutil.copy2(shuffle, scratch_folder(site.ctx.project))
    assert verdict(site)[:2] == ("found_again", {"spark_scratch"})
    site.erasing(finish)
    assert (verdict(site), files_holding(site, SECRET)) == (("gone", set(), []), [])


def test_nobody_is_called_gone_from_a_table_that_is_not_where_it_was(site, people, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("coexist_platform.erasure.operations.failpoint", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            site.erase(7)
    site.memory.clear(), site.resources("storage", storage={"path": "unmounted"})
    [outcome] = site.erasing(finish)
    assert outcome.receipts[0].is_pending
    assert "Check `storage.path`" in outcome.findings.doubts[0].why
