"""Ids, plans, batches, and requests that are cut short."""

import pytest

from coexist_platform import UsageError
from coexist_platform.erasure import logical_delete, run
from coexist_platform.erasure.ids import given_ids, ids_in_file
from coexist_platform.erasure.operations import finish_due
from coexist_platform.erasure.plan import plan_erasure, plan_facts
from coexist_platform.ledger.erasures import Erasures
from tests.support.engines import files_holding
from tests.support.events import Topic
from tests.support.people import SECRET, WITHOUT_SEVEN


def test_a_plan_counts_rows_and_holds_and_changes_nothing(site, people):
    before, ctx = people.ids(), site.ctx
    plan = plan_erasure(ctx, "customer", given_ids(ctx.project, "customer", [7, 99]))
    facts = plan_facts(ctx, plan)
    assert (facts["people"], facts["unmatched"]) == (1, ["Id 2"])
    assert {
        t["table"]: (t["rows_deleted"], t["held"] and t["held"]["rows"]) for t in facts["tables"]
    } == {"customers": (1, None), "orders": (1, None), "lines": (1, None), "invoices": (1, 1)}
    assert (people.ids(), ctx.ledger.erasures.all()) == (before, [])


def test_an_id_that_matches_nothing_says_so_and_is_not_kept_out(site, people):
    erased = site.erase(99, 7)
    assert str(erased.failure()).startswith("Id 1: Nothing in the register matches")
    people.customers.insert(id=99), people.ingest()
    assert people.ids()["customers"] == [8, 70, 99]


def test_someone_whose_rows_have_yet_to_come_can_be_kept_out_anyway(site, people):
    assert site.erase(99, anyway=True).failure() is None
    people.customers.insert(id=99), people.ingest()
    assert people.ids()["customers"] == [7, 8, 70]


def test_many_people_take_one_commit_and_get_a_receipt_each(site, people):
    commits = len(site.store("customers").journal.all_files())
    receipts = site.erase(7, 8, "7", "070").receipts
    assert [(r.erasure, r.state, len(r.tables)) for r in receipts] == [
        (1, "gone", 4),
        (2, "gone", 4),
        (3, "gone", 1),
    ]
    assert len(site.store("customers").journal.all_files()) == commits + 1
    assert [receipt.erasure for receipt in site.erase(8).receipts] == [2]


def test_as_text_a_leading_zero_makes_another_person(site):
    site.table(personal_data={"subject": "customer", "by": "name"})
    site.ingest(Topic().snapshot({"id": 1, "name": "042"}, {"id": 2, "name": "42"}))
    site.erase("042")
    assert site.values() == [(2, "42")]
    assert (site.erase("42").receipts[0].erasure, site.values()) == (2, [])


def test_padding_is_no_part_of_an_id(site):
    site.table(personal_data={"subject": "customer", "by": "name"})
    site.ingest(Topic().snapshot({"id": 1, "name": "AB   "}))
    assert (site.erase("AB").failure(), site.values()) == (None, [])


def test_an_id_of_two_columns(site):
    site.table(personal_data={"subject": "customer", "by": ["name", "id"]})
    site.ingest(Topic().snapshot(*({"id": n, "name": "a,b"} for n in (1, 2, 3))))
    site.erase('"a,b",1', ("a,b", 2))
    assert site.values() == [(3, "a,b")]
    with pytest.raises(UsageError, match="Id 1: An id is 2 values"):
        site.erase(3)


@pytest.mark.parametrize(
    "content",
    [
        b"7\n8",
        b"id,customer_id\n8,7\n7,8",
        b"\xef\xbb\xbf7\r\n\r\n 8 \r\n",
        "Customer ID\r\n7\r\n8\r\n".encode("utf-16"),
        b'# from the case file\n"7",\n"8",\n,\n',
        b'customer,address\n7,"First line\n12, Second line"\n8,"\r\n# 9\n\n""70"",\n"\n',
        b'"a, b, c";customer\r\n"1\r\n2;12";7\r\n;8',
        b'ticket,customer,address\n# 55,7,"First line\nFlat 3,12,Second"\n\n,,\n# 56,8,\n',
        b"To be erased\nCase 118;\n\nname;customer\nA;7\nB;8",
        b"```csv\n7\n8\n```\n",
        "sep=;\nNavn;customer_id\nBjørn;7\nÅse;8\n".encode("cp1252"),
    ],
)
def test_a_file_of_ids_as_people_save_it(site, people, tmp_path, content):
    (path := tmp_path / "ids.csv").write_bytes(content)
    assert [one.parts for one in ids_in_file(site.ctx.project, "customer", path)] == [
        ("7",),
        ("8",),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"7\n{SECRET},8".encode(), "ids.csv, line 2: An id is one value"),
        (f'customer,name\n7,"{SECRET}\n8,Eight\n'.encode(), "line 2: This is not an id, nor a CSV"),
        (b'customer,name\n7,"a\nb"\n,c', "ids.csv, line 4"),
        (b"PK\3\4\0", "not text"),
        (b"ID;Customer no\n8;7", "More than one column"),
        (b"customer,customer_id\n8,7", "More than one column"),
        (b"7" * 200_000, "line 1: This is not an id"),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_bad_file_of_ids_is_refused_without_repeating_any(
    site, people, tmp_path, content, message
):
    (path := tmp_path / "ids.csv").write_bytes(content)
    with pytest.raises(UsageError, match=message) as refusal:
        ids_in_file(site.ctx.project, "customer", path)
    assert SECRET not in str(refusal.value)


STEPS = [
    (run, "delete_logically"),
    (logical_delete, "redact"),
    (run, "issue"),
    (run, "search_register"),
    (run, "release_scratch"),
    (Erasures, "schedule"),
]


@pytest.mark.parametrize(("owner", "step"), STEPS, ids=lambda part: getattr(part, "__name__", part))
@pytest.mark.parametrize("calls", [0, 1])
def test_a_request_that_is_cut_short_is_finished_by_maintenance(site, people, owner, step, calls):
    real, allowed = getattr(owner, step), iter(range(calls))

    def dying(*arguments, **choices):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        result = real(*arguments, **choices)
        if step not in ("delete_logically", "redact", "issue"):
            raise KeyboardInterrupt
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, step, dying)
        with pytest.raises(KeyboardInterrupt):
            site.erase(7, now=True)
    site.erasing(finish_due)
    assert (people.ids(), files_holding(site, SECRET)) == (WITHOUT_SEVEN, [])
    assert (site.receipt().state, site.receipt().tables["lines"].rows_deleted) == ("gone", 1)
