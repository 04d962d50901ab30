"""The demo as a user runs it, watched in a real browser."""

import json
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from coexist_platform import Register
from coexist_platform.services.server import free_port
from tests.support.site import COEXIST, eventually

TABLES = ["customers", "invoices", "order_lines", "orders", "payments", "products", "stock"]
BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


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


@pytest.mark.skipif(not BROWSER, reason="Neither Chromium nor Chrome is installed")
def test_the_ui_shows_each_table_materialized_with_its_checks_passed(demo):
    _, url = demo
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page()
        page.route(lambda asked: not asked.startswith(url), lambda route: route.abort())
        for table in TABLES:

            def has_passed(table=table):
                page.goto(f"{url}/assets/{table}?view=checks")
                with suppress(AssertionError):
                    expect(page.get_by_text("Succeeded", exact=True).nth(2)).to_be_visible(
                        timeout=15_000
                    )
                    return True

            eventually(has_passed)
            expect(page.get_by_text("key_uniqueness").first).to_be_visible()
            expect(page.get_by_text("Failed", exact=True)).to_have_count(0)
        page.goto(f"{url}/assets/orders")
        for text in (
            "Latest materialization",
            "Row count",
            "order_id",
            "lag_seconds",
            "bytes_written",
        ):
            expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)


def test_a_killed_run_is_followed_by_another(demo, folder):
    def holders():
        found = []
        for process in psutil.Process(demo[0].pid).children(recursive=True):
            with suppress(psutil.Error):
                if "multiprocessing" in " ".join(process.cmdline()):
                    found += [
                        process for f in process.open_files() if f.path.endswith("drain.lock")
                    ]
        return found

    eventually(holders)[0].kill()
    newest = max(orders(folder))
    eventually(lambda: max(orders(folder)) > newest + 5)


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
