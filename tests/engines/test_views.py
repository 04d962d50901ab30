"""Iceberg and Delta views, read by pyiceberg and deltalake."""

import json
from datetime import timedelta

import pyarrow as pa
import pytest

from coexist_platform import CoexistError
from coexist_platform.maintenance.publication import publish
from coexist_platform.monitoring.checks import readers
from coexist_platform.monitoring.status import readable_views, view_ages
from coexist_platform.table.views import iceberg
from tests.ingest.test_types import TYPES
from tests.support.engines import assert_plain_hudi, assert_same_rows, files_holding
from tests.support.events import Topic
from tests.support.replica import rows_of
from tests.support.views import view_rows

ENGINES = ["iceberg", "delta"]


def ages_of_views(site):
    return view_ages(site.spec(), readable_views(site.ctx.store(site.spec())))


def assert_views_are_current(site):
    store = site.store()
    columns = store.checkpoint().columns
    ours = pa.concat_tables(store.table.scan(columns)).select([c.name for c in columns])
    for engine in ENGINES:
        theirs = view_rows(site, engine)
        assert_same_rows(theirs, ours.sort_by("id"))
    assert ages_of_views(site) == {"iceberg": 0, "delta": 0}


def test_views_follow_compaction_new_columns_cleaning_and_a_change_of_type(site, topic, spark):
    site.table(engines=ENGINES, retention="0s")
    topic.snapshot({"id": 1, "name": "short-lived"}, *({"id": n, "name": "a"} for n in range(2, 6)))
    site.ingest(topic.records)
    assert_views_are_current(site)

    topic.columns["vat"] = "int32"
    topic.update(id=2, name="b", vat=25)
    topic.delete(id=1)
    site.ingest(topic.records)
    [status] = json.loads(site.run("status", "--json").stdout)
    assert min(status["view_age_seconds"].values()) > 0
    site.compact(everything=True)
    site.clean()
    assert_views_are_current(site)
    assert files_holding(site, "short-lived") == []

    topic.columns["vat"] = "int64"
    topic.update(id=3, name="c", vat=2**40)
    site.ingest(topic.records)
    site.compact(everything=True)
    assert_views_are_current(site)
    assert_plain_hudi(site, spark)

    site.root = site.root.rename(site.root.with_name("moved #2?"))
    assert publish(site.ctx.store(site.spec())) == ["iceberg"]
    assert view_rows(site, "iceberg") == view_rows(site, "delta")

    site.table(engines="delta").run("publish")
    assert iceberg.read(site.store().table.path) is None


def test_every_type_and_partition_is_read_through_the_views(site, spark):
    columns = {"id": "int32", "part": "string"} | {f"c{n}": t[0] for n, t in enumerate(TYPES)}
    topic, row = Topic(columns), {f"c{n}": case[1] for n, case in enumerate(TYPES)}
    site.table(engines=ENGINES, partition_by="part")
    for number, part in enumerate(["metadata", "_delta_log", "blå / 5%", "metadata"]):
        topic.send("c", after={"id": number, "part": part} | row, source={"connector": "mysql"})
    site.ingest_in_batches_of(3, topic.records)
    site.compact(everything=True)
    assert len(site.rows()) == 4
    assert_views_are_current(site)
    assert_plain_hudi(site, spark)


def test_cleaning_spares_a_view_that_cannot_be_published_and_a_check_tells(
    site, topic, monkeypatch
):
    def fail(*_):
        raise OSError(28, "No space left on device")

    site.table(engines=ENGINES, retention="0s", type="copy_on_write")
    topic.insert(id=1, name="first")
    site.ingest(topic.records)
    for name in ("second", "third"):
        topic.update(id=1, name=name)
        site.ingest(topic.records)
    with monkeypatch.context() as broken:
        broken.setattr(iceberg, "_save", fail)
        with pytest.raises(CoexistError, match=r"iceberg view cannot be written \(No space"):
            site.clean()
        assert (files_holding(site, "second"), site.check("views").passed) == ([], True)
        broken.setattr(readers, "TIME_TO_RUN", -timedelta(hours=1))
        assert "should have been published" in site.check("views").message
    assert [view_rows(site, engine)["name"].to_pylist() for engine in ENGINES] == [
        ["first"],
        ["third"],
    ]

    [old] = iceberg.read(site.store().table.path).files
    (site.store().table.path / old).unlink()
    assert "names 1 missing file" in site.check("views").message
    assert publish(site.ctx.store(site.spec())) == ["iceberg"]
    assert_views_are_current(site)
    assert site.check("views").passed

    topic.update(id=1, name="fourth")
    site.ingest(topic.records)
    (site.store().table.path / "metadata" / "version-hint.text").write_text("damaged")
    with pytest.raises(CoexistError, match="iceberg view cannot be read"):
        site.clean()
    assert (site.store().journal.all_files(), len(files_holding(site, "third"))) == ([], 1)


def test_a_view_shows_one_commit_though_only_some_groups_are_compacted(site, topic):
    def shown():
        [status] = json.loads(site.run("status", "--json").stdout)
        rows = {engine: view_rows(site, engine).to_pylist() for engine in ENGINES}
        for engine, instant in status["view_instants"].items():
            assert rows[engine] == rows_of(site.reader(), as_of=instant)
        return [row["name"] for row in rows["delta"]]

    site.table(engines=ENGINES, partition_by="name", index={"buckets": 1})
    site.ingest(
        topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "a"}, {"id": 3, "name": "b"})
    )
    site.ingest([topic.update(id=1, name="b")])
    with (store := site.store()).locked() as writer:
        writer.compact_now([group for group in store.files().current if group.partition == "b"])
    site.clean()
    assert shown() == ["a", "a", "b"]
    site.compact()
    assert shown() == ["b", "a", "b"]


def test_approving_an_exclusion_says_so_and_clears_the_files_and_the_views(site, topic, spark):
    site.table(engines=ENGINES).ingest(topic.snapshot({"id": 1, "name": "zq-first"}))
    site.ingest([topic.update(id=1, name="zq-second")])
    site.table(engines=ENGINES, source={"exclude": ["name"]}, approved=False)
    assert "are removed for good" in site.run("approve", "items", "--dry-run").stdout
    assert files_holding(site, "zq-") != []
    site.run("approve", "items", "--by", "Kari", "--yes")
    assert (site.values(), files_holding(site, "zq-")) == ([(1, None)], [])
    assert_views_are_current(site)
    assert_plain_hudi(site, spark)
