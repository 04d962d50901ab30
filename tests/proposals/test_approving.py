"""Nothing unapproved runs, by any way in."""

import json
from pathlib import Path

import dagster as dg
import pytest

from coexist_platform import Register, UsageError
from coexist_platform.core.signature import signed
from coexist_platform.defs.project import project_definitions
from coexist_platform.monitoring.checks.catalog import run_checks
from coexist_platform.monitoring.checks.inspection import Inspection
from coexist_platform.monitoring.status import table_statuses
from coexist_platform.project.approval import decisions_of, digest_of
from coexist_platform.project.approvals_file import read_approvals
from coexist_platform.project.loader import files_stamp, load_project
from coexist_platform.project.table_spec import TableFile
from coexist_platform.proposals.approving import approve, chosen_proposals
from coexist_platform.proposals.consequences import consequences
from tests.support.events import TOPIC, write_capture

PERSON = {"subject": "customer", "by": "id"}
ERP, CRM = {"erp": {"topic": TOPIC}}, {"crm": {"topic": "crm.public.items"}}
HOLD = {"from": "at", "for": "42 months", "year_ends": "12-31", "basis": "The law"}
DECISIONS = [
    {"redact_mentions": True},
    {"history": "10y"},
    {"key": ["name"]},
    {"key": [], "append_only": True},
    {"type": "copy_on_write"},
    {"index": {"buckets": 8}},
    {"index": {"type": "record", "global": True}, "secondary_indexes": ["name"]},
    {"expression_indexes": [{"column": "name", "function": "lower"}]},
    {"partition_by": {"column": "at", "by": "month"}},
    {"concurrency": "non_blocking"},
    {"hudi_cdc": True},
    {"compaction": {"budget": "1.5 GiB/day"}},
    {"compaction": {"max_wait": "8d"}},
    {"cleaning": {"schedule": "0 0 1 * *"}},
    {"retention": "90.5s"},
    {"erasure_deadline": "20d"},
    {"engines": ["iceberg"]},
    {"source": {"topic": "other"}},
    {"source": {"exclude": ["name"]}},
    {"source": {"columns": {"label": ["name", "navn"]}, "codes": {"label": {"1": False}}}},
    {"source": {"schema": {"id": "int", "$${NOT_SET}": "string"}}},
    {"sources": ERP | CRM},
    {"process": "sales"},
    {"parts": [{"process": "export", "rows": {"name": ["SE", True]}}]},
    {"personal_data": PERSON},
    {"personal_data": PERSON | {"blank": ["name"]}, "legal_hold": HOLD},
    {"personal_key": False},
    {"hudi_options": {"hoodie.parquet.compression.codec": "gzip"}},
]


def record(site):
    return site.root / "assets" / "approvals.jsonl"


def waiting(site):
    return list(load_project(site.root).proposals)


@pytest.mark.parametrize("edit", DECISIONS, ids=json.dumps)
def test_a_decision_takes_effect_only_once_it_is_approved_and_then_stands(site, edit):
    before = site.spec()
    site.table(approved=False, **edit)
    assert (site.spec(), waiting(site)) == (before, ["items"])
    assert not site.check("approved").passed

    after = site.approve().spec()
    assert after != before
    assert site.check("approved").passed

    site.table(approved=False)
    assert (site.spec(), waiting(site)) == (after, ["items"])


def test_every_setting_has_been_called_a_decision_or_harmless():
    decided = {"sources"} | {name for edit in DECISIONS for name in edit}
    assert TableFile.model_fields.keys() - decided == {
        *("description", "types", "on_truncate", "on_infinity", "commit_interval", "echo_wait"),
        *("max_deletes_per_hour", "max_bad_records", "max_lag", "check_schedule", "reconcile"),
        "freshness",
    }


def test_comments_formatting_and_harmless_settings_need_no_approval(site):
    (site.root / "assets" / "items.yaml").write_text(
        f"# A comment\nsources:\n  erp:\n    topic: '{TOPIC}'\nkey: id\nretention: 1w\n"
        "description: Goods\nmax_lag: 1m\nindex: bucket\n"
        'compaction: {budget: 20000 MB a day, schedule: "5 */2 * * *", max_log_files: 7}\n'
    )
    assert waiting(site) == []
    assert (site.spec().description, site.spec().compaction.schedule) == ("Goods", "5 */2 * * *")


def test_harmless_settings_apply_while_a_proposal_waits(site):
    harmless = {"max_bad_records": "12.5%", "types": {"name": "decimal(9,2)"}, "max_lag": "90s"}
    expected = site.table(compaction={"max_log_files": 7}, **harmless).spec()
    site.table()
    site.table(approved=False, compaction={"max_log_files": 7, "budget": "1 MB"}, **harmless)
    assert site.spec() == expected


def test_the_order_of_sources_is_a_decision(site):
    site.table(sources=ERP | CRM).table(approved=False, sources=CRM | ERP)
    assert (site.spec().first_source, waiting(site)) == ("erp", ["items"])


def test_the_environment_changes_no_decision_and_its_secrets_are_not_recorded(site, monkeypatch):
    monkeypatch.setenv("KEPT", "7d"), monkeypatch.setenv("SECRET", "hunter2")
    site.table(retention="${KEPT}", hudi_options={"hoodie.token": "${SECRET}"})
    monkeypatch.setenv("KEPT", "1d"), monkeypatch.setenv("SECRET", "hunter3")
    assert (site.spec().retention.days, site.spec().hudi_options) == (
        7,
        {"hoodie.token": "hunter3"},
    )
    assert "hunter" not in record(site).read_text()


def test_a_new_table_is_shown_and_runs_by_no_way_in(site, topic, tmp_path):
    site.table("fresh", topic="erp.public.fresh", approved=False)
    events = write_capture(tmp_path / "events.jsonl", [topic.insert(id=1)])
    for command in (["ingest", "fresh", "--events", events], ["compact", "fresh"]):
        assert "coexist approve fresh" in site.run(*command, expect=2).stderr
    with pytest.raises(UsageError, match="Nobody has approved it"):
        Register(site.root).table("fresh")
    assert [spec.name for spec in site.ctx.project.select(None)] == ["items"]

    assert table_statuses(site.ctx, ["fresh"])[0].state == "unapproved"
    failed = [r.check for r in run_checks(Inspection(site.ctx), "fresh") if not r.passed]
    assert failed == ["approved"]
    definitions = project_definitions(site.root)
    graph = definitions.resolve_asset_graph()
    assert "does not run" in graph.get(dg.AssetKey("fresh")).metadata["proposal"]
    shown = graph.get(dg.AssetKey("items")).metadata
    assert ("Approved by Kari" in shown["approval"], shown["approved key"]) == (True, "[id]")
    job = definitions.resolve_implicit_global_asset_job_def()
    run = job.execute_in_process(asset_selection=[dg.AssetKey("fresh")], raise_on_error=False)
    assert (run.success, run.get_asset_materialization_events()) == (False, [])


def test_an_unapproved_layout_neither_stops_the_table_nor_can_be_rebuilt_into(site, topic):
    site.ingest([topic.insert(id=1, name="a")])
    site.table(key=["name"], approved=False)
    topic.update(id=1, name="b")
    site.ingest(topic.records)
    assert site.values() == [(1, "b")]
    with pytest.raises(UsageError, match="has not been approved"):
        site.rebuild()


def test_an_edit_does_not_cut_another_tables_link(site):
    site.table(personal_data=PERSON)
    site.table("lines", personal_data=PERSON | {"through": "items"})
    site.table(approved=False)
    assert list(site.ctx.project.tables) == ["items", "lines"]
    with pytest.raises(UsageError, match="does not say which customer"):
        chosen_proposals(site.ctx.project, ["items"])


def test_linked_tables_are_approved_together(empty_site):
    empty_site.table(personal_data=PERSON, approved=False)
    empty_site.table("lines", personal_data=PERSON | {"through": "items"}, approved=False)
    with pytest.raises(UsageError, match="Approve items as well"):
        chosen_proposals(empty_site.ctx.project, ["lines"])


def test_what_was_reviewed_is_what_is_signed(site):
    project = site.table(retention="1d", approved=False).ctx.project
    site.table(retention="1s", approved=False)
    approve(project, chosen_proposals(project, None), signed("Kari"))
    assert (site.spec().retention.days, waiting(site)) == (1, ["items"])


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"key": ["name"]}, "until `coexist rebuild items` has copied its 1 row"),
        ({"retention": "1d"}, "removes history older than 1d for good"),
        ({"retention": "1d"}, "Readable 1d back; a deleted row is gone within 8d"),
        ({"personal_data": []}, "no longer removes rows of this table"),
        ({"engines": ["delta"]}, "Its delta view is published"),
        ({"sources": ERP | CRM}, "erp owns each of items until a handover"),
    ],
)
def test_what_follows_is_told(site, topic, edit, words):
    site.table(personal_data=PERSON).ingest([topic.insert(id=1, name="a")])
    ctx = site.table(approved=False, **edit).ctx
    assert words in " ".join(consequences(ctx, ctx.project.proposals["items"]))


def test_the_command_shows_asks_and_appends(site):
    earlier, stamp = (
        record(site).read_bytes(),
        files_stamp(site.table(retention="2d", approved=False).root),
    )
    assert "Pass --by" in site.run("approve", "items", expect=2).stderr
    unconfirmed = site.run("approve", "items", "--by", "Ola", expect=2)
    assert ("retention: 7d -> 2d" in unconfirmed.stdout, record(site).read_bytes()) == (
        True,
        earlier,
    )

    done = site.run("approve", "--all", "--by", "Ølá", "--reason", "Case 7", "--yes", "--json")
    [review] = json.loads(done.stdout)
    assert {"setting": "retention", "old": "7d", "new": "2d"} in review["changes"]
    assert record(site).read_bytes().startswith(earlier)
    assert files_stamp(site.root) != stamp
    first, second = json.loads(site.run("approvals", "--json").stdout)
    assert second.pop("signers") == []
    assert (second, second["by"], second["reason"]) == (review["approval"], "Ølá", "Case 7")
    assert first["digest"] != second["digest"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line.replace('"30d"', '"1s"'),
        lambda line: line.replace('"items"', '"other"'),
        lambda line: line[:40],
        lambda _: "<<<<<<< HEAD",
        lambda _: "[]",
    ],
)
def test_a_damaged_approval_counts_for_nothing_and_no_older_one_takes_its_place(site, damage):
    site.table("steady").table(retention="30d")
    *earlier, last = record(site).read_text().splitlines()
    record(site).write_text("\n".join([*earlier, damage(last)]))
    project = load_project(site.root)
    assert (list(project.tables), project.broken["items"].place) == (
        ["steady"],
        "assets/approvals.jsonl:3",
    )
    assert site.approve().spec().retention.days == 30


def test_an_approval_from_a_later_release_is_refused(site):
    record(site).write_text(record(site).read_text().replace('"format": 1', '"format": 4'))
    with pytest.raises(UsageError, match="Upgrade"):
        load_project(site.root)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_record_can_be_read_and_added_to_however_it_was_saved(site, encoding):
    site.table(source={"exclude": ["beløp"]})
    text = record(site).read_text().rstrip().replace("\n", "\r\n")
    record(site).write_bytes(text.encode(encoding))
    assert waiting(site) == []
    approvals = read_approvals(site.table("others").root)
    assert (len(approvals.all), approvals.damage) == (3, [])


def test_the_digest_is_part_of_the_stored_format(site):
    assert (
        digest_of("items", decisions_of(site.spec()))
        == "2c1509d7dfa294bde8c39c7ad2848036aba8c6565262d950fec8beaf5ec94bba"
    )


def test_the_demos_tables_are_approved_as_they_stand():
    project = load_project(Path(__file__).parents[2])
    assert (project.proposals, project.broken, len(project.tables)) == ({}, {}, 7)
