"""The register in a team's own Dagster project."""

import sys
from importlib import import_module

import dagster as dg
import pytest

from coexist_platform.defs.placement import Placement
from tests.support.dagster import deployed
from tests.support.manual import ROOT

THEIRS = """
import dagster as dg

@dg.op
def clean(storage: dg.ResourceParam[str], kafka: dg.ResourceParam[str]):
    return storage + kafka

@dg.job
def tidy():
    clean()

defs = dg.Definitions(
    [dg.AssetSpec("orders")], jobs=[tidy], resources={"storage": "s3", "kafka": "+", "spark": "emr"}
)
"""


@pytest.fixture
def team(empty_site, tmp_path, monkeypatch):
    """With the manual's own example."""
    site, defs = empty_site, tmp_path / "team" / "defs"
    site.table("orders").table("order_lines").table("stock", freshness="1d")
    (defs / "register").mkdir(parents=True), (defs / "theirs.py").write_text(THEIRS)
    (tmp_path / "register").symlink_to(site.root)
    example = (ROOT / "docs" / "how-to" / "component.md").read_text().split("```yaml\n")[1]
    (defs / "register" / "defs.yaml").write_text(example.partition("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    definitions = dg.load_defs(import_module("team.defs"), tmp_path)
    with deployed(site, tmp_path / "dagster", definitions=definitions) as deployment:
        yield deployment
    for name in [name for name in sys.modules if name.partition(".")[0] == "team"]:
        del sys.modules[name]


def test_its_assets_have_the_prefix_groups_and_owners_and_clash_with_nothing(team):
    dg.Definitions.validate_loadable(team.definitions)
    graph = team.definitions.resolve_asset_graph()
    tables = {key.to_user_string(): graph.get(key) for key in graph.materializable_asset_keys}
    assert {name: (node.group_name, node.owners) for name, node in tables.items()} == {
        "erp/orders": ("sales", ["team:data"]),
        "erp/order_lines": ("sales", ["team:data"]),
        "erp/stock": ("erp", ["team:data"]),
    }
    assert [key.path[:2] for key in tables["erp/stock"].parent_keys] == [["erp", "kafka"]]
    assert tables["erp/stock"].freshness_policy.fail_window.days == 1
    assert (team.launch("tidy").output_for_node("clean"), team.definitions.executor) == (
        "s3+",
        None,
    )


def test_its_jobs_and_sensors_report_under_the_prefix(empty_site, team):
    team.run("pause_table", table="orders", by="Kari"), team.tick("table_health")
    assert "by Kari" in team.check(["erp", "orders"], "flowing").description
    assert "1 paused" in team.metadata("erp", "register", "health")["summary"]
    assert {key.path[0] for key in team.instance.get_asset_keys()} == {"erp"}
    team.tick("send_alerts")
    assert empty_site.ctx.ledger.alerts.after(0) == []


def test_pruning_leaves_the_teams_runs_alone(empty_site, team):
    theirs, _ = team.launch("tidy"), team.run("resume_table", table="orders")
    empty_site.resources("short", dagster={"history": "0s"})
    pruning = team.launch("prune_history")
    assert set(team.instance.get_run_ids()) == {theirs.run_id, pruning.run_id}


def test_many_tables_are_grouped_by_process_or_by_their_first_word(empty_site):
    for name in (*(f"{word}_{n}" for word in ("sale", "party") for n in range(15)), "note"):
        empty_site.table(name, approved=False)
    for name in "abc":
        empty_site.table(name, process="month-end", approved=False)
    groups = Placement().groups_of(empty_site.ctx.project)
    assert [groups[name] for name in ("sale_1", "party_9", "a", "note")] == [
        *("register/sale", "register/party", "register/month_end", "register")
    ]


def test_a_group_that_names_a_dropped_table_does_not_stop_the_location(site):
    placement = Placement(groups={"sales": ["gone", "gone_*", "items"]})
    assert placement.groups_of(site.ctx.project) == {"items": "sales"}
