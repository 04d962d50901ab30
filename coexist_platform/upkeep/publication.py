"""Brings a table's Iceberg and Delta views up to its base files."""

from coexist_platform.ingest.workbench import Workbench
from coexist_platform.model.table_spec import TableSpec
from coexist_platform.publishing.views import is_publishing_due, publish_views


def publish(bench: Workbench, spec: TableSpec) -> list[str]:
    """Returns the engines whose views have changed."""
    store = bench.store(spec)
    if not is_publishing_due(store.table, spec):
        return []
    with store.locked():
        return publish_views(store.table, spec)
