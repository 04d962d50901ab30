"""Whose write applies, what is an echo, and what is a conflict."""

import json
import random

import pytest

from coexist_platform import UsageError
from coexist_platform.core.errors import TableStopped
from coexist_platform.monitoring.doctor import diagnose
from tests.support.events import UNAVAILABLE
from tests.support.replica import Replica, rows_of


def test_each_owner_changes_only_its_own_columns(site, systems):
    systems.hand_over("contact")
    systems.crm.update(1, telephone="22"), systems.erp.update(1, name="Ås AS")
    systems.ingest(systems.crm, systems.erp)
    assert (site.values(), systems.conflicts()) == ([(1, "Ås AS", "22", "NO")], [])
    changes = site.reader().changes(images=True).to_pandas()
    assert list(changes["source"]) == ["erp", "crm", "erp"]


def test_another_sources_write_is_kept_with_both_values_and_fails_the_check(site, systems):
    systems.crm.update(1, telephone="22"), systems.ingest()
    assert systems.conflicts() == [("crm", "update", 1, {"phone": "22"}, {"phone": "11"})]
    assert (site.values(), site.check("ownership").passed) == ([(1, "Ås", "11", "NO")], True)
    systems.declare(echo_wait="0s")
    result = site.check("ownership")
    assert (result.passed, result.message[:26]) == (False, "1 conflict, written by crm")


@pytest.mark.parametrize("first", ["erp", "crm"])
def test_echoes_settle_whether_they_lead_or_trail(site, systems, first):
    for system, name in ((systems.erp, "phone"), (systems.crm, "telephone")):
        system.insert(2, "New", "1", "NO"), system.insert(3, "Brief", "1", "NO")
        for phone in "234":
            system.update(1, **{name: phone}), system.update(2, **{name: phone})
        system.delete(3)
    for system in sorted(systems.all, key=lambda system: system.name != first):
        for records in range(len(system.topic.records) + 1):
            systems.step(system, records)
    assert site.values() == [(1, "Ås", "4", "NO"), (2, "New", "4", "NO")]
    assert (systems.conflicts(), list(site.root.rglob("conflicts-*"))) == ([], [])


def test_a_stray_write_is_still_shown_after_it_has_been_overwritten(systems):
    systems.crm.update(1, telephone="stray"), systems.crm.update(1, telephone="11")
    systems.ingest()
    assert [conflict[3] for conflict in systems.conflicts()] == [{"phone": "stray"}]


def test_going_back_to_an_old_value_is_no_echo(systems):
    systems.erp.update(1, phone="22"), systems.crm.update(1, telephone="22")
    systems.crm.update(1, telephone="11"), systems.ingest()
    assert [conflict[3] for conflict in systems.conflicts()] == [{"phone": "11"}]


def test_a_row_moves_between_scopes_by_the_owner_of_the_scope_that_it_leaves(site, systems):
    systems.hand_over("export")
    systems.crm.update(1, country="SE"), systems.ingest()
    assert (site.values()[0][3], len(systems.conflicts())) == ("NO", 1)
    systems.erp.update(1, country="SE", name="Moved"), systems.ingest()
    assert (site.values(), systems.conflicts()) == ([(1, "Moved", "11", "SE")], [])
    systems.crm.update(1, title="Theirs now"), systems.erp.update(1, country="NO")
    systems.ingest()
    assert site.values() == [(1, "Theirs now", "11", "SE")]
    assert systems.conflicts() == [("erp", "update", 1, {"country": "NO"}, {"country": "SE"})]


def test_a_row_with_two_owners_is_deleted_only_by_the_owner_of_the_row(site, systems):
    systems.hand_over("contact")
    systems.crm.delete(1), systems.ingest()
    assert (len(site.values()), systems.conflicts()[0][:3]) == (1, ("crm", "delete", 1))
    systems.erp.delete(1), systems.ingest()
    assert (site.values(), systems.conflicts()) == ([], [])


def test_an_owners_values_that_come_before_their_row_are_not_lost(site, systems):
    systems.hand_over("contact")
    systems.crm.insert(2, "New", "1", "NO"), systems.crm.update(2, telephone="2")
    systems.ingest()
    systems.erp.insert(2, "New", "1", "NO"), systems.erp.update(2, phone="2"), systems.ingest()
    assert (site.values()[1], systems.conflicts()) == ((2, "New", "2", "NO"), [])


@pytest.mark.parametrize("seed", range(6))
def test_faithful_copying_leaves_no_conflict_whichever_source_is_ahead(site, systems, seed):
    """New rows and names are copied to the CRM. Phones are changed only there."""
    dice = random.Random(seed)
    systems.hand_over("contact")
    read = {system: len(system.topic.records) for system in systems.all}
    for n in range(100, 124):
        job, key = dice.choice(["add", "rename", "phone", "phone"]), max(systems.erp.rows)
        if job == "add":
            for system in systems.all:
                system.insert(n, f"name {n}", f"phone {n}", "NO")
        elif job == "rename":
            systems.erp.update(key, name=f"name {n}"), systems.crm.update(key, title=f"name {n}")
        else:
            systems.crm.update(key, telephone=f"phone {n}")
    while behind := [system for system in read if read[system] < len(system.topic.records)]:
        read[system := dice.choice(behind)] += dice.randint(1, 9)
        systems.step(system, read[system])
    assert systems.conflicts() == []
    assert site.values() == [tuple(row.values()) for row in systems.crm.rows.values()]


def test_a_snapshot_mends_what_its_source_owns_and_writes_nothing_else(site, systems):
    systems.hand_over("contact")
    systems.crm.rows[1] |= {"title": "Stale", "telephone": "22"}
    systems.crm.snapshot(), systems.ingest()
    assert (site.values(), systems.conflicts()) == ([(1, "Ås", "22", "NO")], [])


def test_an_unchanged_large_value_is_no_write(site, systems):
    systems.erp.topic.send("u", systems.erp.rows[1], {"id": 1, "name": UNAVAILABLE, "phone": "2"})
    systems.ingest()
    assert site.values() == [(1, "Ås", "2", None)]


def test_without_a_before_image_only_a_sole_owners_update_is_taken(site, systems):
    systems.erp.topic.update(**systems.erp.rows[1] | {"name": "Sole"}), systems.ingest()
    systems.hand_over("contact")
    systems.erp.topic.update(**systems.erp.rows[1] | {"name": "Shared"}), systems.ingest()
    [letter] = site.letters()
    assert (site.values()[0][1], letter.source) == ("Sole", "erp")
    assert "REPLICA IDENTITY FULL" in letter.cause
    assert any("logs whole rows is not known" in f.message for f in diagnose(site.ctx))


def test_a_repeat_from_either_source_counts_once_whatever_the_others_log_says(site, systems):
    systems.hand_over("contact")
    sent = [systems.crm.update(1, telephone=p) for p in "23"], [systems.erp.update(1, phone="9")]
    systems.ingest(), site.clean_journal()
    before = site.changes(), systems.conflicts()
    systems.crm.topic.redeliver(sent[0]), systems.erp.topic.redeliver(sent[1]), systems.ingest()
    assert (site.changes(), systems.conflicts()) == before


def test_one_sources_retention_does_not_make_the_others_late_change_look_old(site, systems):
    late = systems.crm.topic.source()
    systems.hand_over("customers")
    systems.crm.update(1, title="Now"), systems.ingest(), systems.erp.update(1, name="Now")
    systems.ingest()
    horizon = site.store().journal.horizon()
    with (store := site.store()).tidying() as lease:
        horizon.but(sequence=1, source_times_ms={"erp": 10**13}).write(store.journal.folder, lease)
    systems.crm.topic.send("c", after={"no": 5}, source=late), systems.ingest()
    assert [row[0] for row in site.values()] == [1, 5]


def test_a_failed_commit_leaves_no_conflict_twice(site, systems):
    systems.crm.update(1, telephone="22")
    site.memory["items"].fail_next_commit = True
    with pytest.raises(OSError, match="No space"):
        systems.ingest()
    assert systems.conflicts() == []
    systems.ingest()
    assert len(systems.conflicts()) == 1


def test_a_person_keeps_the_registers_values_or_takes_theirs(site, systems):
    systems.erp.insert(3, "Goes", None, None), systems.crm.insert(3, "Goes", None, None)
    systems.crm.update(1, telephone="22"), systems.crm.update(1, title="Unwanted")
    systems.crm.insert(2, "Born", None, "NO"), systems.crm.delete(3), systems.ingest()
    systems.erp.update(1, country="DK"), systems.ingest()
    (replica := Replica()).follow(site.reader(), "copy", images=True)
    assert (systems.resolve("register", 2), systems.resolve("theirs")) == (1, 3)
    assert (site.values(), systems.conflicts()) == (
        [(1, "Ås", "22", "DK"), (2, "Born", None, "NO")],
        [],
    )
    replica.follow(site.reader(), "copy", images=True)
    assert (replica.rows, site.store().checkpoint().rows) == (rows_of(site.reader()), 2)
    with pytest.raises(UsageError, match="Conflict 1 of items: It is not open"):
        systems.resolve("theirs", 1)


def test_a_truncate_is_dead_lettered_and_a_misspelt_part_stops_the_table(site, systems):
    systems.erp.topic.truncate(), systems.ingest()
    assert (len(site.values()), "--source erp" in site.letters()[0].cause) == (1, True)
    systems.declare(parts=[{"process": "contact", "columns": ["phon"]}])
    systems.crm.update(1, telephone="2")
    with pytest.raises(TableStopped, match="Did you mean `phone`"):
        systems.ingest()
    assert not site.check("flowing").passed


def test_a_new_key_takes_the_other_owners_columns_with_it(site, systems):
    systems.hand_over("contact")
    systems.crm.update(1, telephone="22"), systems.ingest()
    header = [("__debezium.oldkey", json.dumps({"id": 1}).encode())]
    row = systems.erp.rows[1] | {"id": 5}
    systems.erp.delete(1), systems.erp.topic.send("c", after=row, headers=header), systems.ingest()
    assert site.values() == [(5, "Ås", "22", "NO")]


def test_the_late_echo_of_an_insert_does_not_undo_a_move_between_scopes(site, systems):
    systems.hand_over("export")
    for system in systems.all:
        system.insert(2, "Bø", "22", "NO"), system.update(2, country="SE")
    systems.ingest()
    assert (site.values()[1], systems.conflicts()) == ((2, "Bø", "22", "SE"), [])


def test_values_of_a_row_that_its_source_has_withdrawn_wait_for_nothing(site, systems):
    systems.hand_over("contact")
    systems.crm.insert(2, "Bø", "withdrawn", "NO"), systems.crm.delete(2), systems.ingest()
    systems.erp.insert(2, "Bø", "22", "NO"), systems.ingest()
    assert (site.values()[1][2], systems.conflicts()) == ("22", [])


def test_a_conflict_whose_row_has_gone_says_so(systems):
    systems.crm.update(1, telephone="22"), systems.ingest(), systems.erp.delete(1), systems.ingest()
    assert systems.conflicts() == [("crm", "unmatched", 1, {"phone": "22"}, None)]


def test_a_part_that_is_carved_out_later_stays_with_its_owner(site, systems):
    systems.declare(parts=[], process="all")
    systems.hand_over("all"), systems.crm.update(1, title="Theirs"), systems.ingest()
    systems.declare(parts=[{"process": "calls", "columns": "phone"}], process="all")
    systems.crm.update(1, telephone="22"), systems.erp.update(1, phone="stray"), systems.ingest()
    assert (site.values()[0][2], systems.conflicts()[0][0]) == ("22", "erp")


def test_a_letter_from_before_a_handover_is_not_judged_by_todays_owner(site, systems):
    systems.mapping["codes"] = {"country": {"NO": "NO"}}
    systems.declare(), systems.crm.update(1, country="DK"), systems.ingest()
    systems.hand_over("customers")
    systems.mapping["codes"]["country"]["DK"] = "DK"
    systems.declare()
    assert (site.replay()["open"], site.values()[0][3]) == (1, "NO")
