"""The code location, loaded as Dagster loads it."""

import subprocess
import sys

import dagster as dg

from coexist_platform.defs import assets
from coexist_platform.defs.project import project_definitions
from coexist_platform.monitoring.checks.catalog import CHECKS

OWN_ASSET = """
import dagster as dg
from resources.greeting import Greeting

@dg.asset(deps=["items"])
def report(greeting: Greeting, storage: dg.ResourceParam[object]) -> dg.MaterializeResult:
    return dg.MaterializeResult(metadata={"text": f"{greeting.word} {storage.table('items').name}"})

nightly = dg.ScheduleDefinition(name="nightly", target=[report], cron_schedule="0 0 * * *")
"""
OWN_RESOURCE = """
import dagster as dg

class Greeting(dg.ConfigurableResource):
    word: str

greeting = Greeting(word="hei")
"""


def test_each_table_is_an_asset_below_its_topic_with_its_checks(site):
    site.table("others", topic="erp.public.others")
    (site.root / "assets" / "bad.yaml").write_text("kye: [id]")
    definitions = project_definitions(site.root)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    tables = {key.path[0]: graph.get(key) for key in graph.materializable_asset_keys}
    assert {name: [p.path for p in node.parent_keys] for name, node in tables.items()} == {
        "items": [["kafka", "erp", "erp.public.items"]],
        "others": [["kafka", "erp", "erp.public.others"]],
        "bad": [],
    }
    assert "assets/bad.yaml:1" in tables["bad"].description
    assert "key_uniqueness" in {check.name for check in tables["items"].check_keys}


def test_each_table_has_every_check_however_many_steps_they_take(empty_site, monkeypatch):
    monkeypatch.setattr(assets, "_TABLES_IN_STEP", 2)
    for table in "abc":
        empty_site.table(table)
    keys = project_definitions(empty_site.root).resolve_asset_graph().asset_check_keys
    keys -= {dg.AssetCheckKey(dg.AssetKey(["register", "health"]), "all_passed")}
    assert keys == {dg.AssetCheckKey(dg.AssetKey(t), check) for t in "abc" for check in CHECKS}


def test_a_project_without_tables_loads(empty_site):
    definitions = project_definitions(empty_site.root)
    assert definitions.resolve_sensor_def("kafka_offsets").default_status.value == "RUNNING"


def test_a_new_projects_workspace_runs_the_users_own_definitions(site):
    site.run("init")
    (site.root / "assets" / "reports.py").write_text(OWN_ASSET)
    (site.root / "resources" / "greeting.py").write_text(OWN_RESOURCE)
    for command, expected in [
        ("definitions validate -w workspace.yaml", "passed validation"),
        ("asset materialize -m coexist_platform.definitions --select report", "RUN_SUCCESS"),
    ]:
        arguments = [sys.executable, "-m", "dagster", *command.split()]
        done = subprocess.run(arguments, cwd=site.root, capture_output=True, text=True, check=False)
        assert expected in done.stdout + done.stderr


def test_an_assets_page_says_what_drives_it_and_what_waits_for_approval(disk_site, topic):
    disk_site.ingest([topic.insert(id=1)])
    disk_site.table(retention="1d", description="Goods.", approved=False)
    definitions = project_definitions(disk_site.root)
    node = definitions.resolve_asset_graph().get(key := dg.AssetKey("items"))
    assert node.description.splitlines()[0].startswith(
        "**A change waits for approval:** retention: 7d"
    )
    for said in ("`coexist approve items --by NAME`", "history older than 1d for good", "Goods."):
        assert said in node.description
    assert node.metadata["full_checks"] == "At 03:15 every day (UTC), by the schedule full_checks"
    jobs = [target.job_name for target in definitions.resolve_sensor_def("kafka_offsets").targets]
    assert any(
        key in definitions.resolve_job_def(job).asset_layer.executable_asset_keys for job in jobs
    )
