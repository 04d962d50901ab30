"""Erasure on real Hudi: every layout, ordinary maintenance, the deadline, and each way in."""

import json
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from coexist_platform import CoexistError, Register
from coexist_platform.core.signature import signed
from coexist_platform.erasure.operations import attest, finish, finish_due, verify
from coexist_platform.io import failpoints
from coexist_platform.maintenance import cleaning, deadlines
from coexist_platform.maintenance.compaction import plan_compaction
from coexist_platform.table.hudi.query_indexes import built_indexes
from coexist_platform.table.hudi.timeline import archived_instants
from tests.support.dagster import deployed
from tests.support.engines import (
    BY_SPARK,
    assert_plain_hudi,
    files_holding,
    paths_holding,
    unfinished,
    wait_for,
)
from tests.support.events import Topic
from tests.support.marks import long_except
from tests.support.people import SECRET, WITHOUT_SEVEN, People
from tests.support.replica import listed, moment, rows_of
from tests.support.site import COEXIST
from tests.support.views import view_rows

ADDRESS = f"{SECRET}@example.com"
BY_EMAIL = {"key": ["email"], "personal_data": {"subject": "customer", "by": "email"}}
GLOBAL_RECORD = {"type": "record", "global": True}
INDEXES = ["bucket", "bloom", {"type": "bloom", "global": True}, "record", GLOBAL_RECORD]
LAYOUTS = [
    *({"type": t, "index": i} for t in ("merge_on_read", "copy_on_write") for i in INDEXES),
    {"concurrency": "non_blocking"},
]


@pytest.fixture
def topic():
    return Topic({"id": "int32", "email": "string", "place": "string", "name": "string"}, ["email"])


def person(number, place="a", name="first"):
    if number == 7:
        return {"id": 7, "email": ADDRESS, "place": place, "name": f"{SECRET} {name}"}
    return {"id": number, "email": f"{number}@example.com", "place": place, "name": name}


@pytest.mark.parametrize("layout", long_except(LAYOUTS, 0, 4, 7))
def test_a_person_is_found_before_and_nowhere_after(site, spark, topic, layout):
    # Every other layout has them alone in a file group, and the rest have Hudi's change files.
    is_alone = LAYOUTS.index(layout) % 2 == 0
    site.table(partition_by="place", hudi_cdc=not is_alone, **BY_EMAIL, **layout)
    theirs = "alone" if is_alone else "a"
    site.ingest(topic.snapshot(person(7, theirs), person(8), person(9), person(10, "b")))
    then = moment()
    topic.update(**person(7, theirs, "second")), topic.update(**person(8, name="second"))
    site.ingest(topic.records)
    table, untouched = site.reader(), sorted((site.store().table.path / "b").iterdir())
    others = [[r for r in rows_of(table, as_of=t) if r["id"] != 7] for t in (then, None)]
    assert len(files_holding(site, SECRET)) >= 4
    [receipt] = site.erase(ADDRESS, now=True).receipts
    assert (receipt.state, receipt.last_search.doubts) == ("gone", ())
    assert receipt.first_search.found.keys() >= {"base_files", "footers", "journal"}
    assert files_holding(site, SECRET) == []
    assert [rows_of(table, as_of=t) for t in (then, None)] == others
    assert sorted((site.store().table.path / "b").iterdir()) == untouched
    topic.update(**person(7, theirs)), topic.update(**person(9, name="later"))
    site.ingest(topic.records)
    assert [(row[0], row[3]) for row in site.values()] == [
        (10, "first"),
        (8, "second"),
        (9, "later"),
    ]
    assert files_holding(site, SECRET) == []
    assert_plain_hudi(site, spark)


def test_blanking_clears_the_indexes_and_views_and_leaves_them_working(site, topic):
    lower = [{"column": "name", "function": "lower"}]
    site.table(
        index=GLOBAL_RECORD,
        secondary_indexes=["name"],
        expression_indexes=lower,
        engines=["iceberg", "delta"],
        personal_data={"subject": "customer", "by": "id", "blank": "name"},
    )
    topic.key = ["id"]
    site.ingest(topic.snapshot(person(7) | {"email": None}, person(8)))
    [receipt] = site.erase(7, now=True).receipts
    assert receipt.first_search.found["metadata_table"] >= 2
    assert (receipt.state, files_holding(site, SECRET)) == ("gone", [])
    assert built_indexes(site.store().table.path) == {
        "secondary_index_name",
        "expr_index_lower_name",
    }
    for engine in ("iceberg", "delta"):
        assert view_rows(site, engine)["name"].to_pylist() == [None, "first"]


def test_by_default_the_files_go_with_ordinary_maintenance(site, topic):
    site.table(retention="0s", index=GLOBAL_RECORD, **BY_EMAIL)
    site.ingest(topic.snapshot(person(7), person(8)))
    [receipt] = site.erase(ADDRESS).receipts
    assert (receipt.state, len(site.values()), site.erasing(finish_due)) == ("hidden", 1, [])
    pending = site.check("deletion_complete")
    assert (pending.passed, pending.figures["pending_erasures"]) == (True, 1)
    assert pending.figures["seconds_to_completion"] > 0
    site.compact()
    assert "Erasure 1: Gone from the register" in site.run("clean").stderr
    assert files_holding(site, SECRET) == []


def test_the_deadline_overrides_the_budget_only_for_erased_and_deleted_rows(site, topic):
    settings = {"partition_by": "place", "compaction": {"budget": "1 B/day"}, "retention": "0s"}
    settings["personal_data"] = {"subject": "customer", "by": "id", "blank": "name"}
    site.table(**settings, erasure_deadline="2h")
    site.ingest(topic.snapshot(person(7, "blanked"), person(8, "deleted"), person(9, "updated")))
    topic.delete(email="8@example.com"), topic.update(**person(9, "updated", "second"))
    site.ingest(topic.records), site.erase(7)

    def chosen():
        return sorted(c.partition for c in plan_compaction(site.ctx, site.spec()).chosen)

    assert chosen() == ["blanked", "deleted"]
    site.table(**settings, erasure_deadline="3d")
    assert chosen() == ["blanked"]  # Its deadline was set when it was requested.


def test_a_delete_from_the_source_is_followed_out_of_the_files_and_the_index(site, topic):
    site.table(index=GLOBAL_RECORD, retention="0s", **BY_EMAIL)
    site.ingest(topic.snapshot(person(7), person(8)))
    topic.delete(email=ADDRESS), site.ingest(topic.records)
    pending = site.check("deletion_complete")
    assert (pending.passed, pending.figures["pending_deletes"]) == (True, 1)
    site.compact(), site.clean()
    assert {path.parent.name for path in paths_holding(site.root, SECRET)} == {"record_index"}
    assert deadlines.pending_deletes(site.store(), site.spec()).oldest
    minutely = {"schedule": "* * * * *"}
    hurried = {"erasure_deadline": "2m", "compaction": minutely, "cleaning": minutely}
    site.table(index=GLOBAL_RECORD, retention="0s", **BY_EMAIL, **hurried).clean()
    assert files_holding(site, SECRET) == []
    assert "No deleted row is waiting" in site.check("deletion_complete").message


def test_the_command_plans_erases_and_verifies(empty_site):
    site, people = empty_site, People(empty_site)
    (site.root / "ids.txt").write_text("7\n404\n")
    plan = site.run("erase", "customer", "--file", "ids.txt", "--dry-run", expect=1).stdout
    assert "invoices: 1 row to be deleted; 1 row held, through " in plan
    assert "ids.txt, line 2: nothing in the register matches." in plan
    versions = Register(site.root).plan_erasure("customer", 7)["tables"][0]["file_versions"]
    assert [name in plan for name in versions] == [True]
    done = site.run("erase", "customer", "7", "--by", "Kari", "--json")
    assert (json.loads(done.stdout)[0]["state"], people.ids()) == ("hidden", WITHOUT_SEVEN)
    assert "(base files)" in site.run("erasures", "verify", expect=1).stderr
    assert "apart from 1 row under legal hold" in site.run("erasures", "finish", "--now").stdout
    assert (files_holding(site, SECRET), list(site.root.rglob(versions[0]))) == ([], [])
    site.run("erasures", "verify")
    with pytest.raises(CoexistError, match="Id 2: Nothing in the register matches"):
        Register(site.root).erase("customer", [70, 404], by="Ola")
    listing = json.loads(site.run("erasures", "--json").stdout)
    assert [(e["requested"]["by"], e["state"]) for e in listing] == [
        ("Kari", "gone"),
        ("Ola", "hidden"),
    ]


def test_dagster_erases_finishes_and_keeps_no_id(site, topic, tmp_path, pass_time):
    site.table(**BY_EMAIL).ingest(topic.snapshot(person(7), person(8)))
    with site.reader().changes(consumer="mailer") as changes:
        listed(changes)
    (ids := tmp_path / "ids.txt").write_text(ADDRESS)
    with deployed(site, site.root / "dagster") as dagster:
        asked = {"subject": "customer", "by": "Kari", "file": str(ids), "now": True}
        job = dagster.definitions.resolve_job_def("erase_people")
        job.execute_in_process({"ops": {"erase": {"config": asked}}}, instance=dagster.instance)
        assert (site.receipt().state, dagster.tick("erasures_due").run_requests) == ("hidden", [])
        with site.reader().changes(consumer="mailer") as changes:
            assert [change["key"] for change in listed(changes)] == [{"email": ADDRESS}]
        [request] = dagster.tick("erasures_due").run_requests
        dagster.queue("finish_erasures", request), pass_time(600)
        assert dagster.tick("erasures_due").run_requests == []
        assert dagster.launch("finish_erasures", request).success
        assert dagster.launch("verify_erasures").success
        (site.store().table.path / "copy.txt").write_text("unreadable")
        assert not dagster.launch("verify_erasures").success
    assert (site.receipt().state, files_holding(site, SECRET)) == ("gone", [])


def test_after_sigkill_at_each_step_the_next_run_goes_on(site, topic):
    site.table(**BY_EMAIL, **BY_SPARK).ingest(topic.snapshot(person(7), person(8)))
    table, command = site.store().table, ["erase", "customer", ADDRESS, "--by", "Kari", "--now"]
    for step in ("deltacommit", "compaction", "clean"):
        with subprocess.Popen([*COEXIST, *command], cwd=site.root) as process:
            wait_for(lambda step=step: table.pending(step))
            process.kill()
        command = ["erasures", "finish"]
    site.erasing(finish_due)
    assert (site.receipt().state, files_holding(site, SECRET)) == ("gone", [])
    assert [change[0] for change in site.changes()] == ["insert"]
    assert len(site.values()) == site.store().checkpoint().rows == 1


@pytest.mark.parametrize(
    "point", [None, "write.returned", "cleaning.requested", "cleaning.deleted"]
)
def test_hudi_carries_on_from_an_erasure_that_needed_no_spark(
    site, spark, topic, monkeypatch, point
):
    site.table(**BY_EMAIL, index={"buckets": 1}).ingest(topic.snapshot(*map(person, (7, 8, 9))))
    (
        topic.update(**person(8, name="second")),
        site.ingest(topic.records),
        site.compact(everything=True),
    )
    first, path = site.store().table.last_commit().instant, str(site.store().table.path)
    topic.update(**person(9, name="second")), site.ingest(topic.records)
    second = site.store().table.last_commit().instant
    site.erase(ADDRESS)
    if point:
        (site.root / point).write_text("SIGKILL 0")
        site.run("erasures", "finish", "--now", env={failpoints.VARIABLE: site.root}, expect=-9)
    else:
        monkeypatch.setattr(site, "spark", lambda: pytest.fail("It needs no Spark."))
    assert site.erasing(finish, now=True)[0].receipts[0].state == "gone"
    monkeypatch.undo()
    assert files_holding(site, SECRET) == []
    site.clean()
    assert unfinished(site) == []

    read = spark().read.format("hudi")
    times = {row.id: row._hoodie_commit_time for row in read.load(path).collect()}
    assert times == {8: first, 9: second}
    with pytest.raises(Exception, match="Cleaner cleaned up"):
        read.option("as.of.instant", first).load(path).collect()
    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 2)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 2)
    for name in "ab" if point is None else ():
        topic.update(**person(8, name=name)), site.ingest(topic.records)
        (
            site.compact(everything=True),
            site.table(**BY_EMAIL, index={"buckets": 1}, retention="0s").clean(),
        )
    assert point or "clean" in {i.action for i in archived_instants(site.store().table.path)}
    assert_plain_hudi(site, spark)


@pytest.mark.parametrize("layout", long_except([LAYOUTS[4], LAYOUTS[5], LAYOUTS[10]], 0))
def test_a_mention_is_redacted_from_what_spark_wrote(site, spark, topic, layout):
    indexed = {"secondary_indexes": "name"} if layout.get("index") == GLOBAL_RECORD else {}
    site.table("people", topic="people", **BY_EMAIL)
    (people := Topic(topic.columns, ["email"], "people")).snapshot(person(7))
    site.ingest(people.records, "people")
    layout = {"hudi_cdc": "concurrency" not in layout} | layout
    site.table(key=["email"], redact_mentions=True, **layout, **indexed)
    site.ingest(topic.snapshot(person(8, name=f"For {ADDRESS}"), person(9)))
    topic.update(**person(9, name=f"To {ADDRESS.upper()}")), site.ingest(topic.records)
    [receipt] = site.erase(ADDRESS, now=True).receipts
    assert (receipt.state, files_holding(site, SECRET)) == ("gone", [])
    assert [row[3] for row in site.values()] == ["For [erased]", "To [erased]"]
    assert_plain_hudi(site, spark)


def test_a_rebuild_brings_nobody_back_and_takes_the_files_with_it(site, topic):
    site.table(**BY_EMAIL).ingest(topic.snapshot(person(7), person(8)))
    site.erase(ADDRESS)
    site.table(**BY_EMAIL, type="copy_on_write").rebuild()
    site.erasing(finish_due)
    assert (site.receipt().state, len(site.values()), files_holding(site, SECRET)) == (
        "gone",
        1,
        [],
    )


def test_kafkas_copy_is_verified_from_the_topic(site, servers, name):
    topic = Topic(name=name)
    servers.create_topic(name)
    servers.attach(site.table(topic=name, personal_data={"subject": "customer", "by": "id"}))
    servers.produce(
        [topic.insert(id=8, name="7"), topic.insert(id=7), topic.insert(id=9, name="7")]
    )
    site.catch_up()

    def copy():
        return site.erasing(verify)[0].receipts[0].copies[f"kafka:{name}"]

    first = site.erase(7, now=True).receipts[0].copies[f"kafka:{name}"]
    assert (first.status, "partition 0, offset 1" in first.detail) == ("outstanding", True)
    site.erasing(attest, [1], [f"kafka:{name}"], signed("Ola"))
    assert copy().status == "outstanding"
    for deletion in servers.admin.delete_records([TopicPartition(name, 0, 2)]).values():
        deletion.result()
    assert copy().status == "verified"
    servers.produce([topic.append(None, b"unreadable")])
    assert (copy().status, "cannot be decoded" in copy().detail) == ("outstanding", True)


def test_records_are_deleted_once_every_table_and_group_has_read_them(site, servers, name):
    topic, group = Topic(name=name), Consumer(servers.kafka | {"group.id": name})
    servers.create_topic(name)
    site.table(topic=name, personal_data={"subject": "customer", "by": "id"})
    servers.let_delete(site, "coexist")
    servers.produce([topic.insert(id=8), topic.insert(id=7), topic.insert(id=9)]), site.catch_up()
    servers.produce([topic.insert(id=10)])

    def finished():
        copy = site.erasing(finish)[0].receipts[0].copies[f"kafka:{name}"]
        return copy.status, group.get_watermark_offsets(TopicPartition(name, 0))[0]

    with closing(group):
        group.commit(offsets=[TopicPartition(name, 0, 1)], asynchronous=False)
        site.erase(7, now=True)
        assert finished() == ("outstanding", 1)
        assert f"group {name}" in site.receipt().copies[f"kafka:{name}"].detail
        group.commit(offsets=[TopicPartition(name, 0, 4)], asynchronous=False)
        site.table("proposed", topic=name, approved=False)
        assert finished() == ("outstanding", 1)
        (site.root / "assets" / "proposed.yaml").unlink()
        site.erasing(verify)
        assert site.receipt().copies[f"kafka:{name}"].status == "outstanding"
        assert finished() == ("verified", 3)
    site.catch_up()
    assert sorted(row[0] for row in site.values()) == [8, 9, 10]


def test_a_mention_that_is_still_in_kafka_is_redacted_when_it_comes(site, topic, servers, name):
    notes = Topic(name=name)
    site.table(**BY_EMAIL).ingest(topic.snapshot(person(7)))
    (
        servers.create_topic(name),
        servers.attach(site.table("notes", topic=name, redact_mentions=True)),
    )
    servers.produce([notes.insert(id=1)]), site.catch_up("notes")
    servers.produce([notes.insert(id=2, name=f"{ADDRESS} asks to be erased")])
    [receipt] = site.erase(ADDRESS, now=True).receipts
    assert (receipt.tables["notes"].mentions["name"].redacted, receipt.mention_search.unread) == (
        1,
        (),
    )
    assert receipt.copies[f"kafka:{name}"].status == "outstanding"
    site.catch_up("notes")
    assert (site.values("notes")[1], files_holding(site, SECRET)) == (
        (2, "[erased] asks to be erased"),
        [],
    )
