"""A table as Iceberg's and Delta's readers see it, knowing only its path."""

from deltalake import DeltaTable
from pyiceberg.table import StaticTable
from sqlalchemy import make_url

from coexist_platform.core.arrow import stored_schema


def view_rows(site, engine):
    store = site.store()
    if engine == "iceberg":
        rows = StaticTable.from_metadata(str(store.table.path)).scan().to_arrow()
    else:
        rows = DeltaTable(store.table.path.as_uri()).to_pyarrow_table(engine="datafusion")
    return rows.cast(stored_schema(store.checkpoint().columns)).sort_by("id")


def catalog_properties(servers, name):
    """Of an SQL catalog in a new database."""
    servers.create_database(name).close()
    database = servers.postgresql_address(name)
    url = make_url(database["url"]).set("postgresql+psycopg", password=database["password"])
    return {"type": "sql", "uri": url.render_as_string(hide_password=False)}
