"""The manual's examples, run as they are written."""

import re
import shutil
from datetime import UTC, datetime

import dagster as dg
from pyspark.sql import SparkSession

from coexist_platform import Register
from coexist_platform.defs.project import project_definitions
from tests.support.engines import files_holding
from tests.support.events import Topic
from tests.support.manual import PAGES, blocks, run_shell
from tests.support.people import SECRET, People
from tests.support.site import Site


def test_the_tutorial(spark, tmp_path):
    Site(tmp_path / "register", spark)  # Only so that no command starts a Spark of its own.
    [shown] = blocks("docs/tutorial.md", "text")
    assert run_shell("".join(blocks("docs/tutorial.md", "sh")), tmp_path).endswith(shown)


def test_a_restore_catches_up_and_brings_no_erased_person_back(spark, tmp_path):
    back_up, export, restore = blocks("docs/how-to/deployment.md", "sh")
    people = People(site := Site(tmp_path / "register", spark), ("customers",))
    site.erase(70, now=True), run_shell(back_up, site.root)
    people.customers.update(id=8, name="Later"), people.ingest()
    site.erase(7, now=True), run_shell(export, site.root)
    shutil.rmtree(site.root / ".coexist")
    run_shell(restore, site.root), people.ingest()
    assert (site.values("customers"), files_holding(site, SECRET)) == ([(8, "Later", None)], [])
    site.run("erasures", "verify")


def test_the_python_examples(spark, tmp_path, monkeypatch):
    site = Site(tmp_path / "register", spark)
    columns = {"id": "int32", "status": "string", "country": "string"}
    for name in ("orders", "order_lines", "customers"):
        topic = Topic(columns, name=f"erp.public.{name}")
        site.table(name, topic=topic.name, concurrency="non_blocking")
        site.ingest(topic.snapshot({"id": 1, "status": "opne", "country": "SE"}), name)
    monkeypatch.chdir(tmp_path)
    # It would ask Kafka, which tests/engines/test_together.py has it do.
    examples = [b for page in PAGES for b in blocks(page, "python") if ".together(" not in b]
    names = {"Register": Register, "spark": spark(), "SparkSession": SparkSession}
    names["path"] = str(site.store("orders").table.path)
    # `getOrCreate` would take a session that an earlier test has left, on a server since killed.
    monkeypatch.setattr(type(spark())._active_session, "session", spark(), raising=False)
    for example in examples:
        now = re.sub(r"2026-03-31[ \d:]*", datetime.now(UTC).isoformat(), example)
        exec(now, names)
    assert site.rows("orders")[0]["status"] == "open"
    assets = [value for value in names.values() if isinstance(value, dg.AssetsDefinition)]
    storage = project_definitions(site.root).resources["storage"]
    assert (len(assets), dg.materialize(assets, resources={"storage": storage}).success) == (
        2,
        True,
    )
