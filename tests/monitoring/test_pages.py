"""The overview, the report and a receipt, as people read them."""

import shutil

import pytest

from coexist_platform.core.signature import signed
from coexist_platform.erasure.operations import attest
from coexist_platform.erasure.receipt_page import headline, receipt_page
from coexist_platform.io.pages import markdown_of
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.overview.page import overview_page
from coexist_platform.monitoring.report import numbers
from coexist_platform.monitoring.report.page import report_page, summary_rows
from coexist_platform.repair import pausing
from tests.support.browser import PHONE, browser_page, misfits, needs_browser
from tests.support.people import People
from tests.support.systems import Systems


@pytest.fixture
def systems(empty_site):
    systems = Systems(empty_site, echo_wait="0s")
    for system in systems.all:
        system.insert(1, "Ås", "11", "NO")
    systems.ingest(), systems.hand_over("contact")
    systems.crm.update(1, title="private-value"), systems.ingest()
    return systems


def overview(site):
    run_checks(Inspection(site.ctx), "items")
    return overview_page(site.ctx)


def test_the_overview_has_the_owners_gates_and_conflicts_and_no_value(empty_site, systems):
    pausing.pause(empty_site.ctx, empty_site.spec(), signed("Ola", "<b>Audit</b>"))
    text = markdown_of(page := overview(empty_site))
    for said in (
        "Of 3 processes, erp owns 2, crm owns 1",
        "**contact** (items) is owned by **crm**",
        "Kari handed it over on",
        "Not ready for crm: 3 of 6 gates are open.",
        "**items**: 1 open conflict.",
        "1 table: 1 with a failed check, 1 paused",
        r"\<b\>Audit\</b\>",
    ):
        assert said in text
    assert ("private-value" in page, "<b>" in page) == (False, False)


def test_a_damaged_table_does_not_take_the_overview_down(disk_site):
    systems = Systems(disk_site)
    systems.erp.insert(1, "Ås", "11", "NO"), systems.ingest()
    shutil.rmtree(disk_site.store().table.path / ".hoodie")
    text = markdown_of(overview(disk_site))
    assert ("**items**: It cannot be read." in text, "1 with a failed check" in text) == (
        True,
        True,
    )


def test_old_results_do_not_count_as_checked(empty_site, systems, pass_time):
    assert "Not checked in the last" not in overview(empty_site)
    pass_time(1000)
    assert "Not checked in the last 15 minutes" in overview_page(empty_site.ctx)


def test_a_receipt_looks_good_only_when_nothing_is_left_anywhere(empty_site):
    People(empty_site), empty_site.erase(7), empty_site.erase(70)
    assert headline(empty_site.receipt(1)) == (
        "Gone from the register, apart from 1 row under legal hold. "
        "Not gone everywhere: 6 of 7 other copies are not yet cleared"
    )
    page = receipt_page(empty_site.receipt(2))
    assert ["headline good" in page, "`" in page, "kafka:" in page, "source:" in page] == [
        False
    ] * 4
    empty_site.erasing(attest, [2], empty_site.receipt(2).outstanding, signed("Ola"))
    assert "headline good" in receipt_page(empty_site.receipt(2))


def test_a_small_table_is_reported_in_bytes(disk_site, topic, monkeypatch):
    disk_site.ingest([topic.insert(id=1)])
    report = numbers.table_report(disk_site.store())
    assert summary_rows([report], None)[0][3].endswith("B")
    assert {"rewritten_bytes_per_day", "rewritten_percent_per_day"} & {*report.figures} == {
        "rewritten_bytes_per_day"
    }
    monkeypatch.setattr(numbers, "SMALL_TABLE", 1)
    assert summary_rows([report], None)[0][3].endswith("%")


@needs_browser
def test_each_page_fits_a_phone(disk_site, empty_site, systems):
    People(disk_site), disk_site.erase(7)
    reports = [numbers.table_report(disk_site.store(name)) for name in ("customers", "orders")]
    pages = [
        overview(empty_site),
        report_page("x", reports, None),
        receipt_page(disk_site.receipt()),
    ]
    with browser_page("about:blank", PHONE) as page:
        page.set_content(
            "<p style='width: 2em; word-break: break-all'>broken<p style='margin-left: 30em'>far"
        )
        assert misfits(page) == ["broken", "far"]
        for html in pages:
            page.set_content(html)
            assert misfits(page) == []
