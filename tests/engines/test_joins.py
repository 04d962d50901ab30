"""Joined tables, with real Kafka to say what is on its way, and under Dagster."""

import dagster as dg
import pytest

from coexist_platform.defs.project import project_definitions
from coexist_platform.ingest.catch_up import catch_up
from coexist_platform.ingest.follow import Follower
from coexist_platform.ingest.join_ingest import JoinIngest
from coexist_platform.joins import cut
from tests.support.parties import Parties
from tests.support.site import Site, eventually


class Live(Parties):
    def __init__(self, site, servers, prefix):
        super().__init__(site, prefix)
        self._servers, self._sent = servers, {}
        self.seed().declare()

    def send(self, *names, but=0):
        """What these tables, or `markers`, have not sent yet."""
        for name in names or (*self.topics, "markers"):
            records = self.topics.get(name, self.markers).records
            self._servers.produce(records[self._sent.get(name, 0) : len(records) - but])
            self._sent[name] = len(records) - but

    def step(self, table="customers"):
        """The names and cities, after one try."""
        with (ctx := self.site.ctx).sources:
            JoinIngest(ctx, ctx.project.table(table)).step()
        return self.joined("name", "city", table=table)[0]

    def move(self):
        self.put("party", 1, "Ada B").put("address", 10, city="Bergen").commit()


BEFORE, AFTER = ("Ada", "Oslo"), ("Ada B", "Bergen")


@pytest.fixture
def erp(tmp_path, servers, name):
    servers.attach(site := Site(tmp_path / "project", on_disk=True))
    return Live(site, servers, name)


def test_it_never_shows_half_of_a_transaction(erp, monkeypatch):
    monkeypatch.setattr(cut, "OVERDUE_MS", 10**7)
    erp.send()
    erp.site.catch_up()
    erp.move()
    erp.send("party")
    erp.send("markers", but=1)
    erp.site.catch_up("party")
    monkeypatch.setattr(cut, "SETTLE_MS", 0)
    with (ctx := erp.site.ctx).sources:
        [(_, outcome)] = catch_up(ctx, [ctx.project.table("customers")])
    assert outcome.remark == "waiting for the end of a transaction in erp"
    erp.send("markers")
    assert erp.step() == BEFORE  # The metadata counts a change that has not reached Kafka.
    erp.send("address")
    assert erp.step() == BEFORE
    erp.site.catch_up("address")
    assert erp.step() == AFTER


def test_without_metadata_it_waits_for_what_kafka_has_and_then_a_moment(erp, monkeypatch):
    erp.send(*erp.topics)
    erp.site.catch_up()
    erp.move()
    erp.send("party")
    erp.site.catch_up("party")
    monkeypatch.setattr(cut, "SETTLE_MS", 10**7)
    assert erp.step() == BEFORE
    monkeypatch.setattr(cut, "SETTLE_MS", 0)
    erp.send("address")
    assert erp.step() == BEFORE
    erp.site.catch_up("address")
    assert erp.step() == AFTER


def test_its_first_rows_wait_for_every_input_and_are_of_whole_transactions(erp):
    erp.send()
    erp.site.catch_up("party")
    with (ctx := erp.site.ctx).sources:
        JoinIngest(ctx, ctx.project.table("customers")).step()
    assert erp.joined() == []
    erp.site.catch_up(*erp.topics)
    erp.move()
    erp.send()
    erp.site.catch_up("party")
    erp.declare("others")
    assert erp.step("others") == BEFORE


@pytest.mark.parametrize("ahead", [["party", "address"], ["party", "address", "customers"]])
def test_an_input_that_is_joined_itself_is_read_level_with_the_others(erp, ahead):
    owner = {"table": "customers", "match": {"id": "id"}, "columns": {"city": "city"}}
    erp.site.table("copy", topic=erp.topics["party"].name)
    erp.declare("outer", {"from": "copy", "join": [owner]})
    erp.send()
    erp.site.catch_up()
    erp.move()
    erp.send()
    erp.site.catch_up(*ahead, *["copy"] * ("customers" not in ahead))
    assert erp.step("outer") == BEFORE
    erp.site.catch_up()
    assert erp.step("outer") == AFTER


def test_continuous_ingest_keeps_it_up(erp):
    with (ctx := erp.site.ctx).sources:
        rounds = Follower(ctx).rounds()
        for _ in range(2):
            erp.send()
            eventually(lambda: next(rounds) is not None and erp.joined() == erp.afresh())
            erp.move()
        rounds.close()


def test_in_dagster_it_lies_downstream_of_its_inputs_with_column_lineage(erp):
    erp.send()
    definitions = project_definitions(erp.site.root)
    node = definitions.resolve_asset_graph().get(dg.AssetKey("customers"))
    assert {key.to_user_string() for key in node.parent_keys} == set(erp.topics)
    tables = dg.AssetSelection.groups("register").without_checks()
    run = dg.materialize(definitions.assets, selection=tables, resources=definitions.resources)
    [made] = (
        e.materialization for e in run.get_asset_materialization_events() if e.asset_key == node.key
    )
    lineage = made.metadata["dagster/column_lineage"].value.deps_by_column
    assert [(dep.asset_key.path, dep.column_name) for dep in lineage["label"]] == [
        (["address"], "city"),
        (["party"], "name"),
    ]
    assert ("credit" not in lineage, erp.joined()) == (True, erp.afresh())
