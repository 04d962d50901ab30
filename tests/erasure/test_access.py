"""What a person is told that the register holds on them."""

import json
from pathlib import Path

import pytest

from coexist_platform import Register
from coexist_platform.erasure.operations import verify
from tests.support.engines import files_holding, paths_holding
from tests.support.people import HOLD
from tests.support.tables import DATE, TODAY, customer

CLERK = {"subject": "employee", "by": "clerk", "blank": ["clerk", "clerk_name"]}


@pytest.fixture
def tables(tables):
    rows = (
        ("zq@example.com", "Zqada <b>Eksempel", None),
        ("other@example.com", "Other", "ZQ@example.com"),
    )
    rules = [customer(), customer("referrer", blank="referrer")]
    columns = dict.fromkeys(["id", "name", "referrer"], "string")
    tables.add("customers", columns, *rows, personal_data=rules, description="Who we sell to.")
    columns = {"customer": "string", "issued_on": DATE, "clerk": "int32", "clerk_name": "string"}
    rows = (
        (1, "zq@example.com", TODAY, 5, "Other clerk"),
        (2, "zq@example.com", 0),
        (3, "other@example.com", 0),
    )
    tables.add(
        "invoices", columns, *rows, personal_data=[customer("customer"), CLERK], legal_hold=HOLD
    )
    tables.add("notes", "text", (1, "Other people complain of zq@example.com"))
    tables.send("customers", "zq@example.com", "Zqada Second")
    tables.send("invoices", 2, "other@example.com", 1)
    return tables


def test_it_has_every_row_and_version_and_nothing_of_others(tables):
    site = tables.site
    told = json.loads(
        site.run("export", "customer", "zq@example.com", "--by", "Kari", "--json").stdout
    )
    customers, invoices, notes = told["tables"]
    [own, referred] = customers["rows"]
    assert (customers["description"], customers["sources"], customers["retention"]) == (
        "Who we sell to.",
        ["erp"],
        "7 days",
    )
    assert [v["name"] for v in (own["current"], own["past"][0]["values"])] == [
        "Zqada Second",
        "Zqada <b>Eksempel",
    ]
    assert (len(own["past"]), referred["current"]) == (1, {"referrer": "ZQ@example.com"})
    [held, passed_on] = invoices["rows"]
    assert (held["left_out"], bool(held["held_until"])) == (["clerk", "clerk_name"], True)
    assert (passed_on["current"], passed_on["past"][0]["values"]["issued_on"]) == (
        None,
        "1970-01-01",
    )
    assert invoices["legal_holds"] == [{"basis": "Bookkeeping Act", "term": "5 years"}]
    assert (notes["rows"], notes["mentions"]) == ([], {"text": 1})

    page, document = map(Path, told.pop("files"))
    assert (json.loads(document.read_text()), "Zqada &lt;b&gt;Eksempel" in page.read_text()) == (
        told,
        True,
    )
    assert paths_holding(page.parent, "Other clerk", "other@", "complain") == []


def test_it_is_on_the_record_without_the_id_and_goes_with_the_person(tables):
    site, register = tables.site, Register(tables.site.root)
    theirs, others = (
        Path(register.export("customer", one, by="Kari", reason="Case 1")["files"][0])
        for one in ("ZQ@example.com", "other@example.com")
    )
    records = json.loads(site.run("export", "--list", "--json").stdout)
    assert [(r["signed"]["reason"], r["rows"]["invoices"]) for r in records] == [("Case 1", 2)] * 2
    assert paths_holding(site.root / ".coexist" / "ledger.sqlite", "example.com") == []
    site.erase("zq@example.com", now=True)
    assert (theirs.exists(), others.exists(), files_holding(site, "Zqada")) == (False, True, [])

    held = register.export("customer", "zq@example.com", by="Kari")["tables"]
    assert [(t["table"], len(t["rows"])) for t in held] == [("invoices", 1), ("notes", 0)]
    assert site.erasing(verify)[0].receipts[0].state == "gone"


def test_the_other_partys_columns_are_left_out_of_a_shared_row(tables):
    row, rules = (1, "zq@example.com", "x", "Other", "Hi"), [customer("sender"), customer("to_id")]
    tables.add("messages", "sender to_id to_name body", row, personal_data=rules)
    told = Register(tables.site.root).export("customer", "zq@example.com", by="Kari")["tables"]
    assert [t["rows"][0]["left_out"] for t in told if t["table"] == "messages"] == [
        ["to_id", "to_name"]
    ]


def test_an_unknown_person_is_told_so(tables):
    done = tables.site.run("export", "customer", "nobody", "--by", "Kari", expect=1)
    assert "We found no record of you" in Path(done.stdout.splitlines()[1].strip()).read_text()
    assert "--by NAME" in tables.site.run("export", "customer", "nobody", expect=2).stderr
