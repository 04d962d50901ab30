"""Tables in a bucket, written by the embedded Spark."""

import io
import json
import random
from datetime import UTC, datetime, timedelta

import hudi
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

from coexist_platform import Outage, Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.erasure.operations import finish, verify
from coexist_platform.maintenance import cleaning
from coexist_platform.project.loader import load_project
from coexist_platform.project.locations import storage_of
from coexist_platform.table.hudi import swap, writer
from coexist_platform.table.hudi.timeline import active_instants, archived_instants
from tests.deployment.store import SECRET_KEY
from tests.io.test_leases import assert_a_stalled_writer_harms_nothing
from tests.support.engines import paths_holding
from tests.support.people import SECRET, People
from tests.support.replica import Replica, moment, rows_of
from tests.support.site import Site


@pytest.fixture(scope="module")
def spark_host(store, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("spark") / "host")
    site.resources("storage", storage=store.settings("ready"))
    return load_project(site.root)


@pytest.fixture(scope="module")
def spark(spark_host):
    with SparkAccess(spark_host, Reporter()) as access:
        yield access


@pytest.fixture
def site(store, spark, name, tmp_path):
    store.create(name, versioned=True)
    (site := Site(tmp_path / "project", spark)).resources("storage", storage=store.settings(name))
    return site


def ids(rows):
    return sorted(rows["id"].to_pylist())


def by_hudi_rs(store, site):
    path = Register(site.root).table("items").path
    return ids(pa.Table.from_batches(hudi.HudiTable(path, store.options).read()))


def test_ingest_reading_maintenance_and_views(store, site, topic, monkeypatch):
    site.table(engines=["iceberg", "delta"], retention="1h")
    replica, table = Replica(), Register(site.root).table("items")
    site.ingest(topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "b"}))
    replica.follow(table, "copy", images=True)
    then = moment()
    topic.update(id=1, name="c"), topic.delete(id=2), topic.insert(id=3, name="d")
    site.ingest_in_batches_of(2, topic.records), replica.follow(table, "copy", images=True)
    assert replica.rows == rows_of(table) == [{"id": 1, "name": "c"}, {"id": 3, "name": "d"}]
    assert [row["name"] for row in rows_of(table, as_of=then)] == ["a", "b"]

    site.compact(everything=True)
    monkeypatch.setattr(cleaning, "LONGEST_TIMELINE", 3)
    monkeypatch.setattr(cleaning, "_COMMITS_LEFT_ACTIVE", 2)
    site.table(engines=["iceberg", "delta"], retention="0s")
    assert site.clean().files
    assert site.store().files().superseded == []
    assert any(archived_instants(site.store().table.path))

    access = storage_of(site.ctx.project).bucket.iceberg_properties()
    version = (site.store().table.path / "metadata" / "version-hint.text").read_text()
    iceberg = StaticTable.from_metadata(f"{table.path}/metadata/v{version}.metadata.json", access)
    delta = DeltaTable(table.path, storage_options=store.options)
    views = iceberg.scan().to_arrow(), delta.to_pyarrow_table(engine="datafusion")
    assert [*map(ids, views), by_hudi_rs(store, site)] == [[1, 3]] * 3
    assert all(result["passed"] for result in json.loads(site.run("check", "--json").stdout))
    assert "items" in site.run("report").stdout + site.run("status").stdout
    assert not list(site.root.rglob("*.parquet"))


@pytest.mark.parametrize("point", ["built", "marked_whole", "old_table_gone", "swapped"])
def test_a_rebuild_that_is_cut_short_hides_no_row(store, site, topic, monkeypatch, point):
    def failpoint(passed):
        if passed == f"rebuild.{point}":
            raise KeyboardInterrupt

    site.table().ingest(topic.snapshot({"id": 1}, {"id": 2}))
    site.table(index={"type": "bucket", "buckets": 3})
    with monkeypatch.context() as patch:
        patch.setattr(writer, "failpoint", failpoint), patch.setattr(swap, "failpoint", failpoint)
        with pytest.raises(KeyboardInterrupt):
            site.rebuild()
    assert len(site.values()) == 2
    if point == "built":
        site.rebuild()
    topic.insert(id=3), site.ingest(topic.records)
    assert by_hudi_rs(store, site) == [1, 2, 3]
    assert not site.store().table.work_folder.exists()


def test_a_first_write_that_was_killed_is_begun_again(store, site, topic):
    site.table().ingest([topic.insert(id=2)])
    [completed] = active_instants(site.store().table.path)
    completed.content.unlink(), site.store().table.creation_marker.touch()
    site.ingest([topic.insert(id=1)])
    assert by_hudi_rs(store, site) == [1]


def test_old_versions_of_an_erased_person_are_reported_and_then_removed(store, site, name):
    people = People(site, ("customers",), engines=["delta"])
    people.customers.update(id=7, name=f"{SECRET} second"), people.ingest()
    (moved := site.store("customers").table.path.parent / "copy" / "a").upload(
        io.BytesIO(SECRET.encode())
    )
    moved.unlink()
    assert True in store.versions_holding(name, SECRET)
    [receipt] = site.erase(7, now=True).receipts
    assert (receipt.state, receipt.copies["object_versions"].status) == ("gone", "outstanding")
    assert set(store.versions_holding(name, SECRET)) == {False}

    site.resources("storage", storage=store.settings(name, old_versions="remove"))
    site.erasing(verify)
    assert site.receipt().copies["object_versions"].status == "outstanding"
    site.erasing(finish)
    assert site.receipt().copies["object_versions"].status == "verified"
    assert store.versions_holding(name, SECRET) == paths_holding(site.root, SECRET) == []
    assert people.ids() == {"customers": [8, 70]}

    (site.store("customers").table.path / "copy.csv").upload(io.BytesIO(SECRET.encode()))
    assert "copy.csv" in str(site.erasing(verify)[0].findings.doubts[0])


def test_a_locked_version_is_dated_and_the_rest_are_removed(store, spark, name, tmp_path):
    store.create(name, locked=True)
    site, sent = Site(tmp_path / "project", spark), []
    site.resources("storage", storage=store.settings(name, old_versions="remove"))
    with storage_of(site.ctx.project).bucket.client() as s3:
        for upload in ("PutObject", "UploadPart"):
            note = lambda request, **_: sent.append("Content-MD5" in request.headers)  # noqa: E731
            s3.meta.events.register(f"before-send.s3.{upload}", note)
    People(site, ("customers",), engines=["delta", "iceberg"])
    [journal] = site.store("customers").journal.all_files()
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(days=3)
    lock = {"Mode": "COMPLIANCE", "RetainUntilDate": until}
    store.client.put_object_retention(Bucket=name, Key=journal.path.key, Retention=lock)
    copy = site.erase(7, now=True).receipts[0].copies["object_versions"]
    assert (copy.status, copy.until, set(sent)) == ("outstanding", until, {True})
    assert f"Object Lock keeps 1 until {until:%Y-%m-%d}" in copy.detail
    assert store.versions_holding(name, SECRET) == [False]
    assert site.erasing(verify)[0].receipts[0].copies["object_versions"].until == until


def test_an_unfinished_upload_is_reported(store, site, name):
    People(site, ("customers",))
    site.resources("storage", storage=store.settings(name, old_versions="remove"))
    store.client.create_multipart_upload(Bucket=name, Key="books/register/customers/a.parquet")
    [receipt] = site.erase(7, now=True).receipts
    assert "1 unfinished upload" in receipt.copies["object_versions"].detail


def test_a_large_object_is_read_by_ranges_and_never_as_two_versions(site):
    path, data = storage_of(site.ctx.project) / "large", random.Random(1).randbytes(3 * 2**20)
    path.upload(io.BytesIO(data))
    with path.open("rb") as file:
        for start, size in ((0, 10), (2**21 - 5, 10), (len(data) - 3, 10), (7, len(data))):
            file.seek(start)
            assert file.read(size) == data[start : start + size]
        path.upload(io.BytesIO(data[::-1])), file.seek(0)
        with pytest.raises(Outage, match="replaced"):
            file.read(10)


def test_the_secret_key_is_in_no_argument_log_or_error(site, spark_host, topic):
    site.table().ingest([topic.insert(id=1)])
    arguments = [" ".join(p.cmdline()) for p in Server.of(spark_host, "spark").family()]
    assert (SECRET_KEY in str(arguments), paths_holding(spark_host.root, SECRET_KEY)) == (False, [])
    assert "old versions, which an erasure will report" in site.run("doctor").stdout
    refused = site.run("show", "items", expect=1, env={"STORE_SECRET": "hunter2"}).stderr
    assert ("The store refuses" in refused, "hunter2" in refused) == (True, False)


def test_a_stalled_writer_harms_no_later_commit(site):
    assert_a_stalled_writer_harms_nothing(storage_of(site.ctx.project))


def test_a_second_project_is_refused_and_a_missing_file_is_named(
    store, site, name, topic, tmp_path
):
    site.table().ingest([topic.insert(id=1)])
    second = Site(tmp_path / "second").table()
    second.resources("storage", storage=store.settings(name))
    assert "belong to another project" in second.run("rebuild", "items", expect=1).stderr
    [base] = site.store().table.path.glob("*.parquet")
    base.unlink()
    assert base.name in site.run("show", "items", expect=1).stderr
