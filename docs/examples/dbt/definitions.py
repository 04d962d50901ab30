"""The register's assets, with the dbt models downstream of them. Run `dbt parse` first."""

from pathlib import Path

import dagster as dg
from dagster_dbt import (
    DagsterDbtTranslator,
    DagsterDbtTranslatorSettings,
    DbtCliResource,
    dbt_assets,
)

from coexist_platform.definitions import defs as register

HERE = Path(__file__).parent


class TablesAsSources(DagsterDbtTranslator):
    def get_asset_key(self, dbt_resource_props):
        """A table's asset has the table's name, without that of dbt's source before it."""
        return dg.AssetKey(dbt_resource_props["name"])


# A table and its history are two sources, and one asset.
translator = TablesAsSources(DagsterDbtTranslatorSettings(enable_duplicate_source_asset_keys=True))


@dbt_assets(manifest=HERE / "target" / "manifest.json", dagster_dbt_translator=translator)
def reports(context: dg.AssetExecutionContext, dbt: DbtCliResource):
    yield from dbt.cli(["build"], context=context).stream()


models = dg.Definitions([reports], resources={"dbt": DbtCliResource(HERE)})
defs = dg.Definitions.merge(register, models)
