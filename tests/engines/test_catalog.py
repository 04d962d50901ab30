"""The views in a real Iceberg catalog, on PostgreSQL, and the tables by name in Spark."""

import dagster as dg
import pyarrow as pa
import pytest
from pyiceberg.catalog import load_catalog

from coexist_platform import CoexistError, Register
from coexist_platform.core.signature import signed
from coexist_platform.defs.resources import SparkResource
from coexist_platform.embedded.spark import connect
from coexist_platform.maintenance.cleaning import plan_clean
from coexist_platform.maintenance.publication import publish_everywhere
from coexist_platform.repair.drop import drop
from tests.support.views import catalog_properties


@pytest.fixture
def catalog(site, servers, name, topic):
    properties = catalog_properties(servers, name)
    site.resources("catalog", catalog={"properties": properties})
    site.table(engines=["iceberg"], retention="0s").ingest(topic.snapshot({"id": 1, "name": "a"}))
    with load_catalog("coexist", **properties) as catalog:
        yield catalog


def names_in(catalog):
    return catalog.load_table("register.items").scan().to_arrow()["name"].to_pylist()


def rename(site, topic, name):
    topic.update(id=1, name=name)
    site.ingest(topic.records)
    site.compact(everything=True)


def test_the_entry_follows_each_publishing_and_goes_with_the_view(site, catalog, topic):
    assert names_in(catalog) == ["a"]
    rename(site, topic, "b")
    assert names_in(catalog) == ["b"]
    site.table(engines=["iceberg"], retention="0s", index={"buckets": 3}).rebuild()
    assert (names_in(catalog), site.check("views").passed) == (["b"], True)

    site.table(index={"buckets": 3})
    assert "still lists" in site.check("views").message
    site.clean()
    assert (catalog.list_tables("register"), site.values()) == ([], [(1, "b")])
    site.table(engines=["iceberg"], index={"buckets": 3}).clean()
    assert names_in(catalog) == ["b"]
    drop(site.ctx, "items", signed("Kari"))
    assert catalog.list_tables("register") == []


def test_an_outage_holds_up_nothing_fails_the_check_and_is_made_up_for(site, catalog, topic):
    settings = site.root / "resources" / "catalog.yaml"
    working = settings.read_text()
    settings.write_text(working.replace("@", "wrong-password@"))
    for name in "bc":  # The file that the entry points at goes.
        rename(site, topic, name)
    assert not (verdict := site.check("views")).passed
    with pytest.raises(CoexistError, match="The catalog: It cannot be reached") as caught:
        publish_everywhere(site.ctx, site.spec())
    assert "wrong-password" not in verdict.message + str(caught.value)
    settings.write_text(working)
    assert plan_clean(site.ctx, site.spec()).has_views_to_publish
    site.clean()
    assert (names_in(catalog), site.check("views").passed) == (["c"], True)


def test_another_table_of_that_name_is_left_alone(site, catalog, topic, tmp_path):
    catalog.drop_table("register.items")
    assert "does not have" in site.check("views").message
    rows = pa.table({"name": ["theirs"]})
    catalog.create_table("register.items", rows.schema, str(tmp_path / "theirs")).append(rows)
    rename(site, topic, "b")
    assert names_in(catalog) == ["theirs"]
    assert "the name of another table" in site.check("views").message


def test_spark_finds_a_table_by_name_as_of_its_last_commit(site, spark, topic, name):
    site.resources("spark", spark={"remote": spark.start(), "database": name})
    site.table("empty", topic="erp.public.empty").ingest(topic.snapshot({"id": 1, "name": "a"}))
    session = connect(Register(site.root).spark_url())

    def rows(*columns):
        return [tuple(row) for row in session.table(f"{name}.items").select(*columns).collect()]

    assert rows("id", "name") == [(1, "a")]
    topic.update(id=1, name="b")
    site.ingest(topic.records)
    assert rows("id", "name") == [(1, "b")]
    topic.columns["vat"] = "int32"
    topic.update(id=1, name="c", vat=25)
    site.ingest(topic.records)
    publish_everywhere(site.ctx, site.spec())
    assert rows("name", "vat") == [("c", 25)]
    session.sql(f"DROP TABLE {name}.items")
    session.stop()

    @dg.asset
    def counted(spark: SparkResource):
        return spark.spark_session.table(f"{name}.items").count()

    resources = {"spark": SparkResource(project=str(site.root))}
    assert dg.materialize([counted], resources=resources).output_for_node("counted") == 1
