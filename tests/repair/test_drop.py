import json
from datetime import date

import pytest

from coexist_platform.core.errors import CoexistError, Reapproved
from coexist_platform.core.signature import signed
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.repair.backfill import due_backfills
from coexist_platform.repair.drop import drop
from tests.support.engines import files_holding
from tests.support.events import Topic, semantic
from tests.support.feeds import feed_of

RULE = {"subject": "customer", "by": "id"}


@pytest.fixture
def site(disk_site, topic):
    topic.snapshot({"id": 1, "name": "Eksempel"})
    topic.append(None, b"Eksempel, damaged")
    disk_site.ingest(topic.records)
    return disk_site


def test_it_shows_its_plan_and_then_leaves_nothing_but_the_record(site, topic):
    site.run("changes", "items", "--consumer", "billing")
    running = TableIngest(site.ctx, site.spec(), feed_of(topic.records))
    plan = site.run("drop", "items", "--dry-run").stdout
    assert all(part in plan for part in ("1 row", "the cursor of billing", "1 dead letter"))
    assert files_holding(site, "Eksempel")

    site.run("drop", "items", "--by", "Kari", "--reason", "Case 7", "--yes")
    with pytest.raises(Reapproved):
        running.step()
    assert (files_holding(site, "Eksempel"), site.ctx.ledger.consumers.cursors()) == ([], [])
    last = json.loads(site.run("approvals", "items", "--json").stdout)[-1]
    assert (last["dropped"], last["reason"], site.ctx.project.names) == (True, "Case 7", [])


def test_one_that_is_added_again_needs_approval_and_a_new_snapshot(site, topic):
    drop(site.ctx, "items", signed("Kari"))
    assert list(site.table(approved=False).ctx.project.unapproved) == ["items"]
    site.approve().ingest(topic.records)
    assert [spec.name for spec in due_backfills(site.ctx, [site.spec()])] == ["items"]


@pytest.mark.parametrize("has_file", [True, False])
def test_a_drop_that_was_cut_short_has_stopped_the_table_and_can_be_finished(
    site, monkeypatch, has_file
):
    if not has_file:
        (site.root / "assets" / "items.yaml").unlink()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "forget", lambda *_: 1 / 0), drop(site.ctx, "items", signed("Kari"))
    assert site.ctx.project.tables == {}
    drop(site.ctx, "items", signed("Kari"))
    assert files_holding(site, "Eksempel") == []


def test_it_is_refused_while_another_table_is_erased_through_it(site):
    site.table(personal_data=RULE).table("lines", personal_data=RULE | {"through": "items"})
    with pytest.raises(CoexistError, match=r"assets/lines\.yaml depends on it"):
        drop(site.ctx, "items", signed("Kari"))
    assert site.values() == [(1, "Eksempel")]


@pytest.mark.parametrize("year", [1990, 2990])
def test_it_is_refused_only_while_a_row_is_held(disk_site, year):
    topic = Topic({"id": "int32", "day": semantic("int32", "time.Date")})
    hold = {"from": "day", "for": "5 years", "basis": "A law"}
    day = (date(year, 1, 1) - date(1970, 1, 1)).days
    disk_site.table(personal_data=RULE, legal_hold=hold).ingest([topic.insert(id=1, day=day)])
    done = disk_site.run("drop", "items", "--by", "Kari", "--yes", expect=int(year > 2000))
    assert ("1 row under legal hold" in done.stderr) == (year > 2000)
