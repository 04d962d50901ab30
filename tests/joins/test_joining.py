"""A joined table follows its inputs, and its own definition."""

import json
import shutil
import signal
from datetime import UTC, datetime

import pytest

from coexist_platform import CoexistError, Register, UsageError
from coexist_platform.core.reporter import Reporter
from coexist_platform.ingest import join_ingest
from coexist_platform.io import failpoints
from coexist_platform.monitoring.status import table_statuses
from coexist_platform.proposals.approving import chosen_proposals
from coexist_platform.repair.resnapshot import resnapshot
from coexist_platform.table import writes
from tests.support.parties import ADDRESS, EMAIL, SOURCE, Parties
from tests.support.site import Site


def written_since(erp, sequence):
    store = erp.site.store("customers")
    entries = store.journal.entries(store.checkpoint(), after=sequence).to_pylist()
    return [(entry["op"], entry["key"]) for entry in entries]


def ingest_inputs(erp):
    for name, topic in erp.topics.items():
        erp.site.ingest(topic.records, name)


def test_each_root_row_gets_the_first_match_of_each_join(erp):
    assert erp.site.values("customers") == [
        (1, "Ada", "Oslo", "NO", "ada@example.org", None, "Ada, Oslo", 500),
        (2, "Bo", None, None, None, None, None, 700),
    ]


def test_a_child_that_moves_changes_both_parents_and_nobody_else(erp):
    erp.put("party", 3, "Cy", True).commit()
    erp.ingest()
    erp.put("address", 10, party=2).commit()
    erp.ingest()
    assert erp.joined("city", "land") == [("Lund", "SE"), ("Oslo", "NO"), (None, None)]
    assert sorted(written_since(erp, 3)) == [("update", "1"), ("update", "2")]


def test_a_change_that_the_result_does_not_show_writes_nothing(erp):
    erp.put("address", 11, city="Malmö").put("contact", 21, 1, "fax", "1").commit()
    erp.ingest()
    assert written_since(erp, 2) == []
    assert erp.site.check("lag", "customers").message == "Caught up."


def test_a_version_starts_when_the_source_made_the_change_that_touched_it(erp):
    erp.put("country", 1, "DK").commit()
    erp.put("party", 2, "Bob").commit()
    erp.ingest()
    times = [
        {e["key"]: e["source_time_ms"] for e in s.journal.entries(s.checkpoint()).to_pylist()}
        for s in map(erp.site.store, ("customers", "country", "party"))
    ]
    assert (
        times[0] == {"1": times[1]["1"], "2": times[2]["2"]} != dict.fromkeys("12", times[2]["2"])
    )


def test_an_input_without_rows_joins_as_nulls_until_it_has_some(empty_site):
    erp = Parties(empty_site)
    erp.declare()
    erp.put("party", 1, "Ada", True, 5).put("party", 2, "Bo", True, 7).commit()
    erp.ingest()
    assert erp.joined() == erp.afresh()
    erp.seed().ingest()
    assert erp.joined() == erp.afresh()


@pytest.mark.parametrize(
    ("order", "city"),
    [("rank", "Oslo"), ("rank desc", "Lund"), ("rank DESC NULLS FIRST", "Bodø"), ([], "Bodø")],
)
def test_first_by_orders_as_sql_does_and_the_key_settles_ties(erp, order, city):
    erp.put("address", 9, 1, None, "Bodø").commit()
    erp.declare("places", {"from": "party", "join": [ADDRESS | {"first_by": order}]})
    erp.ingest()
    assert erp.joined("city", table="places")[0] == (city,)


def test_a_joined_table_can_be_an_input_and_a_table_can_be_joined_to_itself(erp):
    owner = {"table": "customers", "match": {"id": "party"}, "columns": {"owner": "label"}}
    first = ADDRESS | {"match": {"party": "party"}, "columns": {"main": "city"}}
    erp.declare("places", {"from": "address", "join": [owner, first]})
    erp.ingest()
    erp.put("address", 10, city="Bergen").commit()
    erp.ingest()
    assert erp.joined("owner", "main", table="places") == [("Ada, Bergen", "Bergen")] * 2


def test_an_approved_change_to_the_join_makes_every_row_anew(erp, monkeypatch):
    monkeypatch.setattr(writes, "_BYTES_PER_COMMIT", 1)
    erp.declare(
        source=SOURCE | {"where": {"name": "Ada"}, "join": [ADDRESS | {"first_by": "id desc"}]},
        approved=False,
    )
    shown = erp.site.run("approve", "customers", "--dry-run").stdout
    assert "Every row is joined anew" in shown
    erp.site.catch_up("customers")
    assert len(erp.joined()) == 2
    erp.site.approve().catch_up("customers")
    assert erp.joined() == [(1, "Ada", "Lund", None, None, None, "Ada, Lund", 500)]
    assert erp.site.store("customers").checkpoint().rows == 1


def test_a_column_may_go_and_come_back_with_another_type(empty_site):
    erp = Parties(empty_site).seed()
    for computed in ({"x": "credit * 2"}, {}, {"x": "upper(name)"}):
        erp.declare(source={"from": "party", "computed": computed})
        erp.ingest()
    assert erp.joined("x") == [("ADA",), ("BO",)]


def test_under_another_key_than_the_roots_a_row_may_take_one_that_is_freed(erp):
    erp.declare("names", {"from": "party"}, key=["name"])
    erp.ingest()
    erp.put("party", 2, "Cy").put("party", 1, "Bo").commit()
    erp.ingest()
    assert erp.joined("name", "id", table="names") == [("Bo", 1), ("Cy", 2)]
    erp.put("party", 2, "Bo").commit()
    with pytest.raises(CoexistError, match="so one would be lost"):
        erp.ingest()


def test_it_starts_anew_when_retention_has_taken_changes_that_it_had_not_read(erp):
    erp.delete("party", 2).put("address", 10, city="Bergen").commit()
    ingest_inputs(erp)
    erp.site.clean_journal(datetime.now(UTC), "party")
    erp.site.catch_up("customers")
    assert erp.joined() == erp.afresh()


def test_it_starts_anew_when_an_input_was_restored_and_has_grown_since(erp, tmp_path):
    store = erp.site.store("party")
    folders = {store.table.path: tmp_path / "table", store.journal.folder: tmp_path / "journal"}
    for folder, backup in folders.items():
        shutil.copytree(folder, backup)
    erp.put("party", 3, "Lost", True).commit()
    erp.ingest()
    for folder, backup in folders.items():
        shutil.rmtree(folder)
        shutil.copytree(backup, folder)
    del erp.topics["party"].records[-1]
    erp.database.execute("DELETE FROM party WHERE id = 3")
    erp.put("party", 4, "Di", True).put("party", 5, "Ed", True).commit()
    erp.ingest()
    assert erp.joined() == erp.afresh()


def test_resnapshot_joins_it_anew_without_a_connector(erp):
    erp.delete("party", 2).commit()
    ingest_inputs(erp)
    done = resnapshot(erp.site.ctx, erp.site.spec("customers"), 10, Reporter())
    assert (done.rows_sent, done.rows_removed, erp.joined()) == (1, 1, erp.afresh())


def test_the_index_of_one_ingest_stays_true_while_another_takes_a_turn(erp):
    site = erp.site
    ours = join_ingest.JoinIngest(site.ctx, site.spec("customers"))
    for turn, party in enumerate((2, 1, 2, 1)):
        erp.put("address", 30 + turn, party, 0, f"City {turn}").commit()
        erp.put("party", 3 - party, f"Name {turn}").commit()
        ingest_inputs(erp)
        site.catch_up("customers") if turn == 1 else ours.step()
        assert erp.joined() == erp.afresh()


@pytest.mark.parametrize("point", ["ingest.journaled", "ingest.committed"])
@pytest.mark.parametrize("is_anew", [False, True])
def test_each_change_counts_once_across_a_kill(erp, point, is_anew):
    erp.put("address", 10, party=2).delete("party", 1).commit()
    ingest_inputs(erp)
    if is_anew:
        erp.declare(source=SOURCE | {"where": {"active": [True, None]}})
    (erp.site.root / point).write_text("SIGKILL 0")
    killing = {failpoints.VARIABLE: str(erp.site.root)}
    erp.site.run("ingest", "customers", env=killing, expect=-signal.SIGKILL)
    erp.site.catch_up("customers")
    assert erp.joined() == erp.afresh()
    assert sorted(op for op, *_ in erp.site.changes("customers")[2:]) == ["delete", "update"]


def test_a_row_that_cannot_be_stored_stops_the_table_until_it_is_mended(erp):
    erp.declare(source=SOURCE | {"codes": {"land": {"NO": "Norway"}}})
    erp.ingest()
    erp.put("country", 1, "XX").put("party", 2, "Bob").commit()
    with pytest.raises(CoexistError, match="`land` is not among its `codes`"):
        erp.ingest()
    assert erp.joined("name", "land") == [("Ada", "Norway"), ("Bo", None)]
    assert not erp.site.check("flowing", "customers").passed
    erp.put("country", 1, "NO").commit()
    erp.ingest()
    assert erp.joined("name", "land") == [("Ada", "Norway"), ("Bob", None)]


def test_status_and_the_lag_check_count_the_changes_that_it_has_not_taken(erp, pass_time):
    erp.put("party", 2, "Bob").commit()
    ingest_inputs(erp)
    [status] = table_statuses(erp.site.ctx, ["customers"])
    assert (status.state, status.lag_records) == ("behind", 1)
    assert erp.site.check("lag", "customers").passed
    pass_time(3600)
    assert not erp.site.check("lag", "customers").passed
    erp.site.catch_up("customers")
    checks = json.loads(erp.site.run("check", "customers", "--json").stdout)
    assert [check for check in checks if not check["passed"]] == []


def test_it_is_queried_like_any_table(erp):
    query = "SELECT c.city FROM customers c JOIN party USING (id) WHERE credit = 5"
    assert Register(erp.site.root).sql_batches(query).read_all().to_pylist() == [{"city": "Oslo"}]


def test_an_input_cannot_be_dropped_and_takes_no_events_for_the_join(erp):
    said = erp.site.run("drop", "country", "--by", "Kari", "--yes", expect=1).stderr
    assert "assets/customers.yaml depends on it, by `from` or `join`" in said
    with pytest.raises(UsageError, match="takes no events of its own"):
        erp.site.ingest_file(erp.file(), "customers")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"from": "prty"}, "`prty`, which is no table. Did you mean `party`"),
        ({"from": "places"}, "joined from itself"),
        ({"from": "party", "topic": "a"}, "either `topic`, or `from`"),
        ({"topic": "a", "computed": {"b": "1"}}, "work on register tables"),
        ({"from": "party", "join": [EMAIL, EMAIL]}, "`email` is given twice"),
        (
            {"from": "party", "join": [EMAIL | {"match": {"party": "address.id"}}]},
            "Join `address` first",
        ),
        ({"from": "party", "join": [EMAIL | {"first_by": "id; --"}]}, "Write each as in SQL"),
        ({"from": "party", "join": [EMAIL | {"columns": {"a": "valeu"}}]}, "Did you mean `value`"),
        ({"from": "party", "join": [EMAIL | {"columns": {"id": "value"}}]}, "`id` would replace"),
        ({"from": "party", "join": [EMAIL | {"match": {"party": "active"}}]}, "of one type"),
        ({"from": "party", "where": {"credit": "many"}}, "cannot be compared with the value"),
    ],
)
def test_a_mistake_is_refused_before_it_is_signed(tmp_path, source, message):
    erp = Parties(Site(tmp_path / "project", on_disk=True)).seed()
    erp.ingest()
    erp.declare("places", source, approved=False)
    with pytest.raises(UsageError, match=message):
        chosen_proposals(erp.site.ctx.project, ["places"])
