"""Brings a table's Iceberg and Delta views up to its base files."""

from coexist_platform.context import Context
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.views.publishing import is_publishing_due, publish_views


def publish(ctx: Context, spec: TableSpec) -> list[str]:
    """Returns the engines whose views have changed."""
    store = ctx.store(spec)
    if not is_publishing_due(store.table, spec):
        return []
    with store.locked():
        return publish_views(store.table, spec)
