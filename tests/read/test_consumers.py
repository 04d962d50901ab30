import shutil
from contextlib import suppress
from copy import deepcopy

import pytest

from coexist_platform import CoexistError, HistoryUnavailable
from coexist_platform.table.journal import files
from tests.support.replica import Replica, listed, moment, rows_of


@pytest.fixture
def change(site, topic):
    def change(number, name="x"):
        topic.update(id=number, name=name)
        site.ingest(topic.records)

    change(1)
    return change


def take(site, consumer="report", **choices):
    with site.reader().changes(consumer=consumer, **choices) as changes:
        return [(c["key"]["id"], c["snapshot"]) for c in listed(changes)]


def test_a_new_consumer_gets_a_snapshot_and_then_each_change_once(site, change):
    with site.reader().changes(consumer="report") as changes:
        change(2)
        assert ([c["key"] for c in listed(changes)], changes.is_snapshot) == ([{"id": 1}], True)
    assert (take(site), take(site)) == ([(2, False)], [])
    assert take(site, "other") == [(1, True), (2, True)]


def test_the_cursor_stays_unless_all_was_taken_and_the_block_ended_well(site, change, monkeypatch):
    monkeypatch.setattr(files, "_ROW_GROUP", 1)
    take(site)
    change(2)
    change(3)
    table = site.reader()
    listed(table.changes(consumer="report"))
    with table.changes(consumer="report"):
        pass
    with table.changes(consumer="report") as changes:
        next(changes.to_batches())
    with suppress(KeyError), table.changes(consumer="report") as changes:
        listed(changes)
        raise KeyError
    assert take(site) == [(2, False), (3, False)]


def test_two_readers_cannot_share_a_name(site, change):
    with (
        site.reader().changes(consumer="report"),
        pytest.raises(CoexistError, match="already reading"),
    ):
        take(site)
    assert take(site) == [(1, True)]


def test_a_check_warns_and_then_a_stranded_cursor_is_refused_until_resync(site, change, pass_time):
    take(site)
    pass_time(30 * 86_400)
    assert site.check("consumers").passed
    change(2)
    pass_time(3 * 86_400)
    assert site.check("consumers").passed
    pass_time(86_400)
    warning = site.check("consumers")
    assert (warning.passed, "report has left changes unread for 4 d" in warning.message) == (
        False,
        True,
    )

    site.clean_journal(gone_by=moment().replace(year=2999))
    with pytest.raises(HistoryUnavailable, match=r"past retention.*consumers reset report items"):
        take(site)
    assert "past retention" in site.check("consumers").message
    assert take(site, resync=True) == [(1, True), (2, True)]
    assert site.check("consumers").passed


def test_a_cursor_that_has_read_everything_outlives_the_journal(site, change):
    take(site)
    site.clean_journal(gone_by=moment())
    change(2)
    assert take(site) == [(2, False)]


@pytest.mark.parametrize("images", [False, True])
def test_retention_passing_a_read_under_way_is_an_error_and_no_short_answer(site, change, images):
    take(site)
    change(2)
    gone_by = moment()
    change(3)
    with site.reader().changes(consumer="report", images=images) as changes:
        site.clean_journal(gone_by)
        with pytest.raises(HistoryUnavailable, match="while they were being read"):
            listed(changes)


@pytest.mark.parametrize("changes_since", [0, 1, 2])
def test_a_restored_table_does_not_pass_for_the_one_that_was_read(
    site, topic, change, tmp_path, changes_since
):
    journal, backup = site.store().journal.folder, deepcopy(site.memory["items"])
    shutil.copytree(journal, tmp_path / "backup")
    change(2)
    take(site)
    version = site.reader().version()
    shutil.rmtree(journal)
    shutil.copytree(tmp_path / "backup", journal)
    vars(site.memory["items"]).update(vars(backup))
    topic.records.pop()
    for number in range(changes_since):
        change(10 + number)
    with pytest.raises(HistoryUnavailable, match="restored or made anew"):
        take(site)
    with pytest.raises(HistoryUnavailable, match="restored or made anew"):
        site.reader().version(seen_by="report")
    with pytest.raises(HistoryUnavailable, match="restored or made anew"):
        version.to_pandas()


def test_a_key_may_widen_but_one_that_would_no_longer_match_needs_a_resync(site, topic, change):
    take(site)
    topic.columns["id"] = "int64"
    change(1, "wider")
    assert take(site) == [(1, False)]
    site.table(types={"id": "string"})
    change(1, "text")
    with pytest.raises(HistoryUnavailable, match="`id` has a new type"):
        take(site)


def test_what_a_consumer_saw_can_be_seen_again(site, change):
    table, replica = site.reader(), Replica()
    before = moment()
    replica.follow(table, "agent")
    change(1, "unseen on tuesday")
    tuesday = moment()
    wednesdays = table.snapshot(consumer="agent", key=1)
    change(1, "never seen")
    with pytest.raises(CoexistError):
        table.snapshot(consumer="agent", columns=["misspelt"])
    assert rows_of(table.version(seen_by="agent", as_of=tuesday)) == replica.rows
    assert table.version(seen_by="agent").to_pandas().equals(wednesdays)
    with pytest.raises(CoexistError, match="had not read items by"):
        table.version(seen_by="agent", as_of=before)
    with pytest.raises(CoexistError, match="Did you mean `agent`"):
        table.version(seen_by="agnt")


@pytest.mark.parametrize("name", ["../../x", "a'; DROP TABLE reads; --", "blå rapport"])
def test_a_name_is_only_text(site, change, name):
    assert (take(site, name), take(site, name)) == ([(1, True)], [])


@pytest.mark.parametrize(
    "call",
    [
        {"consumer": ""},
        {"consumer": "a\n"},
        {"consumer": "a", "since": "2030-01-01"},
        {"resync": True},
    ],
)
def test_a_wrong_call_is_refused(site, change, call):
    with pytest.raises(CoexistError):
        site.reader().changes(**call)
