"""A person who is planted in a real ERP's schema in every way that we know of."""

import json
import re
import time
from collections import Counter
from decimal import Decimal

import pytest

from coexist_platform import Register
from coexist_platform.demo.dump.loading import load_dump
from tests.support.captures import SHARED
from tests.support.engines import holds, paths_holding, stored_rows
from tests.support.site import eventually

DUMP = SHARED / "tryton" / "tryton.sql.gz"
PARTY = 2
"""Made up, like all in the dump. She has a sale, a posted invoice and a note."""
TRACES = (
    *("Ingrid Quistgaard", "Quistgaard, Ingrid", "ingrid.quistgaard@", "Quistgaardveien 100"),
    *("912 34 500", "91234500", "ID-IngQui-0", "Ingrid Formerly", "zq-"),
)
PLANTED = """
CREATE TABLE party_party__history (__id int PRIMARY KEY, id int, name text, code text,
    code_alnum text, code_digit int, active boolean, create_date timestamp, write_date timestamp);
INSERT INTO party_party__history (__id, id, name)
    VALUES (1, 2, 'Ingrid Formerly'), (2, 3, 'Somebody Formerly');
CREATE TABLE audit_log (id int PRIMARY KEY, res_model text, res_id int, detail text);
INSERT INTO audit_log VALUES (1, 'party.party', 2, 'zq-audit'), (2, 'product.product', 2, 'kept');
CREATE TABLE webhook_message (id int PRIMARY KEY, payload jsonb);
INSERT INTO webhook_message VALUES (1, '{"party_party": {"id": 2}, "a": "zq-json"}'),
    (2, '{"party_party": {"id": 3}, "cc": "INGRID.QUISTGAARD@example.org"}');
CREATE TABLE newsletter (id int PRIMARY KEY, address text, topic text);
INSERT INTO newsletter VALUES (1, 'Ingrid.Quistgaard@Example.org', 'zq-news'),
    (2, 'ingrid.quistgaard@example.org', 'zq-news'), (3, 'other@example.org', 'kept');
INSERT INTO ir_attachment (id, name, type, resource)
    VALUES (1, 'zq-passport', 'data', 'party.party,2'),
    (2, 'zq-order', 'data', 'sale.sale,1'), (3, 'kept', 'data', 'party.party,22');
INSERT INTO ir_note (id, resource, message)
    VALUES (90, 'party.party,3', 'A sister of Quistgaard, Ingrid. Try 91234500.');
UPDATE sale_sale SET comment = 'Recommended by INGRID QUISTGAARD' WHERE id = 2;
UPDATE account_invoice SET comment = 'zq-not-needed', description = 'For Ingrid Quistgaard'
    WHERE id = 1;
"""

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not DUMP.exists(), reason="It needs Tryton's dump."),
]


def edit(site, table, old, new):
    path = site.root / "assets" / f"{table}.yaml"
    path.write_text(re.sub(old, new, text := path.read_text(), count=1))
    assert path.read_text() != text


def contents(site):
    """Each table's rows and every version in its feed, without the bookkeeping."""
    return {
        (name, repr(row))
        for name in site.ctx.project.tables
        for row in (*site.values(name), *(r for _, *both in site.changes(name) for r in both if r))
    }


def test_nothing_of_her_is_left_but_the_books_and_what_the_receipt_lists(empty_site, servers, name):
    site = empty_site
    with servers.create_database(name) as database:
        load_dump(DUMP, database, lambda _: None)
        database.execute("SET search_path = public;" + PLANTED)
        with servers.as_proposed(site, name, servers.postgresql_address(name), database):
            eventually(
                lambda: f"{name}.public.webhook_message" in servers.admin.list_topics().topics
            )
            database.execute("UPDATE party_party SET code = 'late' WHERE id = 3")
            eventually(lambda: site.catch_up() or "late" in str(site.values("party_party")))
    servers.let_delete(site, "coexist")
    edit(site, "newsletter", r"newsletter, by: \[id\]", "reader, by: [address]")
    for path in (site.root / "assets").glob("*.yaml"):
        path.write_text(re.sub(r".*subject: newsletter.*\n", "", path.read_text()))
    edit(site, "account_invoice", r"by: \[party\]\}", "by: [party], blank_if_held: [comment]}")
    edit(site, "ir_note", r"\Z", "redact_mentions: [message]\n")
    before = contents(site.approve())

    exported = json.dumps(Register(site.root).export("party", PARTY, by="Kari"))
    assert all(text in exported for text in ("zq-audit", "zq-json", "zq-order", "Ingrid Formerly"))
    assert not any(text in exported for text in ("kept", "Somebody", "sister", "Zwilgmeyer"))
    site.run("erase", "reader", "INGRID.quistgaard@example.org", "--by", "Kari", "--now")
    started = time.monotonic()
    asked = (
        "erase",
        "party",
        PARTY,
        "--by",
        "Kari",
        "--now",
        "--redact",
        "webhook_message",
        "--json",
    )
    [receipt] = json.loads(site.run(*asked).stdout)
    print(f"Erased in {time.monotonic() - started:.1f} s")  # noqa: T201
    held = {table for table, account in receipt["tables"].items() if account["held"]}
    assert (receipt["state"], receipt["tables"]["sale_sale"]["mentions"]) == (
        "gone",
        {"comment": {"redacted": 0, "outstanding": 1}},
    )
    assert {c["status"] for n, c in receipt["copies"].items() if "kafka:" in n} == {"verified"}

    left = {
        (path.parent.name, row["id"], column)
        for path in paths_holding(site.root, *TRACES)
        for row in stored_rows(path.read_bytes()) or [{"id": None, path.name: "zq-"}]
        for column, value in row.items()
        if holds(str(value).encode(), *TRACES)
    }
    assert left == {("sale_sale", 2, "comment"), ("account_invoice", 1, "description")}

    gone = Counter(table for table, _ in before - contents(site))
    assert gone == {
        "newsletter": 2,
        **{
            table: rows
            for table, account in receipt["tables"].items()
            if (
                rows := account["rows_deleted"]
                + account["rows_blanked"]
                + sum(one["redacted"] for one in account.get("mentions", {}).values())
            )
        },
    }
    hers = {"party_party": 1, "party_party__history": 1, "sale_sale": 2, "sale_line": 4}
    hers |= {"ir_attachment": 2, "ir_note": 2, "audit_log": 1, "webhook_message": 2}
    assert {table: gone[table] for table in hers} == hers

    invoices, lines, moves = (
        Register(site.root).table(f"account_{table}").snapshot()
        for table in ("invoice", "invoice_line", "move_line")
    )
    assert held >= {"account_invoice", "account_invoice_line", "account_move_line"}
    posted = invoices[invoices["state"] == "posted"]
    for invoice in posted.itertuples():
        its = lines[lines["invoice"] == invoice.id].itertuples()
        assert (
            sum(Decimal(str(n.quantity)) * n.unit_price for n in its) == invoice.total_amount_cache
        )
    assert (PARTY in set(posted["party"]), set(lines["invoice"])) == (True, set(invoices["id"]))
    assert moves["debit"].sum() == moves["credit"].sum() > 0
    site.run("erasures", "verify")
