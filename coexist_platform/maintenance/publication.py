"""Updates a table's Iceberg and Delta views to its current base files."""

from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.publishing import is_publishing_due, publish_views


def publish(store: StoredTable) -> list[str]:
    """Returns the engines whose views have changed."""
    if not is_publishing_due(store.table, store.spec):
        return []
    with store.locked():
        return publish_views(store.table, store.spec)
