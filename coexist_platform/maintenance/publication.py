"""Updates a table's Iceberg and Delta views to its current base files, and their catalog."""

from coexist_platform.context import Context
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable
from coexist_platform.table.views.publishing import is_publishing_due, publish_views
from coexist_platform.table.views.registration import register, register_if_possible
from coexist_platform.table.views.spark_names import name_tables


def publish(store: StoredTable) -> list[str]:
    """Returns the engines whose views have changed."""
    try:
        return _published(store)
    finally:
        register_if_possible(store)


def publish_everywhere(ctx: Context, spec: TableSpec) -> list[str]:
    """On request, so a catalog that cannot be updated is an error."""
    published = _published(store := ctx.store(spec))
    register(store)
    if (spark := ctx.project.settings.spark).remote and spark.database:
        name_tables(ctx.project, ctx.spark(), [spec.name])
    return published


def _published(store: StoredTable) -> list[str]:
    if not is_publishing_due(store.table, store.spec):
        return []
    with store.locked():
        return publish_views(store.table, store.spec)
