"""An id matches however it is written, and another person's does not."""

import unicodedata

import pytest

from coexist_platform import Register
from coexist_platform.core.signature import signed
from coexist_platform.erasure import operations
from coexist_platform.erasure.ids import PersonId
from tests.support.tables import customer

UUID = "0b9e4c1a-77aa-4f0e-9d11-5c3be1f0a2dd"
ASE = [unicodedata.normalize(form, "Åse") for form in ("NFC", "NFD")]


@pytest.mark.parametrize(
    ("column", "kind", "theirs", "others"),
    [
        (
            "login",
            None,
            ["Ada@Example.com", "ada@example.com", " ADA@EXAMPLE.COM"],
            ["a.da@example.com"],
        ),
        ("ref", None, [UUID, UUID.upper()], [UUID.replace("0b", "0c")]),
        ("ref", None, ["+47 912 34 500", "+4791234500", "(+47) 912-34-500"], ["4791234500"]),
        ("mobile", None, ["912 34 500", "91234500", "91.23.45.00"], ["912 34 501", "-"]),
        ("fnr", None, ["014185 12349", "01418512349", "014185-12349"], ["014185+12349"]),
        ("ref", "identity_number", ["QQ 12 34 56 C", "qq123456c"], ["QQ 12 34 56 D"]),
        ("ref", None, ASE, ["åse", "Ase"]),
        ("ref", None, ["aB-12"], ["Ab-12", "aB12", "aB-1 2"]),
        ("phone_owner", None, ["1-23a"], ["12-3a", "1-23A"]),
        ("phone", "code", ["12-345"], ["123-45"]),
        ("ref", "code", ["a@b.cd"], ["A@b.cd"]),
    ],
)
def test_every_spelling_goes_and_stays_out(tables, column, kind, theirs, others):
    site, rows = tables.site, list(enumerate([*others, *theirs]))
    tables.add("visits", column, *rows, personal_data=customer(column, id_kind=kind))
    assert Register(site.root).plan_erasure("customer", theirs[0])["spellings"] == len(theirs)
    assert [receipt.state for receipt in site.erase(*theirs, now=True).receipts] == ["gone"]
    for number, spelling in enumerate(theirs, 100):
        tables.send("visits", number, spelling, op="c")
    assert tables.column("visits", column) == others
    assert site.erase(theirs[-1]).receipts[0].erasure == 1


def test_what_one_table_calls_a_phone_is_one_in_the_others(tables):
    tables.add("people", "phone", (1, "912 34 500"), personal_data=customer("phone"))
    tables.add(
        "calls", {"caller": "int64"}, (1, 91234500), (2, 3), personal_data=customer("caller")
    )
    tables.add("texts", "sender", (1, "91-23-45-00"), (2, "3"), personal_data=customer("sender"))
    tables.site.erase("912 34 500")
    assert [tables.column(name) for name in tables.topics] == [[], [2], [2]]


def test_an_id_that_was_listed_only_as_it_was_written_stays_out(tables):
    site, written = tables.site, ("Ada@Example.com",)
    tables.add("visits", "email", (1, "b@example.com"), personal_data=customer("email"))
    as_before = [PersonId("Id 1", written, written)]
    site.erasing(operations.erase, "customer", as_before, signed("Kari"), anyway=True)
    tables.send("visits", 2, *written, op="c")
    assert tables.column("visits") == [1]


def test_a_foreign_keys_name_does_not_loosen_the_persons_own_code(tables):
    tables.add("people", {"id": "string"}, ["1-23"], ["12-3"], personal_data=customer())
    tables.add("calls", "phone", (1, "1-23"), (2, "12-3"), personal_data=customer("phone"))
    tables.site.erase("1-23")
    assert [tables.column(name) for name in tables.topics] == [["12-3"], [2]]
