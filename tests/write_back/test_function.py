"""The `python` form."""

import pytest

from coexist_platform.core.errors import Outage, UsageError
from coexist_platform.core.signature import signed
from coexist_platform.repair import pausing

BATCHES, ANSWERS = [], []


def take(changes):
    BATCHES.append([(c.id, c.op, c.key, c.values, c.seen) for c in changes])
    for answer in ANSWERS:
        list(map(answer, changes))


@pytest.fixture
def pair(pair):
    BATCHES.clear(), ANSWERS.clear()
    return pair.declare(erp={"python": f"{__name__}.take"})


def test_it_gets_each_change_in_order_and_the_same_batch_after_a_failure(pair):
    for phone in ("33", "44"):
        pair.crm("UPDATE items SET telephone = ? WHERE erp_no = 1", phone)
    ANSWERS.append(lambda change: int(change.values["phone"] + "Private"))
    with pytest.raises(Outage, match="It raised ValueError") as raised:
        pair.settle()
    assert "Private" not in str(raised.value)
    pair.crm("UPDATE items SET telephone = '55' WHERE erp_no = 1"), ANSWERS.clear(), pair.settle()
    [first], *rest = BATCHES
    again, later = [change for call in rest[:2] for change in call], rest[2]
    assert first == again[0]
    assert [change[1:] for change in again + later] == [
        ("update", {"id": 1}, {"phone": new}, {"phone": old})
        for old, new in (("11", "33"), ("33", "44"), ("44", "55"))
    ]
    assert len({change[0] for change in again + later}) == 3


def test_it_numbers_a_row_refuses_one_and_finds_a_conflict(pair):
    def answer(change):
        if change.needs_number:
            change.numbered(9)
        elif change.key == {"id": 1}:
            change.refuse("Closed for the year.")
        elif not change.has_seen("phone", "typed"):
            change.conflict(phone="typed")

    pair.hand_over("customers"), ANSWERS.append(answer)
    pair.crm("UPDATE items SET telephone = '33'")
    pair.crm("INSERT INTO items VALUES (600, NULL, 'Per', '66', 47)")
    pair.crm("UPDATE items SET telephone = '67' WHERE no = 600")
    pair.settle()
    assert BATCHES[0][-1][1:4] == (
        "insert",
        {"id": -600},
        {"name": "Per", "phone": "67", "country": "NO"},
    )
    assert pair.crm.rows()[-1][:2] == (600, 9)
    assert pair.failures() == [("1", "Closed for the year.")]
    assert pair.conflicts() == [("erp", "update", 2, {"phone": "typed"}, {"phone": "33"})]


def test_nothing_follows_a_change_that_it_refuses(pair):
    ANSWERS.append(lambda change: change.refuse("Not now."))
    for phone in ("33", "44"):
        pair.crm("UPDATE items SET telephone = ? WHERE erp_no = 1", phone)
    pair.settle(), ANSWERS.clear(), pair.deliver(items=range(100))
    assert [(c[4], c[3]) for [c] in BATCHES] == [
        ({"phone": "11"}, {"phone": new}) for new in ("33", "44")
    ]


def test_a_child_waits_for_its_parent_without_a_foreign_key(pair):
    form = {"python": f"{__name__}.take"}
    pair.declare(erp=form).hand_over("customers", "sales")
    pausing.pause(pair.ctx, pair.site.spec(), signed("Kari"), only_write_back=True)
    pair.crm("INSERT INTO items VALUES (600, 7, 'Per', '66', 47)")
    pair.crm("INSERT INTO orders VALUES (800, 8, 600, 'second')"), pair.settle()
    assert BATCHES == []
    pausing.resume(pair.ctx, pair.site.spec()), pair.settle()
    assert [change[2] for [change] in BATCHES] == [{"id": 7}, {"id": 8}]


def test_a_function_that_is_not_there_is_named(pair):
    pair.declare(erp={"python": "resources.erp.deliver"})
    pair.crm("UPDATE items SET telephone = '33'")
    with pytest.raises(UsageError, match=r"resources\.erp\.deliver, which cannot be imported"):
        pair.settle()
