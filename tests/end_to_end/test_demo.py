"""The demo as a user runs it, watched in a real browser."""

import json
import math
import re
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager, suppress
from urllib.parse import urljoin

import psutil
import pytest
from playwright.sync_api import expect

from coexist_platform import Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.dagster import ask_dagster
from coexist_platform.embedded.ports import free_port
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.monitoring.checks.catalog import CHECKS
from coexist_platform.monitoring.timeline import timeline_entries
from coexist_platform.project.loader import load_project
from coexist_platform.table.hudi.table import HudiTable
from tests.support.browser import browser_page, needs_browser
from tests.support.engines import paths_holding
from tests.support.http import serving, webhook
from tests.support.mail import mail_server
from tests.support.outside import plant_duplicate
from tests.support.site import COEXIST, eventually

TABLES = ["customers", "invoices", "order_lines", "orders", "payments", "products", "stock"]


@contextmanager
def running_demo(folder):
    command = [*COEXIST, "demo", "--port", str(free_port())]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.fullmatch(r"Dagster UI: (\S+)\n", process.stdout.readline())[1]
            yield process, url
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def demo(folder):
    with running_demo(folder) as started:
        eventually(lambda: all(len(Register(folder).table(name).snapshot()) for name in TABLES))
        yield started


def orders(folder):
    return set(Register(folder).table("orders").snapshot(columns=["order_id"])["order_id"])


def shows_checks(page, url, table, failed):
    """`reconciled` is a warning until the first comparison, and the UI calls that failed too."""
    page.goto(url.replace("?", f"assets/{table}?view=checks&"))
    with suppress(AssertionError):
        passed = page.get_by_text("Succeeded", exact=True)
        expect(passed.nth(len(CHECKS) - failed - 2)).to_be_visible(timeout=15_000)
        return page.get_by_text("Failed", exact=True).count() == failed + 1


def launch(folder, job, **config):
    selector = {"repositoryLocationName": "register", "repositoryName": "__repository__"}
    launched = ask_dagster(
        load_project(folder),
        "mutation ($run: ExecutionParams!) {launchRun(executionParams: $run) {__typename}}",
        run={
            "selector": selector | {"jobName": job},
            "runConfigData": {"ops": {job.partition("_")[0]: {"config": config}}},
        },
    )
    assert launched["launchRun"]["__typename"] == "LaunchRunSuccess"


@needs_browser
def test_a_customer_is_erased_under_traffic_with_invoices_held(demo, folder):
    path = folder / ".coexist" / "receipts" / "erasure-1.json"
    eventually(lambda: path.exists() and json.loads(path.read_text())["state"] == "gone", 240)
    with PostgreSQL(load_project(folder)).connect("erp") as erp:
        query = "SELECT customer_id, email, phone FROM customers WHERE credit_limit = 0"
        [(customer, *values)] = erp.execute(query)
    theirs = [("customer_id", "=", customer)]
    rows = {
        n: len(Register(folder).table(n).snapshot(filters=theirs)) for n in ("invoices", "orders")
    }
    assert (rows["invoices"] > 0, rows["orders"]) == (True, 0)
    for value in values:
        places = {path.relative_to(folder).parts[1] for path in paths_holding(folder, value)}
        assert places - {"postgresql"} == {"kafka"}
    with browser_page(url := demo[1]) as page:
        page.goto(url.replace("?", "assets/register/erasures?"))
        expect(page.get_by_text("rows under legal hold").first).to_be_visible(timeout=120_000)
        overview = page.get_by_role("link", name="Open the overview").get_attribute("href")
        page.goto(urljoin(url, overview))
        page.get_by_role("link", name="Erasure 1").click()
        for text in ("Not gone everywhere", "Bookkeeping Act §13"):
            expect(page.get_by_text(text).first).to_be_visible()
        page.get_by_role("link", name="The three numbers").click()
        expect(page.get_by_text("The median of 1 erasure")).to_be_visible(timeout=60_000)


@needs_browser
def test_the_ui_shows_each_table_materialized_with_its_checks_passed(demo):
    _, url = demo
    with browser_page(url) as page:
        for table in TABLES:
            eventually(lambda table=table: shows_checks(page, url, table, failed=0))
            expect(page.get_by_text("key_uniqueness").first).to_be_visible()
        page.goto(url.replace("?", "assets/orders?"))
        for text in (
            "Latest materialization",
            "Row count",
            "order_id",
            "lag_seconds",
            "bytes_written",
            "Approved by demo",
            "rewritten_bytes_per_day",
            "last_commit",
            "kafka_offsets",
            "compaction_every_minute",
        ):
            expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)


@pytest.mark.long
@needs_browser
def test_a_pause_shows_in_the_ui_whether_a_job_or_a_command_makes_or_ends_it(demo, folder):
    def shows(text):
        page.goto(url.replace("?", "assets/stock?view=checks&checkDetail=flowing&"))
        with suppress(AssertionError):
            expect(page.get_by_text(text)).to_be_visible(timeout=15_000)
            return True

    with browser_page(url := demo[1]) as page:
        launch(folder, "pause_table", table="stock", by="Kari", reason="Stocktaking")
        paused = re.compile("paused by Kari .* Stocktaking. The job resume_table")
        eventually(lambda: shows(paused), 300)  # Beside Spark, a run can take a minute to start.
        subprocess.run([*COEXIST, "resume", "stock"], cwd=folder, check=True)
        eventually(lambda: shows("Nothing holds it up."))


@pytest.mark.long
@needs_browser
def test_a_planted_duplicate_fails_in_the_ui_and_alerts_once_and_once_on_recovery(demo, folder):
    _, url = demo
    inbox = mail_server("none", str(folder / "ca.pem"))
    with webhook() as (address, messages), inbox as (port, mails), browser_page(url) as page:
        email = {"host": "127.0.0.1", "port": port, "security": "none"}
        email |= {"from": "register@example.com", "to": ["data@example.com"]}
        channel = folder / "resources" / "alerts.yaml"
        channel.write_text(
            json.dumps({"alerts": {"team": {"webhook": address}, "mail": {"email": email}}})
        )
        with SparkAccess(load_project(folder), Reporter()) as spark:
            plant_duplicate(folder, spark, "products")
        eventually(lambda: messages and shows_checks(page, url, "products", failed=2))
        subprocess.run([*COEXIST, "resnapshot", "products"], cwd=folder, check=True)
        eventually(lambda: len(messages) > 1 and shows_checks(page, url, "products", failed=0), 240)
        eventually(lambda: len(mails) > 1)
        channel.unlink()
    assert [mail["subject"] for _, mail in mails] == [m["text"].splitlines()[0] for m in messages]
    assert [
        sorted((a["subject"], a["check"], a["passed"]) for a in m["alerts"]) for m in messages
    ] == [
        [("products", "key_uniqueness", passed), ("products", "outside_commits", passed)]
        for passed in (False, True)
    ]


def test_schedules_compact_and_clean_under_traffic(demo, folder):
    def has_run(job):
        wanted = f'{{pipelineName: "{job}", statuses: SUCCESS}}'
        query = "{runsOrError(filter: " + wanted + ") {... on Runs {count}}}"
        return ask_dagster(load_project(folder), query)["runsOrError"]["count"]

    def actions():
        return {
            e.action
            for e in timeline_entries(HudiTable.of(load_project(folder), "orders"))
            if e.completed_at
        }

    eventually(lambda: {"compaction", "clean"} <= actions(), 240)
    eventually(lambda: has_run("compact_tables") and has_run("clean_tables"))


@pytest.mark.long
def test_compaction_then_costs_within_twice_of_what_was_predicted(demo, folder):
    command = [*COEXIST, "propose", "orders", "--watch", "0", "--dry-run", "--json"]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    [table], ledger = json.loads(done.stdout)["tables"], Ledger(load_project(folder))
    # Its schedule compacts it each minute. The last may still be an estimate.
    spent = eventually(lambda: ledger.spending.last_day("orders")[1:-1], 240)[-1].size * 24 * 60
    assert spent / 2 < table["compaction_bytes_per_day"] < spent * 2


def test_under_traffic_no_order_is_read_without_its_lines(demo, folder):
    seen = set()
    while len(seen) < 3:
        tables = Register(folder).together("orders", "order_lines").values()
        heads, lines = (set(t.to_pandas(columns=["order_id"])["order_id"]) for t in tables)
        assert heads == lines
        seen.add(max(heads))


@pytest.mark.long
def test_a_killed_run_is_followed_by_another(demo, folder):
    def holders():
        found = []
        for process in psutil.Process(demo[0].pid).children(recursive=True):
            with suppress(psutil.Error):
                if "multiprocessing" in " ".join(process.cmdline()):
                    found += [
                        process
                        for f in process.open_files()
                        if f.path.endswith("drain-default.lock")
                    ]
        return found

    eventually(holders)[0].kill()
    newest = max(orders(folder))
    eventually(lambda: max(orders(folder)) > newest + 5)


def test_no_server_listens_beyond_loopback_or_has_a_password_in_its_arguments(demo, folder):
    password, addresses = PostgreSQL(load_project(folder)).password, []
    for process in psutil.Process(demo[0].pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            addresses += [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
            assert password not in " ".join(process.cmdline())
    assert len(addresses) >= 6
    assert {address.removeprefix("::ffff:") for address in addresses} <= {"127.0.0.1", "::1"}
    for part in ("logs", "dagster"):
        assert paths_holding(folder / ".coexist" / part, password) == []


@needs_browser
def test_the_ui_refuses_a_stranger_and_another_sites_page(demo):
    _, url = demo
    site = url.partition("/?")[0]
    asking = """site => new Promise(done => {
        const socket = new WebSocket(site.replace("http", "ws") + "/graphql", "graphql-ws");
        socket.onopen = () => done("opened");
        socket.onerror = () => done("refused");
    })"""
    with browser_page(url) as page, serving(lambda _: (200, b"Another site")) as other:
        assert [page.goto(site + path).status for path in ("", "/register/overview")] == [401, 401]
        page.goto(url)
        assert (page.evaluate(asking, site), "token" in page.url) == ("opened", False)
        page.unroute_all(), page.goto(other)
        assert page.evaluate(asking, site) == "refused"


@pytest.mark.long
def test_an_id_that_is_launched_from_the_ui_leaves_dagsters_storage(demo, folder):
    project, number = load_project(folder), 24_125_912_345
    launch(folder, "erase_people", subject="customer", by="Kari", ids=[number], dry_run=True)
    query = '{runsOrError(filter: {pipelineName: "erase_people"}) {... on Runs {results {status}}}}'
    eventually(lambda: "SUCCESS" in str(ask_dagster(project, query)), 400)
    assert paths_holding(folder / ".coexist" / "dagster", str(number)) == []


def test_a_second_demo_in_the_folder_is_refused(demo, folder):
    second = subprocess.run(
        [*COEXIST, "demo"], cwd=folder, capture_output=True, text=True, check=False
    )
    assert (second.returncode, "already runs" in second.stderr) == (1, True)


def test_a_signal_stops_every_process_and_a_second_start_ends_equal(demo, folder):
    process, _ = demo
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    assert [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []

    newest = max(orders(folder))
    command = [*COEXIST, "demo", "--duration", "15", "--json"]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    report = json.loads(done.stdout)
    assert (report["equal"], [table["table"] for table in report["tables"]]) == (True, TABLES)
    assert max(orders(folder)) > newest
    assert report["receipt"] == str(folder / ".coexist" / "receipts" / "erasure-1.html")


def test_the_balances_kept_from_changes_equal_a_full_recomputation(demo, folder):
    command = "asset materialize -m coexist_platform.definitions --select open_balances"
    subprocess.run([sys.executable, "-m", "dagster", *command.split()], cwd=folder, check=True)
    reads = Ledger(load_project(folder)).consumers.reads("open_balances", 0, math.inf)
    assert [read.kind for read in reads if read.table == "payments"][-2:] == ["changes"] * 2

    invoices, payments = (Register(folder).table(n).snapshot() for n in ("invoices", "payments"))
    paid = payments.merge(invoices[["invoice_id", "customer_id"]])
    owed = Counter()
    for rows, sign in ((invoices, 100), (paid, -100)):
        for row in rows.itertuples():
            owed[row.customer_id] += sign * row.amount
    with closing(sqlite3.connect(folder / ".coexist" / "open_balances.sqlite")) as books:
        kept = dict(books.execute("SELECT * FROM open_balances"))
    assert kept == {customer: amount for customer, amount in owed.items() if amount} != {}
