"""What a release has stored opens whole. tests/engines goes on writing to it."""

import json

import pytest

from coexist_platform import Register
from tests.release.stored_project import RELEASES, unpacked
from tests.support.replica import listed, rows_of


@pytest.fixture(params=RELEASES)
def site(request, tmp_path):
    return unpacked(request.param, tmp_path)


def told(site, *command):
    return json.loads(site.run(*command, "--json").stdout)


def test_there_is_one_to_open():
    assert RELEASES


def test_its_rows_cursors_and_approvals(site):
    register = Register(site.root)
    assert sorted(register.table_names()) == ["customers", "items", "orders"]
    assert [row["name"] for row in rows_of(register.table("customers"))] == ["Åtte", "Seventy"]
    with register.table("customers").changes(consumer="report", images=True) as changes:
        news = [(change["op"], change["key"]["id"], change["erased"]) for change in listed(changes)]
    assert news == [("update", 8, False), ("delete", 7, True)]


def test_its_receipts_letters_conflicts_and_handovers(site):
    site.run("erasures", "verify")
    assert [erasure["state"] for erasure in told(site, "erasures", "list")] == ["gone"]
    assert [letter.table for letter in site.letters()] == ["items"]
    assert '"33"' in site.run("conflicts", "--json").stdout
    assert ("contact", "crm") in [(p["process"], p["owner"]) for p in told(site, "processes")]
