"""A person's name, address and numbers in the text of other people's rows."""

import json
import shutil

import pytest

from coexist_platform import CoexistError, Register, UsageError
from coexist_platform.core.receipt import Mentions
from coexist_platform.core.signature import signed
from coexist_platform.erasure.mentions import values
from coexist_platform.erasure.operations import attest, finish, lift, verify
from coexist_platform.repair.drop import drop
from tests.support.engines import assert_plain_hudi, files_holding
from tests.support.events import array
from tests.support.people import HOLD
from tests.support.replica import Replica
from tests.support.tables import DATE, TODAY, customer

NAME, EMAIL, PHONE = "Zqada Eksempel", "zq@example.com", "+47 912 34 500"
NOTES = (1, f"Rang {NAME.upper()} today"), (2, "Nothing"), (3, "Try 91234500")
REDACTED = ["Rang [erased] today", "Nothing", "Try [erased]"]


@pytest.fixture
def tables(tables):
    rows = (7, NAME, EMAIL), (8, "Ola Eksempel", "ola@example.com")
    tables.add("customers", "name email", *rows, personal_data=customer())
    columns, rule = {"customer": "int32", "value": "string"}, customer("customer")
    tables.add("contacts", columns, (1, 7, PHONE), (2, 8, "+47 912 34 501"), personal_data=rule)
    tables.add("notes", "text", *NOTES)
    return tables


def traces(site):
    return [name for text in ("zqada", EMAIL, "91234500") for name in files_holding(site, text)]


def test_the_plan_shows_each_and_the_receipt_counts_what_is_left(tables):
    site = tables.site
    plan = site.run("erase", "customer", 7, "--dry-run").stdout
    assert "notes, key 1, text: to be left\n  notes, key 3, text: to be left" in plan
    [receipt] = site.erase(7, now=True).receipts
    assert receipt.tables["notes"].mentions == {"text": Mentions(outstanding=2)}
    assert "apart from 2 mentions" in site.run("erasures").stdout
    site.erasing(
        attest, [1], [name for name in receipt.copies if name != "mentions"], signed("Ola")
    )
    assert (site.receipt().state, tables.column("notes", "text")) == ("gone", [t for _, t in NOTES])
    site.erasing(attest, [1], ["mentions"], signed("Ola", "They are of another person"))
    assert site.erasing(verify)[0].receipts[0].state == "complete"


@pytest.mark.parametrize("how", ["policy", "request", "later request", "later policy"])
def test_they_are_redacted_from_every_version_and_stay_so(tables, how):
    site, replica = tables.site, Replica()
    replica.follow(site.reader("notes"), "copy")
    tables.send("customers", 7, NAME, "new@example.com")
    tables.send("notes", 2, f"Mail {EMAIL}"), tables.send("notes", 2, "Nothing")
    if how.startswith("later"):
        site.erase(7, now=True)
        assert traces(site)
    if how.endswith("policy"):
        tables.declare("notes", redact_mentions="text")
    [receipt] = site.erase(7, now=True, redact=["no*"] * how.endswith("request")).receipts
    assert (receipt.state, receipt.mentions_left, traces(site)) == ("gone", 0, [])
    replica.follow(site.reader("notes"), "copy")
    assert tables.column("notes", "text") == [row["text"] for row in replica.rows] == REDACTED

    tables.send("notes", *NOTES[0]), tables.send("notes", 3, f"Or 912 34 500, says {NAME}")
    tables.send("notes", 4, NOTES[0][1], op="c"), tables.send("notes", 4, f"Moved, {NAME}")
    later = ["Or [erased], says [erased]", "Moved, [erased]"]
    assert (tables.column("notes", "text"), traces(site)) == ([*REDACTED[:2], *later], [])
    assert site.erasing(verify)[0].receipts[0].state == "gone"
    assert_plain_hudi(site, None, "notes")


def test_a_log_without_a_key_an_array_and_json(tables):
    columns = {"tags": array("string"), "data": "string"}
    row = 1, ["a", EMAIL], json.dumps({"by": NAME, "n": 1})
    tables.add("log", columns, row, key=(), redact_mentions=True)
    tables.site.erase(7, now=True, redact=["notes"])
    tables.send("log", *row, op="c")
    assert tables.site.values("log") == [(1, ["a", "[erased]"], '{"by": "[erased]", "n": 1}')] * 2
    assert traces(tables.site) == []


def test_a_table_that_is_loaded_anew_gets_none_back(tables):
    site = tables.site
    site.erase(7, now=True, redact=["notes.text"])
    site.erasing(drop, "notes", signed("Ola"))
    tables.add("notes", "text", *NOTES)
    assert tables.column("notes", "text") == REDACTED


def test_a_restored_table_is_refused_and_the_verifier_sees_the_mention(tables, tmp_path):
    site = tables.site
    folders = site.store("notes").folders[:2]
    copies = [shutil.copytree(folder, tmp_path / folder.parent.name) for folder in folders]
    site.erase(7, now=True, redact=["notes"])
    for folder, copy in zip(folders, copies, strict=True):
        shutil.rmtree(folder), shutil.copytree(copy, folder)
    with pytest.raises(CoexistError, match="restored from before erasure 1"):
        site.rows("notes")
    assert not site.check("deletion_complete", "notes").passed
    assert site.erasing(verify)[0].receipts[0].state == "found_again"
    site.erasing(finish, now=True)
    assert traces(site) == []


@pytest.mark.parametrize("columns", ["name", "first_name last_name"])
def test_a_namesake_keeps_their_name_and_only_a_person_can_say_whose_a_note_is(tables, columns):
    site, rule = tables.site, {"subject": "employee", "by": "id"}
    name = NAME.split(maxsplit=columns.count(" "))
    tables.add("staff", columns, (7, *name), personal_data=rule, redact_mentions=True)
    tables.declare("notes", redact_mentions=True)
    [receipt] = site.erase(7, now=True, redact=["*"]).receipts
    assert tables.column("notes", "text") == [NOTES[0][1], *REDACTED[1:]]
    assert (receipt.mentions_left, [*receipt.mention_search.of_others.values()]) == (1, [1])
    site.erase(7, redact=["notes.text", f"staff.{columns.split()[-1]}"])
    assert (tables.column("notes", "text"), site.values("staff")) == (REDACTED, [(7, *name)])


def test_another_persons_value_in_their_row_is_not_taken_for_theirs(tables, monkeypatch):
    monkeypatch.setattr(values, "_COMMON", 2)
    rules = [customer("customer"), {"subject": "employee", "by": "clerk", "blank": "clerk_email"}]
    columns = {"customer": "int32", "clerk": "int32", "clerk_email": "string", "shop": "string"}
    rows = [(n, 7 + n, 1, f"clerk{n}@example.com", "shop@example.com") for n in range(4)]
    tables.add("orders", columns, *rows, personal_data=rules)
    tables.send("notes", 2, "Ask clerk0@example.com or shop@example.com")
    mentions = Register(tables.site.root).plan_erasure("customer", 7)["mentions"]
    assert [(one["table"], one["key"]) for one in mentions] == [("notes", "1"), ("notes", "3")]


def test_an_address_that_may_be_a_friends_is_shown_and_a_guests_order_is_a_mention(tables):
    columns = {"customer": "int32", "ship_email": "string", "email": "string"}
    rows = (1, 7, "friend@example.com", EMAIL), (2, None, None, EMAIL)
    tables.add("orders", columns, *rows, personal_data=customer("customer"))
    tables.send("notes", 2, f"friend@example.com, {EMAIL}")
    assert tables.site.erase(7, redact=["*"]).receipts[0].mentions_left == 1
    assert tables.column("notes", "text")[1] == "friend@example.com, [erased]"
    assert tables.column("orders", "email") == ["[erased]"]


def test_a_later_namesake_keeps_their_name_and_a_renamed_column_stays_redacted(tables):
    site = tables.site
    tables.send("notes", 2, NAME), site.erase(7, now=True, redact=["notes"])
    tables.topics["notes"].columns = {"id": "int32", "body": "string"}
    tables.send("notes", *NOTES[0]), tables.send("notes", 2, NAME)
    tables.send("notes", 4, NAME, op="c")
    assert tables.column("notes", "body") == [REDACTED[0], "[erased]", None, NAME]
    assert site.erasing(lift, 1, signed("Ola"))[-1] == "notes"


def test_a_dead_letter_and_another_persons_export_are_searched(tables):
    site, columns = tables.site, {"customer": "int32", "text": "string"}
    tables.add("gifts", columns, (1, 8, f"For {NAME}"), personal_data=customer("customer"))
    tables.add("calls", columns, (1, 8, "Fine"))
    tables.send("calls", 2, "not a number", f"From {NAME}", op="c")
    Register(site.root).export("customer", 8, by="Kari")
    [receipt] = site.erase(7, now=True, redact=["*"]).receipts
    assert (receipt.state, receipt.tables["calls"].mentions["text"].redacted) == ("gone", 1)
    assert (traces(site), site.letters()) == ([], [])


def test_a_birth_number_that_has_lost_its_zero_is_found(tables):
    tables.add("ids", {"fnr": "int64"}, (7, 1418512349), personal_data=customer())
    tables.send("notes", 2, "Born 014185 12349")
    tables.site.erase(7, redact=["notes"])
    assert tables.column("notes", "text")[1] == "Born [erased]"


def test_a_misspelled_policy_is_refused_while_the_values_are_still_there(tables):
    tables.declare("notes", redact_mentions="txet")
    with pytest.raises(UsageError, match="`redact_mentions` names `txet`"):
        tables.site.erase(7)
    assert tables.column("customers") == [7, 8]


def test_a_pattern_leaves_the_books_alone_and_a_held_row_is_no_mention(tables):
    columns = {"customer": "int32", "issued_on": DATE, "text": "string"}
    rows = (1, 7, TODAY, NAME), (2, 8, TODAY, f"Gift for {NAME}")
    tables.add("invoices", columns, *rows, personal_data=customer("customer"), legal_hold=HOLD)
    assert tables.site.erase(7, redact=["*"]).receipts[0].mentions_left == 1
    tables.site.erase(7, redact=["invoices.text"])
    assert tables.column("invoices", "text") == [NAME, "Gift for [erased]"]


def test_two_people_in_one_note_are_each_redacted(tables):
    tables.send("notes", 2, both := f"{NAME} met Ola Eksempel")
    tables.site.erase(7, redact=["notes"]), tables.site.erase(8, redact=["notes"])
    tables.send("notes", 2, both)
    assert tables.column("notes", "text")[1] == "[erased] met [erased]"


def test_declared_identifiers_replace_the_recognised_ones(tables):
    rule = customer("customer", identifiers="card")
    tables.add(
        "cards", {"customer": "int32", "card": "string"}, (1, 7, "K-77001234"), personal_data=rule
    )
    tables.declare("contacts", personal_data=customer("customer", identifiers=[]))
    tables.send("notes", 2, "Card k77001234")
    tables.site.erase(7, redact=["notes"])
    assert tables.column("notes", "text") == [REDACTED[0], "Card [erased]", NOTES[2][1]]


def test_a_table_that_cannot_be_searched_is_on_the_receipt(tables):
    [journal] = tables.site.store("notes").journal.all_files()
    journal.path.write_bytes(journal.path.read_bytes()[:-20])
    [receipt] = tables.site.erase(7, now=True).receipts
    assert (receipt.state, receipt.copies["mentions"].status) == ("gone", "outstanding")
    assert receipt.copies["mentions"].detail.endswith("mentions: notes.")


@pytest.mark.parametrize("asked", ["ntes", "notes.txt", "notes.id"])
def test_an_unknown_place_is_refused_before_anything_is_erased(tables, asked):
    with pytest.raises(UsageError, match="Nobody was erased"):
        tables.site.erase(7, redact=[asked])
    assert tables.column("customers") == [7, 8]
