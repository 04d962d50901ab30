"""The manual's dbt project, on real tables. `make test-dbt` runs this."""

import runpy
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import duckdb

from coexist_platform.dbt import Plugin
from tests.support.site import Site
from tests.support.tables import Tables

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "dbt"


def test_its_models_read_the_tables_and_lie_downstream_of_them(tmp_path, monkeypatch):
    tables = Tables(site := Site(tmp_path / "register", on_disk=True))
    customers = {"customer_id": "int32", "country": "string"}
    tables.add("customers", customers, (1, 7, "SE"), (2, 8, "DK"))
    orders = (1, 7, "open"), (2, 7, "open"), (3, 8, "open"), (4, 8, "open")
    tables.add("orders", {"customer_id": "int32", "status": "string"}, *orders, history="1y")
    tables.send("orders", 4, 8, "cancelled")
    folder = shutil.copytree(EXAMPLE, tmp_path / "reports")
    monkeypatch.setenv("COEXIST_PROJECT", str(site.root))
    subprocess.run(["dbt", "parse"], cwd=folder, check=True)

    example = runpy.run_path(str(folder / "definitions.py"))
    graph = example["defs"].resolve_asset_graph()
    parents = graph.get(dg.AssetKey("orders_by_country")).parent_keys
    assert {key.to_user_string() for key in parents} == {"customers", "orders"}
    assert all(graph.get(key).is_materializable for key in parents)
    assert dg.materialize([example["reports"]], resources=example["models"].resources).success

    with duckdb.connect(folder / "reports.duckdb") as reports:
        assert reports.sql("FROM orders_by_country ORDER BY 1").fetchall() == [("DK", 1), ("SE", 2)]
        versions = reports.sql("FROM versions_by_status ORDER BY 1").fetchall()
        assert versions == [("cancelled", 1, 0), ("open", 4, 1)]
        assert reports.sql("SELECT count(*) FROM duckdb_tables").fetchall() == [(2,)]
    assert site.ctx.ledger.consumers.names("orders") == ["dbt"]


def test_a_source_stays_the_same_while_ingest_goes_on(tmp_path):
    (tables := Tables(Site(tmp_path / "register", on_disk=True))).add("items", "name", (1, "a"))
    plugin = Plugin("coexist", {"project": str(tables.site.root)})
    source = SimpleNamespace(schema="register", identifier="items")
    plugin.load(source), tables.send("items", 1, "b")
    assert duckdb.from_arrow(plugin.load(source)).fetchall() == [(1, "a")]
