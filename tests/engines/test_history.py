"""A history through real cleaning and compaction, and from another engine."""

from coexist_platform import Register
from tests.support.engines import files_holding
from tests.support.replica import moment, rows_of
from tests.support.site import Site
from tests.support.tables import Tables, customer


def test_the_past_outlasts_the_journal_and_hudis_files_until_the_person_is_erased(spark, tmp_path):
    tables = Tables(site := Site(tmp_path / "project", spark))
    settings = {"history": "10y", "retention": "0s", "personal_data": customer()}
    tables.add("items", "name", (1, "zq-old"), (2, "deleted"), **settings)
    then = moment()
    tables.topics["items"].delete(id=2), tables.send("items", 1, "zq-new")
    site.compact(everything=True), site.clean()
    assert site.store().journal.horizon().sequence == 4
    assert [row["name"] for row in rows_of(site.reader(), as_of=then)] == ["zq-old", "deleted"]
    versions = spark().read.parquet(f"{site.store().history.folder}/*.parquet")
    names = [row.name for row in versions.orderBy("_coexist_sequence").collect()]
    assert names == ["zq-old", "deleted", None, "zq-new"]

    assert site.erase(1, now=True).receipts[0].state == "gone"
    past = Register(site.root).sql("SELECT name FROM items", as_of=then)
    assert (past["name"].tolist(), files_holding(site, "zq-")) == (["deleted"], [])
