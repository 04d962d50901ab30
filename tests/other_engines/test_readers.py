"""Trino, DuckDB and Polars on a real table. `make test-other-engines` runs these."""

import shutil
import subprocess
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pytest
import trino
from pyiceberg.table import StaticTable

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.ports import free_port
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.embedded.spark import SparkAccess
from tests.support.events import Topic, array, decimal, semantic, unscaled
from tests.support.site import Site, eventually

TRINO = shutil.which("trino-server")
AT = datetime(2026, 3, 31, 14, tzinfo=UTC)
ROWS = [
    (2, "blå", Decimal("1.50"), date(1970, 1, 2), AT, ["a", None], 25),
    (3, "blå", Decimal("1.50"), date(1970, 1, 2), AT, ["a", None], None),
]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """It has had an update, a delete, a new column, a compaction and a cleaning."""
    site = Site(tmp_path_factory.mktemp("other") / "project")
    site.table(engines=["iceberg", "delta"], retention="0s", partition_by="id")
    columns = {"id": "int32", "name": "string", "amount": decimal(10, 2)}
    columns |= {
        "due": semantic("int32", "time.Date"),
        "paid": semantic("string", "time.ZonedTimestamp"),
    }
    topic = Topic(columns | {"tags": array("string")})
    row = {
        "name": "blå",
        "amount": unscaled(150),
        "due": 1,
        "paid": AT.isoformat(),
        "tags": ["a", None],
    }
    with SparkAccess(site.ctx.project, Reporter()) as site.spark:
        topic.snapshot(*({"id": number} | row for number in (1, 2, 3)))
        site.ingest(topic.records)
        topic.columns["vat"] = "int32"
        topic.update(id=2, vat=25, **row)
        topic.delete(id=1)
        site.ingest(topic.records)
        site.compact(everything=True)
        assert site.clean().files
    return site.reader()


@pytest.fixture(scope="module")
def postgresql(tmp_path_factory):
    server = PostgreSQL(Site(tmp_path_factory.mktemp("catalog") / "host").ctx.project)
    server.start(Reporter())
    yield server
    server.stop()


@pytest.fixture(scope="module")
def ask_trino(tmp_path_factory, postgresql):
    home, port = tmp_path_factory.mktemp("trino"), free_port()
    metastore = f"hive.metastore.catalog.dir={(home / 'metastore').as_uri()}"
    files = {
        "jvm.config": "-Xmx3G -Duser.timezone=UTC",
        "node.properties": "node.environment=test node.bind-ip=127.0.0.1 "
        "node.internal-address=127.0.0.1",
        "config.properties": f"http-server.http.port={port} discovery.uri=http://127.0.0.1:{port}",
        "catalog/tpch.properties": "connector.name=tpch",
        "catalog/iceberg.properties": "connector.name=iceberg "
        "iceberg.catalog.type=TESTING_FILE_METASTORE "
        f"iceberg.register-table-procedure.enabled=true {metastore}/iceberg",
        "catalog/kept.properties": "connector.name=iceberg iceberg.catalog.type=jdbc "
        "iceberg.jdbc-catalog.catalog-name=coexist "
        "iceberg.jdbc-catalog.driver-class=org.postgresql.Driver "
        "iceberg.jdbc-catalog.connection-url="
        f"jdbc:postgresql://127.0.0.1:{postgresql.port}/postgres "
        "iceberg.jdbc-catalog.connection-user=postgres "
        f"iceberg.jdbc-catalog.connection-password={postgresql.password} "
        f"iceberg.jdbc-catalog.default-warehouse-dir={home.as_uri()}",
        "catalog/delta.properties": "connector.name=delta_lake hive.metastore=file "
        f"delta.register-table-procedure.enabled=true {metastore}/delta",
    }
    (home / "etc" / "catalog").mkdir(parents=True)
    for name, settings in files.items():
        (home / "etc" / name).write_text("\n".join(settings.split()))

    def ask(query):
        with trino.dbapi.connect("127.0.0.1", port, "test") as connection:
            return connection.cursor().execute(query).fetchall()

    def is_up():
        with suppress(trino.exceptions.Error, trino.exceptions.HttpError):
            # It answers about itself some seconds before it has a node to scan a table with.
            return ask("SELECT * FROM tpch.tiny.region")

    # The script has no first line that names its shell.
    command = ["sh", TRINO, "run", "--etc-dir", home / "etc", "--data-dir", home / "data"]
    with subprocess.Popen(command) as server:
        try:
            eventually(lambda: server.poll() is not None or is_up(), 300)
            yield ask
        finally:
            server.terminate()


@pytest.mark.skipif(not TRINO, reason="trino-server, as conda-forge packages it, is not on PATH")
@pytest.mark.parametrize("catalog", ["iceberg", "delta"])
def test_trino_reads_a_view(table, ask_trino, catalog):
    ask_trino(f"CREATE SCHEMA {catalog}.register")
    ask_trino(f"CALL {catalog}.system.register_table('register', 'items', '{table.path.as_uri()}')")
    rows = ask_trino(f"SELECT * FROM {catalog}.register.items ORDER BY id")
    assert list(map(tuple, rows)) == ROWS


@pytest.mark.skipif(not TRINO, reason="trino-server, as conda-forge packages it, is not on PATH")
def test_trino_follows_a_table_through_the_catalog(ask_trino, postgresql, tmp_path):
    site, topic = Site(tmp_path / "project").table(engines=["iceberg"]), Topic()
    uri = (
        f"postgresql+psycopg://postgres:{postgresql.password}@127.0.0.1:{postgresql.port}/postgres"
    )
    site.resources("catalog", catalog={"properties": {"type": "sql", "uri": uri}})
    with SparkAccess(site.ctx.project, Reporter()) as site.spark:
        site.ingest(topic.snapshot({"id": 1, "name": "a"}))
        assert ask_trino("SELECT * FROM kept.register.items") == [[1, "a"]]
        topic.update(id=1, name="b")
        site.ingest(topic.records)
        site.compact(everything=True)
    assert ask_trino("SELECT * FROM kept.register.items") == [[1, "b"]]


def test_polars_reads_both_views_and_the_table(table):
    frames = (
        pl.scan_iceberg(StaticTable.from_metadata(str(table.path))).collect(),
        pl.read_delta(str(table.path)),
        pl.DataFrame(table.snapshot_batches()),
    )
    assert [frame.sort("id").rows() for frame in frames] == [ROWS] * 3


def test_duckdb_reads_the_table_as_a_stream(table):
    rows = duckdb.from_arrow(table.snapshot_batches()).order("id").to_arrow_table().to_pylist()
    assert [tuple(row.values()) for row in rows] == ROWS
