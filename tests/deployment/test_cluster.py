"""A cluster, a bucket and PostgreSQL together. Only resources/ differs from an embedded project."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from coexist_platform import Register
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.ports import free_port
from coexist_platform.embedded.s3a import s3a_environment
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import SparkAccess
from coexist_platform.erasure.operations import verify
from coexist_platform.erasure.proof import executors, table_files
from coexist_platform.io.locations import matching
from coexist_platform.io.settings import StorageSettings
from coexist_platform.monitoring.checks import tables
from coexist_platform.project.loader import load_project
from coexist_platform.table.hudi import options
from tests.deployment.cluster import connect_server, running_cluster
from tests.deployment.store import SECRET_KEY
from tests.support.engines import paths_holding
from tests.support.events import Topic
from tests.support.outside import plant_duplicate
from tests.support.people import People
from tests.support.site import COEXIST, Site, eventually


@pytest.fixture(scope="module")
def cluster(store, tmp_path_factory):
    storage = StorageSettings(**store.settings("ready", secret_key=SECRET_KEY))
    folder = tmp_path_factory.mktemp("cluster")
    with running_cluster(folder, storage, s3a_environment(storage)) as running:
        yield running


@pytest.fixture
def site(store, cluster, servers, name, tmp_path):
    store.create(name), servers.create_database(name).close()
    site = Site(tmp_path / "project")
    site.resources(
        "company",
        spark={"remote": cluster.url, "project": str(site.root)},
        storage=store.settings(name),
        ledger={"database": servers.postgresql_address(name)},
        erasure={"key": "k" * 32},
    )
    with SparkAccess(load_project(site.root), Reporter()) as site.spark:
        yield site


@contextmanager
def on_both_executors(cluster):
    before = cluster.tasks()
    yield
    eventually(lambda: (cluster.tasks() - before).keys() == {"0", "1"}, 20)


def test_doctor_names_hudis_version_and_what_a_plain_spark_lacks(site, tmp_path):
    assert "with Hudi 1.2.1" in site.run("doctor").stdout
    with connect_server(tmp_path, "local[1]", {}, {"TZ": "Europe/Oslo"}) as url:
        site.resources("company", spark={"remote": url})
        told = site.run("doctor", expect=1).stdout
    for need in ("no Hudi", "HoodieSparkSessionExtension", "KryoSerializer", "-Duser.timezone"):
        assert need in told


def test_writes_compaction_and_a_large_check_run_on_the_executors(
    site, cluster, topic, monkeypatch
):
    site.table(index={"type": "bucket", "buckets": 4})
    site.ingest(topic.snapshot(*({"id": n, "name": "a"} for n in range(40))))
    monkeypatch.setattr(options, "ON_A_CLUSTER_FROM", 0)
    with on_both_executors(cluster):
        site.ingest([*topic.records, *(topic.update(id=n, name="b") for n in range(40))])
    with on_both_executors(cluster):
        site.compact(everything=True)
    assert site.values() == [(n, "b") for n in range(40)]
    monkeypatch.setattr(tables, "_ON_A_CLUSTER_FROM", 0)
    with on_both_executors(cluster):
        assert site.check("key_uniqueness").figures == {"rows": 40, "duplicates": 0}
    plant_duplicate(site.root, site.spark)
    assert site.check("key_uniqueness").figures == {"rows": 41, "duplicates": 1}


def test_a_proof_is_decoded_on_the_executors_and_still_finds_a_file(site, cluster, monkeypatch):
    People(site, ("customers",), index={"type": "bucket", "buckets": 4})
    [journal] = matching(site.store("customers").journal.folder, "*.parquet")
    journal.copy_to(kept := journal.parent.parent.parent / "kept")
    assert site.erase(7, now=True).receipts[0].state == "gone"
    decoded_here, search = [], table_files.TableSearch._search
    monkeypatch.setattr(executors, "_LARGE_TABLE", 0)
    monkeypatch.setattr(
        table_files.TableSearch,
        "_search",
        lambda self, place, parts: (decoded_here.append(place.kind), search(self, place, parts)),
    )
    with on_both_executors(cluster):
        [outcome] = site.erasing(verify)
    assert (outcome.receipts[0].state, "base_files" in decoded_here) == ("gone", False)
    assert "base_files" in {place.kind for place in outcome.findings.searched}
    kept.copy_to(journal)
    assert site.erasing(verify)[0].receipts[0].state == "found_again"
    settings = json.loads((site.root / "resources" / "company.yaml").read_text())
    site.resources("company", **settings | {"spark": {"remote": cluster.url, "project": "/no"}})
    assert site.erasing(verify)[0].findings.traces[1]
    assert "Verification ran locally" in site.notices("customers")


def test_dagster_in_postgresql_ingests_each_group_in_a_run_of_its_own(site, servers, name):
    topics = {table: Topic(name=f"{name}.public.{table}") for table in ("items", "lines")}
    for table, topic in topics.items():
        site.table(table, topic=topic.name)
        servers.create_topic(topic.name), servers.produce([topic.insert(id=1, name=table)])
    servers.attach(site)
    address = servers.postgresql_address(f"{name}_runs")
    site.resources("runs", ingest={"groups": {"large": ["lines"]}}, dagster={"database": address})
    command = [*COEXIST, "up", "--port", str(free_port())]
    with (
        servers.create_database(f"{name}_runs") as runs,
        subprocess.Popen(command, cwd=site.root) as up,
    ):
        try:
            register = Register(site.root)
            eventually(lambda: all(len(register.table(t).snapshot()) for t in topics), 240)
            tagged = runs.execute("SELECT value FROM run_tags WHERE key = 'coexist/group'")
            assert {group for (group,) in tagged} == {"default", "large"}
            family = Server.of(load_project(site.root), "dagster").family()
            arguments = str([p.as_dict(["cmdline"]) for p in family if p.is_running()])
        finally:
            up.terminate()
    secrets = (SECRET_KEY, address["password"])
    assert not any(secret in arguments for secret in secrets)
    assert paths_holding(site.root / ".coexist", *secrets) == []
    assert not list(site.root.rglob("*.db")) + list(site.root.rglob("*.sqlite"))
