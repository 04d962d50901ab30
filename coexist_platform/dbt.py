"""A dbt-duckdb plugin, by which a dbt project takes the register's tables as sources."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from dbt.adapters.duckdb.plugins import BasePlugin
from dbt.adapters.duckdb.utils import SourceConfig

from coexist_platform.core.errors import UsageError
from coexist_platform.io.duck import quoted
from coexist_platform.project.loader import load_project
from coexist_platform.read.sql.dataset import LazyDataset
from coexist_platform.read.sql.query import Query


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        if "project" not in plugin_config:
            remedy = "Give the register's folder as `project` in the plugin's `config`."
            raise UsageError("profiles.yml", "The plugin has no `project`.", remedy)
        self._project = load_project(Path(plugin_config["project"]))
        self._consumer = plugin_config.get("consumer")
        self._loaded: dict[str, LazyDataset] = {}

    def load(self, source_config: SourceConfig) -> LazyDataset:
        """dbt calls it for each model, and all are to see the table as of the same commit."""
        schema = "history" if source_config.schema == "history" else "main"
        table = f"{schema}.{quoted(source_config.identifier)}"
        return self._loaded.setdefault(table, self._loaded.get(table) or self._as_of_now(table))

    def _as_of_now(self, table: str) -> LazyDataset:
        empty = Query(self._project, f"FROM {table} LIMIT 0", consumer=self._consumer)
        [point] = empty.points.values()

        def read(names: Sequence[str], _: pa.Array | None) -> Iterator[pa.Table]:
            text = f"SELECT {', '.join(map(quoted, names))} FROM {table}"
            return map(pa.table, Query(self._project, text, point.instant).batches())

        return LazyDataset(empty.batches().read_all().schema, read, (), [])

    def default_materialization(self) -> str:
        """A table would be a copy of the source in dbt's database, where no erasure reaches."""
        return "view"
