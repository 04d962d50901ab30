"""A live open-source ERP, taken on as docs/how-to/whole-erp.md says, with no file edited."""

import json
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

import pytest

from coexist_platform import Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.demo.dump.loading import load_dump
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.project.yaml_file import YamlFile
from tests.support.captures import SHARED
from tests.support.engines import paths_holding
from tests.support.manual import ROOT
from tests.support.replica import moment
from tests.support.site import COEXIST, Site, eventually

DUMP = SHARED / "tryton" / "tryton.sql.gz"
UV = shutil.which("uv") or Path(__file__).parents[2] / ".uv" / "bin" / "uv"
SIGNED = ("--by", "Kari Nordmann", "--yes")
CUSTOMERS = """
key: [id]
sources:
  erp:
    from: party_party
    where: {active: true}
    exclude: [active, code_alnum, code_digit, create_date, create_uid, write_date, write_uid]
    join:
      - table: party_address
        match: {party: id}
        first_by: [sequence nulls first, id]
        columns: {city: city}
      - {table: country_country, match: {id: party_address.country}, columns: {country: code}}
      - table: party_contact_mechanism
        match: {party: id}
        where: {type: email}
        first_by: [sequence nulls first, id]
        columns: {email: value}
parts: [{process: contact, columns: [city, email]}]
retention: 0s
history: 10y
"""
FLAT = """
    SELECT id, name,
        (SELECT city FROM party_address WHERE party = p.id
         ORDER BY sequence NULLS FIRST, id LIMIT 1),
        (SELECT value FROM party_contact_mechanism WHERE party = p.id AND type = 'email'
         ORDER BY sequence NULLS FIRST, id LIMIT 1)
    FROM party_party p WHERE active ORDER BY id
"""

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not DUMP.exists(), reason="It needs Tryton's dump."),
]


class Company(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.site, server = Site(folder / "register"), PostgreSQL(Site(folder / "erp").ctx.project)
        self.site._on_disk = True
        self.callback(server.stop)
        server.start(Reporter())
        with server.connect() as connection:
            connection.execute("CREATE DATABASE erp")
            connection.execute("CREATE DATABASE crm")
        with server.connect("erp") as connection:
            load_dump(DUMP, connection, lambda _: None)
        self.database, self.password = self.enter_context(server.connect("erp")), server.password
        self.crm = self.enter_context(server.connect("crm"))
        self.url = f"postgresql://postgres@127.0.0.1:{server.port}/erp"
        address = self.url.replace("@", f":{server.password}@")
        self._clerk, self.api = (
            self.start(UV, "run", "-q", Path(__file__).with_name(script), address)
            for script in ("tryton_clerk.py", "tryton_server.py")
        )

    def start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = self.enter_context(subprocess.Popen(command, cwd=self.site.root, **pipes))
        self.callback(process.terminate)
        return process

    def sell_to(self, name):
        self._clerk.stdin.write(f"{name}\n")
        self._clerk.stdin.flush()
        return int(self._clerk.stdout.readline())

    def rows(self, table):
        time.sleep(1)  # Whoever polls leaves the cores to the servers.
        return self.site.rows(table) if self.site.store(table).checkpoint().rows else []

    def has_invoiced(self, party):
        return any(
            (r["party"], r["state"]) == (party, "posted") for r in self.rows("account_invoice")
        )

    def customers(self):
        return [(r["id"], r["name"], r["city"], r.get("email")) for r in self.rows("customers")]

    def ask(self, query):
        return [value for (value,) in self.database.execute(query)]


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        Company(tmp_path_factory.mktemp("tryton")) as company,
    ):
        patch.setenv("ERP_PASSWORD", company.password)
        patch.setenv("CRM_PASSWORD", company.password)
        patch.setenv("TRYTON_URL", company.api.stdout.readline().strip())
        site = company.site
        site.run("init")
        company.proposed = site.run("propose", "--database", company.url, "--watch", 1).stdout
        company.database.execute((site.root / "resources" / "erp.sql").read_text())
        company.approved = site.run("approve", "--all", *SIGNED).stdout
        up = company.start(*COEXIST, "up")
        assert any("Dagster UI" in line for line in up.stdout)
        company.customer = company.sell_to("Eksempelkari")
        eventually(lambda: company.has_invoiced(company.customer), 180)
        yield company


def test_the_review_fits_on_a_screen(company):
    for told in (company.proposed, company.approved):
        assert len(told.splitlines()) < 30
        assert re.search(r"Subjects: +party in party_party,.*; user in res_user,", told)
        assert re.search(r"Held: +account_invoice,", told)


def test_every_table_is_equal_and_amounts_add_up(company):
    eventually(lambda: "behind" not in company.site.run("status").stdout, 180)
    company.site.run("reconcile")
    lines = Register(company.site.root).table("account_move_line").snapshot()
    assert [lines["debit"].sum()] == company.ask("SELECT sum(debit) FROM account_move_line")
    assert lines["debit"].sum() > Decimal(37)


def test_no_secret_is_in_kafka_or_the_register(company):
    secrets = company.ask("SELECT password_hash FROM res_user WHERE name = 'A clerk'")
    [login] = company.ask("SELECT max(login) FROM res_user WHERE name = 'A clerk'")
    kafka = company.site.root / ".coexist" / "kafka"
    assert all(secrets)
    assert eventually(lambda: paths_holding(kafka, login))
    assert paths_holding(company.site.root, *secrets) == []


def test_a_table_and_a_column_are_added_and_the_table_dropped_while_the_rest_flow(company):
    site, database = company.site, company.database
    database.execute("CREATE TABLE bonus (id int PRIMARY KEY, rate numeric)")
    database.execute("INSERT INTO bonus SELECT n, n / 8.0 FROM generate_series(1, 3000) n")
    assert "1 new table: public.bonus" in site.run("status").stderr
    site.run("propose", "--watch", 0)
    site.run("approve", "bonus", *SIGNED)
    [status] = json.loads(site.run("status", "bon*", "--json").stdout)
    database.execute(re.search(r"administrator run: (.*;)", status["problem"])[1])
    database.execute("ALTER TABLE party_party ADD COLUMN tier text NOT NULL DEFAULT 'plain'")
    second = company.sell_to("Eksempelola")
    eventually(lambda: company.has_invoiced(second) and len(company.rows("bonus")) == 3000, 400)
    eventually(lambda: {row["tier"] for row in company.rows("party_party")} == {"plain"}, 400)
    site.run("reconcile", "bonus", "party_party")

    assert "`through`" in site.run("drop", "sale_sale", *SIGNED, expect=1).stderr
    database.execute("DROP TABLE bonus")
    assert "has no table public.bonus" in site.check("captured", "bonus").message
    site.run("drop", "bonus", *SIGNED)
    third = company.sell_to("Eksempelper")
    eventually(lambda: company.has_invoiced(third), 180)
    assert not list((site.root / ".coexist").glob("*/bonus"))


def test_parties_become_one_table_that_is_handed_to_a_flat_crm_and_keeps_its_past(company):
    site, erp, crm = company.site, company.database, company.crm
    (site.root / "assets" / "customers.yaml").write_text(CUSTOMERS)
    assert "Erasing a person (party) deletes" in site.run("approve", "customers", *SIGNED).stdout
    eventually(lambda: company.customers() == erp.execute(FLAT).fetchall(), 180)
    erp.execute("UPDATE party_address SET party = 3, sequence = -1, city = 'Voss' WHERE party = 2")
    eventually(lambda: company.customers() == erp.execute(FLAT).fetchall(), 180)
    before, then = company.customers(), moment()

    crm.execute(
        "CREATE TABLE accounts "
        "(id serial PRIMARY KEY, erp_no int, title text, town text, mail text)"
    )
    crm.cursor().executemany(
        "INSERT INTO accounts (erp_no, title, town, mail) VALUES (%s, %s, %s, %s)", before[::-1]
    )
    url = company.url.removesuffix("erp") + "crm"
    said = site.run("propose", "--source", "crm", "--database", url, "--watch", 0).stdout
    assert "`email` is its `mail`: equal in" in said
    crm.execute((site.root / "resources" / "crm.sql").read_text())
    site.run("approve", "customers", *SIGNED)
    eventually(lambda: all(row.get("crm_id") for row in company.rows("customers")), 180)
    site.run("reconcile", "--process", "contact", "--source", "crm")
    site.run("handover", "contact", "--to", "crm", "--by", "Kari Nordmann")
    crm.execute("UPDATE accounts SET town = 'Tromsø' WHERE erp_no = 4")
    erp.execute("UPDATE party_party SET name = 'Renamed' WHERE id = 4")
    eventually(lambda: company.customers()[3][:3] == (4, "Renamed", "Tromsø"), 180)
    site.run("reconcile", "customers", "--source", "crm", "--process", "contact")

    site.run("clean", "customers")
    assert site.store("customers").journal.horizon().sequence > len(before)
    query = "SELECT id, name, city, email FROM customers ORDER BY id"
    past = map(json.loads, site.run("sql", query, "--as-of", then, "--json").stdout.splitlines())
    assert [tuple(row.values()) for row in past] == before


def test_the_crm_writes_to_tryton_through_its_api(company):
    site, erp, crm = company.site, company.database, company.crm
    shutil.copy(ROOT / "docs" / "examples" / "tryton.py", site.root / "resources")
    account = {"url": company.url.removesuffix("erp") + "crm", "password": "${CRM_PASSWORD}"}
    site.resources("write_back", sources={"crm": {"write_back": {"database": account}}})
    spec = YamlFile.read(file := site.root / "assets" / "customers.yaml", file.name).document
    spec["sources"]["erp"]["write_back"] = {"python": "resources.tryton.deliver"}
    spec["sources"]["crm"]["write_back"] = "sql"
    file.write_text(json.dumps(spec))
    said = site.run("approve", "customers", *SIGNED).stdout
    assert "erp has drifted by 1 row with other values, 0 missing there" in said
    site.run("write-back", "--catch-up", "--yes")
    assert erp.execute(FLAT).fetchall()[3][:3] == (4, "Renamed", "Tromsø")

    site.run(
        "handover", "customers", "--to", "crm", "--by", "Kari", "--force", "--reason", "A test"
    )
    crm.execute("UPDATE accounts SET town = 'Bodø', title = 'Moved' WHERE erp_no = 3")
    crm.execute("INSERT INTO accounts (title, town) VALUES ('Eksempelliv', 'Alta')")
    accounts = "SELECT erp_no, title, town, mail FROM accounts ORDER BY erp_no"

    def are_equal():
        return (
            company.customers() == erp.execute(FLAT).fetchall() == crm.execute(accounts).fetchall()
        )

    eventually(are_equal, 120)
    assert company.customers()[-1][1:3] == ("Eksempelliv", "Alta")
    eventually(lambda: not site.store("customers").checkpoint().conflicts.open, 60)
    assert site.check("write_back", "customers").passed


def test_a_customer_is_erased_but_for_the_invoice_that_is_held(company):
    site, customer = company.site, company.customer
    site.run("erase", "party", customer, "--now", *SIGNED)
    assert paths_holding(site.root / ".coexist" / "register", "Eksempelkari") == []
    assert customer not in {row["party"] for row in company.rows("sale_sale")}
    assert company.has_invoiced(customer)
