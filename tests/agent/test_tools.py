"""What an agent's tools give, and where they stop."""

import json

import pytest

from coexist_platform import CoexistError, Register, UsageError
from coexist_platform.agent import pages, reading
from coexist_platform.agent.drafting import Drafting
from coexist_platform.agent.looking import Looking
from coexist_platform.agent.planning import Planning
from coexist_platform.agent.reading import Reading
from coexist_platform.agent.session import Session
from coexist_platform.core.signature import signed
from coexist_platform.project.agent_drafts import with_drafts
from coexist_platform.project.loader import load_project
from coexist_platform.proposals.approving import approve, chosen_proposals
from coexist_platform.proposals.project_changes import chosen_changes
from tests.support.two_databases import ITEMS, TwoDatabases


@pytest.fixture
def pair(site):
    """`items` and `orders`, from the ERP alone."""
    pair = TwoDatabases(site)
    pair.erp(
        "INSERT INTO items VALUES (1, 'Eksempelkari', '11', 'NO'), (2, 'Eksempelola', '22', 'NO')"
    )
    pair.erp("INSERT INTO orders VALUES (1, 2, 'Private')")
    site.table("items", topic="erp.main.items", personal_data={"subject": "customer", "by": ["id"]})
    site.table("orders", topic="erp.main.orders")
    pair.ingest()
    return pair


@pytest.fixture
def session(pair):
    return Session(pair.site.root, "planner")


def approve_all(site):
    project, _ = with_drafts(load_project(site.root, to_review=True))
    approve(project, chosen_proposals(project, None), signed("Kari"), chosen_changes(project, None))


def edited(session, table="items", **changes):
    return json.dumps(json.loads(Drafting(session).read_table_file(table)["text"]) | changes)


def granted(site, session, **tables):
    site.resources("agents", agents={session.agent: {"tables": tables}}), approve_all(site)
    return Reading(session)


def test_an_edit_that_a_person_could_just_make_waits_for_approval(site, session):
    text = edited(session, on_truncate="apply", max_deletes_per_hour=10**6)
    review = Drafting(session).draft_table_file("items", text, "Fewer stops")
    assert [change["setting"] for change in review["changes"]] == [
        "on_truncate",
        "max_deletes_per_hour",
    ]
    assert site.spec().on_truncate == "stop"
    approve_all(site)
    assert site.spec().on_truncate == "apply"


def test_what_is_approved_is_the_draft_that_was_shown(site, session):
    Drafting(session).draft_table_file("items", edited(session, max_lag="1h"), "Shown")
    project, _ = with_drafts(load_project(site.root, to_review=True))
    Drafting(session).draft_table_file("items", edited(session, on_truncate="apply"), "Slipped in")
    approve(project, chosen_proposals(project, None), signed("Kari"))
    assert (site.spec().max_lag.seconds, site.spec().on_truncate) == (3600, "stop")
    assert "has been edited since" in str(with_drafts(site.ctx.project)[1]["items"])


@pytest.mark.parametrize("name", ["../resources/erp", "_defaults", "signers.x", "ITEMS", ""])
def test_it_writes_no_other_file(site, session, name):
    with pytest.raises(UsageError):
        Drafting(session).draft_table_file(name, edited(session), "A test")
    assert not (site.root / "assets" / "drafts").exists()


def test_a_draft_cannot_read_the_environment(session, monkeypatch):
    monkeypatch.setenv("ERP_PASSWORD", "hunter2")
    with pytest.raises(UsageError, match="cannot use an environment variable"):
        Drafting(session).draft_table_file(
            "items", edited(session, description="${ERP_PASSWORD}"), "A test"
        )


def test_a_mapping_is_tried_on_a_sample(pair, session):
    pair.crm(
        "INSERT INTO items VALUES (1, 1, 'A', '1', 47), (2, 2, 'B', 'x', 45), (3, 2, 'C', 'y', 46)"
    )
    pair.crm("INSERT INTO items (erp_no, land) SELECT no + 10, 47 FROM items")
    sources = {
        "erp": {"topic": "erp.main.items"},
        "crm": {"topic": "crm.main.items", **ITEMS, "own_key": []},
    }
    (tools := Drafting(session)).draft_table_file(
        "items", edited(session, sources=sources, types={"phone": "int"}), "A test"
    )
    erp, crm = tools.try_draft("items")["items"]
    assert (erp["rows"], erp["repeated_keys"], erp["dead_lettered"]) == (2, 0, {})
    assert (crm["rows"], crm["repeated_keys"], crm["dead_lettered"]) == (
        6,
        1,
        {"phone": 2, "country": 1},
    )


def test_a_join_is_tried_on_a_sample(session):
    join = {"table": "orders", "match": {"item": "id"}, "columns": {"note": "note"}}
    text = json.dumps({"key": ["id"], "sources": {"erp": {"from": "items", "join": [join]}}})
    (tools := Drafting(session)).draft_table_file("wide", text, "A test")
    [trial] = tools.try_draft("wide")["items"]
    assert (trial["rows"], trial["unmatched_joins"]) == (2, [{"table": "orders", "rows": 1}])
    with pytest.raises(UsageError, match="You have no draft"):
        Drafting(Session(session.root, "another")).discard_draft("wide")
    tools.discard_draft("wide")
    with pytest.raises(UsageError, match="It has no draft"):
        tools.review_draft("wide")


def test_a_trial_cannot_spell_out_a_value(session):
    def tried(**source):
        text = json.dumps({"key": ["id"], "sources": {"erp": {"from": "items", **source}}})
        Drafting(session).draft_table_file("probe", text, "A test")
        [trial] = Drafting(session).try_draft("probe")["items"]
        return trial["dead_lettered"], trial["not_tried"]

    assert tried(codes={"phone": {"11": "a"}}) == ({}, ["phone"])
    assert tried(computed={"first": "left(name, 1)"}, codes={"first": {"A": "a"}}) == (
        {},
        ["first"],
    )
    assert tried(where={"country": "NO"}) == ({}, [])
    with pytest.raises(UsageError, match="could single out a row"):
        tried(where={"phone": "11"})


def test_a_draft_is_read_as_its_file_will_be(session, monkeypatch):
    monkeypatch.setenv("ERP_PASSWORD", "hunter2")
    text = 'key: [id]\nsources: {erp: {topic: t}}\ndescription: \xa0"x\n  # ${ERP_PASSWORD}"\n'
    with pytest.raises(UsageError, match="cannot use an environment variable"):
        Drafting(session).draft_table_file("new", text, "A test")


def test_propose_drafts_a_second_sources_mapping(pair, site, session):
    pair.crm(
        "INSERT INTO items VALUES (7, 1, 'Eksempelkari', '11', 47), (8, 2, 'Eksempelola', '22', 47)"
    )
    assert Drafting(session).propose("The CRM has them too", "crm", ["items"])["drafted"] == [
        "items"
    ]
    assert list(site.ctx.project.written["items"].sources) == ["erp"]
    approve_all(site)
    assert site.spec().sources["crm"].columns["name"] == ("title",)


def test_looking_and_planning_show_no_value_and_change_nothing(site, session):
    looking, before = Looking(session), site.rows()
    plan = Planning(session).plan_erasure("customer", [1])
    assert plan["tables"][0]["rows_deleted"] == 1
    answers = [
        plan,
        looking.catalogue(),
        looking.status(),
        looking.checks("items"),
        looking.numbers("items"),
    ]
    assert "Eksempel" not in json.dumps(answers)
    ledger = site.ctx.ledger
    assert (site.rows(), ledger.erasures.all(), ledger.alerts.after(0)) == (before, [], [])


def test_a_handover_is_only_planned(pair, session):
    pair.declare(None, None)
    gates = Planning(session).plan_handover("contact", "crm")["items"]
    assert {gate["name"]: gate["passed"] for gate in gates}["reconciled"] is False


def test_a_grant_counts_once_it_is_approved_and_only_for_its_agent(site, session):
    site.resources("agents", agents={"planner": {"tables": {"items": ["country"]}}})
    with pytest.raises(UsageError, match="has no grant"):
        Reading(session).query("FROM items")
    approve_all(site)
    assert Reading(session).query("FROM items ORDER BY id")["items"][0] == {
        "id": 1,
        "country": "NO",
    }
    with pytest.raises(UsageError, match="has no grant"):
        Reading(Session(site.root, "another")).changes("items")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name FROM items",
        "SELECT id FROM items WHERE name LIKE 'E%'",
        "FROM orders",
        "FROM history.items",
        "WITH orders AS (FROM orders) FROM orders",
        "FROM query('FROM orders'), information_schema.tables",
        "FROM query_table('items'), information_schema.tables",
        "SELECT name FROM items, _coexist_inputs.input_0 USING (id)",
        "SELECT p.name FROM items, read_parquet('{file}') p",
        "FROM read_text('{root}/resources/databases.yaml')",
    ],
)
def test_a_query_reaches_nothing_beyond_the_grant(site, session, query):
    file = next((site.root / ".coexist" / "register" / "items").rglob("*.parquet"), "none")
    with pytest.raises(UsageError) as raised:
        granted(site, session, items=["country"]).query(query.format(file=file, root=site.root))
    assert "Eksempel" not in str(raised.value)


def test_each_read_is_recorded_paged_and_can_be_seen_again(pair, site, session, monkeypatch):
    monkeypatch.setattr(pages, "MOST_ITEMS", 1)
    tools = granted(site, session, items=["phone"])
    first = tools.changes("items")
    second = tools.changes("items", until=first["until"], offset=first["next_offset"])
    assert sorted(one["after"]["phone"] for one in (*first["items"], *second["items"])) == [
        "11",
        "22",
    ]
    assert (second["next_offset"], "Eksempel" in json.dumps(first)) == (None, False)

    pair.erp("UPDATE items SET phone = '33' WHERE id = 1"), pair.ingest()
    table = Register(site.root).table("items")
    assert list(table.version(seen_by="planner").to_pandas()["phone"]) == ["11", "22"]
    [change] = tools.changes("items", since=first["until"])["items"]
    assert change["after"] == {"id": 1, "phone": "33"}
    pair.erp("UPDATE items SET phone = '44' WHERE id = 1"), pair.ingest(), tools.query("FROM items")
    assert list(table.version(seen_by="planner").to_pandas()["phone"]) == ["44", "22"]


def test_an_answer_is_bounded_in_size_and_in_time(site, session, monkeypatch):
    tools = granted(site, session, items=["*"])
    answer = tools.query("SELECT repeat(name, 1000) FROM items, range(500)")
    assert len(json.dumps(answer)) < 2 * pages.MOST_CHARACTERS
    monkeypatch.setattr(reading, "_SECONDS", 0.2)
    with pytest.raises(CoexistError, match="takes too long"):
        tools.query("SELECT sum(hash(range)) FROM range(1000000000000000)")
