"""Every version of a row, beyond the journal's retention."""

import json
import random
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import time_machine

from coexist_platform import CoexistError, HistoryUnavailable, Register
from coexist_platform.core.errors import TableDamaged
from coexist_platform.erasure.operations import verify
from coexist_platform.maintenance import history
from coexist_platform.monitoring.checks.maintenance import retention
from tests.support.engines import files_holding
from tests.support.replica import moment, rows_of
from tests.support.site import Site
from tests.support.tables import Tables, customer

KEPT = {"history": "10y", "retention": "0s"}


@pytest.fixture
def tables(tmp_path):
    return Tables(Site(tmp_path / "project", on_disk=True))


def clean(site, name="items", years=0):
    """What cleaning does to the history and the journal, which needs no Spark."""
    store = site.store(name)
    with store.tidying() as lease:
        now = datetime.now(UTC) + timedelta(days=366 * years)
        history.update_history(store, store.checkpoint(), now, lease)
    site.clean_journal(moment(), name)


def versions(site, columns="id, name"):
    query = f"SELECT {columns}, epoch_ms(valid_from), epoch_ms(valid_to) FROM history.items"
    return sorted(
        map(
            tuple,
            (r.values() for r in Register(site.root).sql_batches(query).read_all().to_pylist()),
        ),
        key=repr,
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_history_equals_a_models_and_every_past_state_can_be_read(tables, seed, monkeypatch):
    monkeypatch.setattr(history, "_FILES_BEFORE_MERGE", 3)
    site, dice, current, ended, states = tables.site, random.Random(seed), {}, [], []
    tables.add("items", "name", **KEPT)
    topic = tables.topics["items"]
    for step in range(25):
        for key in dice.choices(range(6), k=dice.randint(1, 4)):
            source, name = topic.source(), f"{step}-{dice.random()}"
            was = current.pop(key, None)
            ended += [(key, *was, source["ts_ms"])] if was else []
            if was and dice.random() < 0.3:
                topic.delete(source, id=key)
            else:
                topic.send("u" if was else "c", after={"id": key, "name": name}, source=source)
                current[key] = name, source["ts_ms"]
        site.ingest(topic.records)
        states.append((moment(), [{"id": k, "name": v[0]} for k, v in sorted(current.items())]))
        if dice.random() < 0.5:
            clean(site)
    assert versions(site) == sorted(
        [*ended, *((k, *v, None) for k, v in current.items())], key=repr
    )
    assert [rows_of(site.reader(), as_of=then) for then, _ in states] == [
        rows for _, rows in states
    ]
    assert len(site.store().history.all_files()) < 6


def test_it_starts_from_what_the_journal_has_and_shows_who_changed_what(tables):
    site = tables.site
    tables.add("items", "name", (1, "lost"), (2, "b"), retention="0s")
    early = moment()
    tables.send("items", 1, "first"), clean(site)
    then, _ = moment(), rows_of(site.reader(), consumer="auditor")
    tables.send("items", 1, "second"), tables.declare("items", **KEPT), clean(site)
    tables.topics["items"].columns["tier"] = "int32"
    tables.send("items", 1, "second", 3), clean(site)
    was = [{"id": 1, "name": "first"}, {"id": 2, "name": "b"}]
    assert (
        rows_of(site.reader(), as_of=then)
        == rows_of(site.reader().version(seen_by="auditor"))
        == was
    )
    with pytest.raises(HistoryUnavailable, match="earliest time available"):
        rows_of(site.reader(), as_of=early)
    with pytest.raises(HistoryUnavailable):
        site.reader().changes(until=then).to_pandas()
    told = map(json.loads, site.run("history", "items", "--key", 1, "--json").stdout.splitlines())
    assert [(one["op"], one["source"], one["changed"]) for one in told] == [
        ("initial", None, ["id", "name"]),
        ("update", "erp", ["name"]),
        ("update", "erp", ["tier"]),
    ]
    assert 'name: "first" -> "second"' in site.run("history", "items", "--key", 1).stdout


def test_a_new_key_ends_every_version_and_the_past_stays(tables):
    site = tables.site
    tables.add("items", "name", (1, "a"), (2, "b"), **KEPT)
    then = moment()
    tables.send("items", 2, "c")
    site.table("items", ["name"], tables.topics["items"].name, **KEPT).rebuild()
    for _ in range(2):
        assert [(n, end is None) for _, n, _, end in versions(site)].count(("a", True)) == 1
        assert sum(end is None for *_, end in versions(site)) == 2
        assert [row["name"] for row in rows_of(site.reader(), as_of=then)] == ["a", "b"]
        clean(site)


def test_versions_expire_and_turning_it_off_removes_it(tables):
    site = tables.site
    tables.add("items", "name", (1, "old"), (2, "deleted"), (3, "stands"), **KEPT)
    then = moment()
    tables.topics["items"].delete(id=2)
    tables.send("items", 1, "new"), tables.send("items", 4, "d", op="c")
    clean(site, years=9)
    assert len(versions(site)) == 5
    clean(site, years=11)
    assert [name for _, name, *_ in versions(site)] == ["new", "stands", "d"]
    with pytest.raises(HistoryUnavailable):
        rows_of(site.reader(), as_of=then)
    tables.declare("items", retention="0s"), clean(site)
    assert not site.store().history.folder.exists()


@pytest.mark.parametrize("years", [0, 11])
@pytest.mark.parametrize("lost", [0, 1])
def test_a_missing_file_is_an_error_and_not_a_shorter_past(tables, lost, years):
    tables.add("items", "name", (1, "a"), retention="0s"), clean(site := tables.site)
    tables.declare("items", **KEPT), tables.send("items", 2, "b", op="c"), clean(site, years=years)
    site.store().history.all_files()[lost].path.unlink()
    with pytest.raises(TableDamaged, match=["of initial rows", "with change 2"][lost]):
        versions(site)


@pytest.mark.parametrize("is_lost", [True, False])
def test_cleaning_does_not_start_over_when_the_extent_is_lost_or_old(tables, is_lost):
    tables.add("items", "name", (1, "a"), **KEPT), clean(site := tables.site)
    old = (path := site.store().history.folder / "extent.json").read_bytes()
    tables.send("items", 1, "b"), clean(site)
    path.unlink() if is_lost else path.write_bytes(old)
    with pytest.raises(TableDamaged, match="missing, or is older"):
        clean(site)
    assert len(site.store().history.all_files()) == 2


def test_what_is_promised_of_a_deleted_row_counts_the_history_and_is_checked(tables):
    tables.add("items", "name", (1, "a"), **KEPT), clean(site := tables.site)

    def verdict():
        return retention(SimpleNamespace(ctx=site.ctx), site.store().spec)

    assert verdict().message == "A deleted row is gone within 3683d 1h."
    with (store := site.store()).tidying() as lease:
        store.history.set_extent(store.history.extent().but(start_ms=1), lease)
    assert "should have been cleaned" in verdict().message


def test_erasure_takes_a_person_out_and_leaves_the_others_theirs(tables):
    site, columns = tables.site, {"customer": "int32", "name": "string"}
    rows = (1, 7, "zq-one"), (2, 8, "eight's"), (3, 7, "zq-deleted"), (4, 8, "zq@example.com")
    tables.add("items", columns, *rows, personal_data=customer("customer"), **KEPT)
    tables.topics["items"].delete(id=3)
    tables.send("items", 2, 7, "zq-passed"), tables.send("items", 4, 8, "b")
    clean(site)
    [file] = site.store().history.all_files()
    before, theirs = versions(site), file.path.read_bytes()
    exported = Register(site.root).export("customer", 7, by="Kari")["tables"][0]["rows"]
    assert [len(row["past"]) for row in exported] == [0, 0, 1]
    [receipt] = site.erase(7, now=True).receipts
    assert (receipt.state, receipt.first_search.found["history"], files_holding(site, "zq-")) == (
        "gone",
        1,
        [],
    )
    clean(site)
    assert versions(site) == [one for one in before if "zq-" not in one[1]]
    file.path.write_bytes(theirs)
    assert site.erasing(verify)[0].receipts[0].state == "found_again"


def test_an_excluded_column_leaves_it(tables):
    site = tables.site
    tables.add("items", "name", (1, "zq-secret"), **KEPT), clean(site)
    tables.declare("items", source={"exclude": "name"}, **KEPT), tables.send("items", 1, "zq-again")
    assert files_holding(site, "zq-") == []


def test_a_delete_under_an_earlier_key_leaves_with_the_person(tables):
    site, settings = tables.site, {"personal_data": customer(), **KEPT}
    tables.add("items", "email", (7, "zq-@example.com"), (8, "b"), key=["email"], **settings)
    clean(site), tables.topics["items"].delete(id=7, email="zq-@example.com")
    tables.send("items", 8, "b"), clean(site)
    site.table("items", ["id"], tables.topics["items"].name, **settings).rebuild(), clean(site)
    site.erase(7)
    kept = [file.open()[0].read().to_pylist() for file in site.store().history.all_files()]
    assert ("zq-" in str(kept), "'b'" in str(kept)) == (False, True)


def test_a_history_that_is_restored_from_before_an_erasure_is_not_read(tables):
    tables.add("items", "name", (7, "zq-"), (8, "b"), personal_data=customer(), **KEPT)
    clean(site := tables.site)
    backup = {path: path.read_bytes() for path in site.store().history.folder.iterdir()}
    site.erase(7)
    for path, content in backup.items():
        path.write_bytes(content)
    with pytest.raises(CoexistError, match="restored from before erasure 1"):
        versions(site)
    site.run("erasures", "reapply")
    assert [name for _, name, *_ in versions(site)] == ["b"]


def test_a_type_that_an_old_version_does_not_fit_is_refused(tables):
    tables.add("items", "name", (1, "n/a"), **KEPT), tables.send("items", 1, "5")
    clean(tables.site), tables.declare("items", types={"name": "long"}, **KEPT)
    with pytest.raises(CoexistError, match="cannot take its new types"):
        tables.send("items", 1, "6")


def test_an_old_checkout_does_not_remove_it(tables):
    tables.add("items", "name", (1, "a"), retention="0s")
    old = {path: path.read_bytes() for path in (tables.site.root / "assets").iterdir()}
    with time_machine.travel(timedelta(seconds=2)):
        tables.declare("items", **KEPT)
    clean(tables.site)
    for path, content in old.items():
        path.write_bytes(content)
    with pytest.raises(CoexistError, match="under a later approval"):
        clean(tables.site)
    assert tables.site.store().history.all_files()


def test_a_new_key_in_a_quiet_table_leaves_each_row_current_once(tables):
    tables.add("items", "name", (1, "a"), retention="0s"), clean(site := tables.site)
    tables.declare("items", **KEPT), clean(site)
    site.table("items", ["name"], tables.topics["items"].name, **KEPT).rebuild()
    assert sum(end is None for *_, end in versions(site)) == 1


def test_an_expiry_that_is_killed_shows_no_wrong_past_and_is_finished(tables, monkeypatch):
    tables.add("items", "name", (1, "old"), **KEPT)
    then, site = moment(), tables.site
    tables.send("items", 1, "new"), clean(site)
    with monkeypatch.context() as patch:
        patch.setattr(history, "_whole", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            clean(site, years=11)
    with pytest.raises(HistoryUnavailable):
        rows_of(site.reader(), as_of=then)
    clean(site)
    assert [name for _, name, *_ in versions(site)] == ["new"]
