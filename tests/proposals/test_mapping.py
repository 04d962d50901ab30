"""A second source's tables are matched with those that the register has."""

import json
import sqlite3
from contextlib import closing

import pytest

from coexist_platform.core.reporter import Reporter
from coexist_platform.project.yaml_file import YamlFile
from coexist_platform.proposals.drafter import ProposalRequest
from coexist_platform.proposals.mapping.table_text import with_source
from coexist_platform.proposals.proposing import propose
from tests.support.events import Topic, write_capture
from tests.support.site import Site
from tests.support.tables import Tables

PEOPLE = [
    (n, f"Person {n}", f"Town {n % 4}", f"p{n}@example.org", f"ERP {n}") for n in range(1, 13)
]
SCHEMA = """
    CREATE TABLE accounts (
        id integer PRIMARY KEY, erp_no integer, label text, town text, contact text, note text,
        score integer, api_token text
    );
    CREATE TABLE deals (
        id integer PRIMARY KEY, account integer REFERENCES accounts (id), title text, stage text
    );
    CREATE TABLE campaigns (id integer PRIMARY KEY, name text, city text);
"""


class Crm:
    def __init__(self, site):
        self.site, tables = site, Tables(site)
        tables.add("customers", "name city email note", *PEOPLE)
        tables.add("products", "name", *((n, f"Product {n}") for n in range(1, 13)))
        orders = [(n, n % 5 + 1, f"Order {n}") for n in range(1, 13)]
        tables.add("orders", {"buyer": "int32", "subject": "string"}, *orders)
        self.path = site.root / "crm.sqlite"
        crm = {"database": {"url": f"sqlite:///{self.path}"}}
        site.resources("sources", sources={"erp": {}, "crm": crm})
        self.execute(SCHEMA)

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(script)

    def fill(self):
        """Its own numbers run the other way, and it has one e-mail address that is newer."""
        for n, name, city, email, _ in PEOPLE:
            email = "new@example.org" if n == 3 else email.upper()
            self.execute(
                f"INSERT INTO accounts VALUES ({13 - n}, {n}, '{name}', '{city}', '{email}', "
                f"'Met at fair {n}', {n * 7}, 'sk_{n:032d}');"
                f"INSERT INTO deals VALUES ({n}, {13 - (n % 5 + 1)}, 'Order {n}', 'won');"
                f"INSERT INTO campaigns VALUES ({n}, 'Campaign {n}', 'Town {(n + 1) % 4}');"
            )
        return self

    def propose(self, **request):
        with (ctx := self.site.ctx).sources:
            self.outcome = propose(ctx, "crm", ProposalRequest(**request), Reporter())
        return {mapping.table: mapping for mapping in self.outcome.mappings}


@pytest.fixture
def crm(tmp_path):
    return Crm(Site(tmp_path / "project", on_disk=True))


def test_columns_are_paired_by_their_values_whatever_their_names(crm):
    drafts = crm.fill().propose()
    assert {name: draft.settings for name, draft in drafts.items()} == {
        "customers": {
            "topic": "crm.main.accounts",
            "columns": {"id": "erp_no", "name": "label", "city": "town", "email": "contact"}
            | {"crm_id": "id", "crm_note": "note"},
            "own_key": ["crm_id"],
            "exclude": ["api_token"],
        },
        "orders": {
            "topic": "crm.main.deals",
            "columns": {"buyer": "account", "subject": "title"},
            "references": {"buyer": "customers"},
        },
    }
    text = (crm.site.root / "assets" / "customers.yaml").read_text()
    assert "# `email` is its `contact`: equal in 11 of 12 rows." in text
    assert not any(value in text + repr(crm.outcome) for value in ("Person 1", "example.org"))
    assert [t.table for t in crm.outcome.tables if t.state == "drafted"] == ["campaigns"]


def test_nothing_runs_until_it_is_approved_and_then_the_rows_meet(crm):
    said = crm.fill().site.run("propose", "--source", "crm", "--watch", "0").stdout
    assert "Drafted the source crm in assets/customers.yaml" in said
    assert list(crm.site.spec("customers").sources) == ["erp"]
    crm.site.run("approve", "--all", "--by", "Kari", "--yes")
    topic = Topic({"id": "int32", "erp_no": "int32", "label": "string"}, name="crm.main.accounts")
    crm.site.ingest(
        topic.snapshot({"id": 12, "erp_no": 1, "label": "Person 1"}), "customers", "crm"
    )
    assert [row["crm_id"] for row in crm.site.rows("customers")[:2]] == [12, None]
    assert crm.propose() == {}


def test_a_dry_run_writes_nothing_and_a_mapping_that_was_removed_stays_so(crm):
    file = crm.fill().site.root / "assets" / "customers.yaml"
    before = file.read_text()
    assert (list(crm.propose(dry_run=True)), file.read_text()) == (["customers", "orders"], before)
    assert crm.propose(apart=True, dry_run=True) == {}
    assert list(crm.propose(tables=["accounts"])) == ["customers"]
    file.write_text(before)
    assert (crm.propose(tables=["accounts"]), file.read_text()) == ({}, before)
    assert "accounts" in [table.table for table in crm.outcome.tables]


def test_an_empty_table_is_matched_by_names_and_types_with_a_warning(crm):
    crm.execute(
        "CREATE TABLE clients (id integer PRIMARY KEY, erp_no int, client_name text, e_mail text)"
    )
    [draft] = crm.propose().values()
    assert draft.settings["columns"] == {
        "id": "erp_no",
        "name": "client_name",
        "email": "e_mail",
        "crm_id": "id",
    }
    assert "Only the names and types" in draft.warnings[0]


def test_a_table_of_the_same_name_with_other_rows_is_not_matched(crm, tmp_path):
    topic = Topic(
        {"id": "int32", "name": "string", "city": "string", "email": "string"},
        name="crm.public.customers",
    )
    topic.snapshot(*({"id": n, "name": f"Other {n}"} for n in range(1, 13)))
    assert crm.propose(events=write_capture(tmp_path / "events.jsonl", topic.records)) == {}
    assert [table.table for table in crm.outcome.tables] == ["crm_customers"]


@pytest.mark.parametrize(
    "text",
    [
        "key: id  # Ours\nsources:\n    erp:\n        topic: a\n\n# Kept long\nretention: 9d\n",
        "key: id\r\nretention: 9d\r\nsources:\r\n  erp: {topic: a}",
        "sources: {erp: {topic: a}}  # Ours\nkey: id\nretention: 9d\n",
        json.dumps({"key": "id", "sources": {"erp": {"topic": "a"}}, "retention": "9d"}, indent=2),
    ],
)
def test_the_rest_of_the_file_stays_as_it_was_written(text):
    amended = with_source(text, "a.yaml", "crm", {"topic": "b"}, ["Why:\nkey: other"])
    sources = {"erp": {"topic": "a"}, "crm": {"topic": "b"}}
    document = YamlFile.of_text(amended, "a.yaml").document
    assert json.loads(json.dumps(document)) == {"key": "id", "sources": sources, "retention": "9d"}
    for kept in ("# Ours", "# Kept long\nretention"):
        assert (kept in amended) == (kept in text)
