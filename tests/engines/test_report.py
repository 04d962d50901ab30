"""The three numbers, against what the test itself sees on the disk and the clock."""

import json
import time

import pytest

from coexist_platform.monitoring.report.numbers import table_report


def files(site):
    time.sleep(0.1)
    folders = (site.store().table.path, site.store().journal.folder)
    found = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {(path, path.stat().st_mtime): path.stat().st_size for path in found}


def test_they_are_what_happened_and_outlast_the_files(site, topic):
    site.table(retention="0s", personal_data={"subject": "customer", "by": "id"})
    site.resources("today", baseline={"name": "<b>Nightly</b>", "age": "12h", "rewritten": "100%"})
    site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(50))))
    seen = files(site)
    loaded = table_report(site.ctx.store(site.spec())).rewriting
    assert (loaded.written, loaded.bytes_per_day) == ({"snapshots": sum(seen.values())}, 0)
    for minutes in (10, 10, 100):
        made = round((time.time() - 60 * minutes) * 1000)
        topic.send("u", after={"id": 1, "name": str(made)}, source=topic.source() | {"ts_ms": made})
    for step in (lambda: site.ingest(topic.records), site.compact, site.clean):
        step()
        seen |= files(site)
    assert site.store().journal.all_files() == []

    report = table_report(site.ctx.store(site.spec()))
    assert report.age.changes == 3
    assert 590 < report.age.median_seconds < 1200
    assert 5900 < report.age.p99_seconds < 6600
    written = report.rewriting.written
    assert written.keys() == {"snapshots", "logs", "base_files", "journal", "bookkeeping"}
    assert sum(written.values()) == sum(seen.values())
    size = sum(path.stat().st_size for path in site.store().table.path.glob("*.parquet"))
    a_day = (sum(seen.values()) - written["snapshots"]) * 86_400 / report.measured_seconds
    assert report.rewriting.share_per_day == pytest.approx(a_day / size, 0.1)
    assert table_report(site.ctx.store(site.spec())).rewriting.written == written

    site.erase(1, now=True)
    took = site.receipt().gone_from_register_at - site.receipt().requested.at
    told = json.loads(site.run("report", "--json", "--html", "page.html").stdout)
    assert told["tables"][0]["deletion"]["median_seconds"] == round(took.total_seconds(), 1)
    assert (told["tables"][0]["age"]["changes"], told["baseline"]["age_seconds"]) == (3, 43_200)
    page = (site.root / "page.html").read_text()
    assert (page.count("<svg"), "&lt;b&gt;Nightly" in page, "<b>" in page) == (3, True, False)


def test_a_rebuild_is_rewriting_and_ages_no_change_again(site, topic, pass_time):
    site.ingest(topic.snapshot({"id": 1, "name": "a"}))
    site.ingest([topic.update(id=1, name="b")])
    time.sleep(0.1)
    before = table_report(site.ctx.store(site.spec()))
    site.rebuild(), pass_time(1)
    after = table_report(site.ctx.store(site.spec()))
    assert (after.age, after.age.changes) == (before.age, 1)
    assert after.rewriting.written["snapshots"] == before.rewriting.written["snapshots"]
    assert after.rewriting.written["base_files"] == after.rewriting.table_bytes
