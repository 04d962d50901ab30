"""Rows that are born in the module, and kills at each step."""

from datetime import UTC, datetime, timedelta

import pytest

from coexist_platform.ledger.write_backs import WriteBacks
from coexist_platform.maintenance import cleaning
from coexist_platform.migration.write_back import courier, numbers, renumbering
from coexist_platform.migration.write_back.operations import catch_up
from coexist_platform.project.clock import trusted_now


class Killed(BaseException):
    pass


@pytest.fixture
def born(pair):
    pair.hand_over("customers", "sales")
    pair.crm("INSERT INTO items VALUES (600, NULL, 'Per', '66', 47)")
    pair.crm("INSERT INTO orders VALUES (800, NULL, 600, 'second')")
    pair.ingest()
    return pair


def require_numbered(pair, phone="66"):
    assert pair.erp.rows()[2:] == [(3, "Per", phone, "NO")]
    assert pair.crm.rows()[2:] == [(600, 3, "Per", phone, 47)]
    assert pair.site.values()[2:] == [(3, "Per", phone, "NO", 600)]
    assert pair.erp.rows("orders")[1:] == [(2, 3, "second")]
    assert pair.crm.rows("orders")[1:] == [(800, 2, 600, "second")]
    assert pair.site.values("orders")[1:] == [(2, 3, "second", 800)]
    moves = [
        (op, (before or after)[0]) for op, before, after in pair.site.changes() if op != "update"
    ]
    assert moves[2:] == [("insert", -600), ("delete", -600), ("insert", 3)]
    for table in ("items", "orders"):
        assert (
            pair.conflicts(table)
            == pair.failures("erp", table)
            == pair.failures("crm", table)
            == []
        )
    assert pair.site.letters() == []


def test_the_erp_numbers_the_row_its_children_follow_and_the_module_is_told(born):
    born.settle()
    require_numbered(born)


def test_a_change_from_before_the_module_was_told_finds_the_row(born):
    born.crm("UPDATE items SET telephone = '67' WHERE no = 600")
    born.deliver(), born.settle()
    require_numbered(born, "67")


def test_a_change_that_comes_while_the_row_is_being_numbered_is_not_lost(born, monkeypatch):
    def edit(_):
        monkeypatch.undo()
        born.crm("UPDATE items SET telephone = '67' WHERE no = 600"), born.ingest(born.crm)

    monkeypatch.setattr(courier, "failpoint", edit)
    born.settle()
    require_numbered(born, "67")


def test_a_row_that_is_deleted_while_it_is_being_numbered_leaves_no_conflict(born, monkeypatch):
    def delete(_):
        monkeypatch.undo()
        born.crm("DELETE FROM orders WHERE no = 800"), born.crm("DELETE FROM items WHERE no = 600")
        born.ingest(born.crm)

    monkeypatch.setattr(courier, "failpoint", delete)
    born.settle()
    assert (len(born.erp.rows()), born.conflicts(), born.conflicts("orders")) == (2, [], [])


def test_a_catch_up_finishes_a_move_that_a_kill_cut_short(born, monkeypatch):
    born.declare(None, None), born.declare()
    with monkeypatch.context() as patch:
        patch.setattr(renumbering, "failpoint", lambda _: (_ for _ in ()).throw(Killed))
        with pytest.raises(Killed):
            catch_up(born.ctx, born.target())
    for table in ("items", "orders"):
        catch_up(born.ctx, born.target(table=table))
    born.settle()
    require_numbered(born)


def test_a_change_of_number_deletes_nothing(pair):
    pair.hand_over("customers")
    pair.crm("UPDATE items SET erp_no = 6 WHERE erp_no = 1"), pair.settle()
    assert [row[0] for row in pair.erp.rows()] == [1, 2]
    assert [(key, cause[:19]) for key, cause in pair.failures()] == [
        (key, "Its key has changed") for key in "16"
    ]


@pytest.mark.parametrize(("passed", "is_heard_between"), [(0, True), (1, False)])
@pytest.mark.parametrize("point", ["numbered", "delivered", "renumbered"])
def test_a_kill_loses_nothing_and_repeats_nothing(
    born, monkeypatch, point, passed, is_heard_between
):
    seen = []

    def kill(name):
        seen.append(name)
        if seen.count(f"write_back.{point}") > passed:
            raise Killed

    with monkeypatch.context() as patch:
        for module in (courier, numbers, renumbering):
            patch.setattr(module, "failpoint", kill)
        with pytest.raises(Killed):
            born.deliver()
    if is_heard_between:
        born.ingest()
    born.deliver(), born.settle()
    require_numbered(born)


def test_a_number_that_a_kill_gave_back_is_not_taken_for_anothers_row(born, monkeypatch):
    def kill(_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(numbers, "failpoint", kill)
        with pytest.raises(Killed):
            born.deliver()
    born.erp("INSERT INTO items (name, phone, country) VALUES ('Other', '0', 'SE')")
    born.deliver()
    assert born.erp.rows()[2:] == [(3, "Other", "0", "SE"), (4, "Per", "66", "NO")]


def test_a_key_that_the_module_uses_again_is_a_new_row(born):
    born.settle()
    born.crm("DELETE FROM orders WHERE no = 800"), born.crm("DELETE FROM items WHERE no = 600")
    born.settle()
    born.crm("INSERT INTO items VALUES (600, NULL, 'Liv', '77', 46)")
    born.settle()
    assert (born.erp.rows()[2:], born.crm.rows()[2][:2]) == ([(4, "Liv", "77", "SE")], (600, 4))


def test_a_child_waits_for_a_parent_that_is_refused(born):
    born.crm("UPDATE items SET title = 'Refused' WHERE no = 600")
    born.settle()
    assert "refers to a row of items that the target lacks" in born.failures(table="orders")[0][1]
    born.crm("UPDATE items SET title = 'Per' WHERE no = 600")
    born.settle()
    require_numbered(born)


def test_cleaning_keeps_the_numbers_of_a_batch_that_is_to_be_sent_again(born, monkeypatch):
    much_later = datetime.now(UTC) + timedelta(days=500)

    def prune():
        for table in ("items", "orders"):
            WriteBacks(born.ctx.ledger.database, lambda: much_later).prune(table, 0)

    def kill(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(renumbering, "_replace", kill)
        with pytest.raises(Killed):
            born.deliver()
    prune(), born.settle()
    require_numbered(born)
    prune()
    assert born.ctx.ledger.write_backs.all_assigned("items") == []


def test_a_clock_that_jumps_ahead_expires_no_number(born, monkeypatch, set_clock):
    born.settle(), trusted_now(born.ctx.project), set_clock(500 * 86_400)
    monkeypatch.setattr(cleaning, "_clean", lambda *_: None)
    cleaning.clean(born.ctx, born.site.spec())
    assert born.ctx.ledger.write_backs.all_assigned("items")
