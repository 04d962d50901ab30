"""Rows that point at a person by a model and an id, or from inside JSON."""

import json

import pytest

from coexist_platform import UsageError
from tests.support.engines import files_holding
from tests.support.tables import customer


@pytest.fixture
def tables(tables):
    tables.add("parties", "code", (42, "a"), (420, "b"), personal_data=customer())
    tables.add("sales", {"party": "int32"}, (7, 42), (42, 420), personal_data=customer("party"))
    return tables


def test_a_model_and_an_id_in_one_text(tables):
    rules = [
        customer("resource", prefix="party.party,"),
        customer("resource", prefix="sale.sale,", through="sales"),
    ]
    others = ["party.party,420", "party.party,7", "sale.sale,42", "party.party,042", "42", None]
    rows = [(n, resource, "kept") for n, resource in enumerate(others)]
    rows += [(10, "party.party,42", "zq-secret"), (11, "sale.sale,7", "zq-secret")]
    tables.add("notes", "resource text", *rows, personal_data=rules)
    [receipt] = tables.site.erase("042", now=True).receipts
    assert (receipt.state, files_holding(tables.site, "zq-secret")) == ("gone", [])
    tables.send("notes", 12, "sale.sale,7", "later", op="c")
    assert tables.column("notes", "resource") == [one for one in others if one != "party.party,042"]


@pytest.mark.parametrize(
    ("type_", "model", "other"), [("string", "party", "sale"), ("int32", 3, 4)]
)
def test_a_model_and_an_id_in_two_columns(tables, type_, model, other):
    rule, rows = customer("res_id", where={"model": model}), [(1, model, 42), (2, other, 42)]
    tables.add("log", {"model": type_, "res_id": "int64"}, *rows, (3, None, 42), personal_data=rule)
    assert tables.site.erase(42, now=True).receipts[0].state == "gone"
    tables.send("log", 4, model, 42, op="c")
    assert tables.column("log") == [2, 3]


def test_a_sale_that_only_names_the_person_keeps_its_lines(tables):
    rules = [customer("party"), customer("payer", blank="payer")]
    rows = (1, 42, 420), (2, 420, 42), (3, 42, 42)
    tables.add("orders", {"party": "int32", "payer": "int32"}, *rows, personal_data=rules)
    rule = customer("order", through="orders")
    tables.add("lines", {"order": "int32"}, (1, 1), (2, 2), (3, 3), personal_data=rule)
    assert tables.site.erase(42, now=True).receipts[0].state == "gone"
    tables.send("lines", 4, 2, op="c"), tables.send("lines", 5, 3, op="c")
    assert (tables.column("orders"), tables.column("lines")) == ([2], [2, 4])


def test_ids_inside_json(tables):
    theirs = [{"to": {"id": 42}}, {"to": [{"id": 1}, {"id": "42"}]}, [{"to": {"id": [42]}}]]
    others = [{"to": {"id": 420}}, {"from": {"id": 42}}, {"to": 42}, {"to": {"id": 4.2}}]
    texts = [*map(json.dumps, others), '{"to": {"id": 42', "[" * 5000 + '"id"']
    rows = enumerate([*texts, *map(json.dumps, theirs), '{"to": {"\\u0069d": 42}}'])
    tables.add("events", "data", *rows, personal_data=customer("data", json_path="to.id"))
    assert tables.site.erase(42, now=True).receipts[0].state == "gone"
    assert tables.column("events", "data") == texts


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (customer("number", prefix="a,"), "no text to find an id in"),
        (customer("number", where={"modl": "a"}), "Did you mean `model`"),
        (customer(["number", "model"], json_path="a"), "one column"),
        (customer("number", through="sales", id_kind="phone"), "not a person's id"),
        (customer("number", through="sales", blank_if_held="number"), "whether the row is held"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(tables, rule, words):
    tables.add("log", {"model": "string", "number": "int32"}, (1, "a", 42))

    def declare_and_erase():
        tables.declare("log", personal_data=rule)
        for error in tables.site.ctx.project.file_errors.values():
            raise error
        tables.site.erase(42)

    with pytest.raises(UsageError, match=words):
        declare_and_erase()
