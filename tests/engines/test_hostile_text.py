"""Names and values that SQL, a path, a page or a spreadsheet would act on stay text."""

import csv
import io

import pytest

from tests.support.events import Topic

TEXTS = ["a'; DROP TABLE reads; --", '"b" `c` ${d}', "../../e", "<script>f</script>", "=1+1"]


@pytest.mark.parametrize("text", [text for text in TEXTS if "/" not in text])
def test_a_table_or_a_subject_cannot_have_such_a_name(empty_site, text):
    empty_site.table(text, approved=False)
    empty_site.table(personal_data={"subject": text, "by": "id"}, approved=False)
    broken = empty_site.ctx.project.broken
    assert (broken.keys(), "Rename it" in str(broken[text])) == ({text, "items"}, True)


def test_storage_can_be_beside_the_project(site, topic, tmp_path):
    site.resources("storage", storage={"path": "../beside"}), site.ingest([topic.insert(id=1)])
    assert (site.values(), site.reader().path.parent.parent) == ([(1, None)], tmp_path / "beside")


def test_columns_keys_partitions_consumers_and_signers_can(empty_site, tmp_path):
    site, topic = empty_site, Topic(dict.fromkeys(["id", "place", *TEXTS], "string"))
    site.table(partition_by={"column": "place"}, personal_data={"subject": "customer", "by": "id"})
    site.ingest(topic.snapshot(*(dict.fromkeys(topic.columns, text) for text in TEXTS)))
    shown = site.run("show", "items", "--format", "csv").stdout
    _, *rows = csv.reader(io.StringIO(shown))
    assert sorted(rows) == sorted([text.replace("=", "'=")] * 7 for text in TEXTS)

    for consumer in TEXTS:
        with site.reader().changes(consumer=consumer) as changes:
            assert len(changes.to_pandas()) == len(TEXTS)
    site.run("erase", "customer", TEXTS[2], "--by", TEXTS[3], "--reason", TEXTS[0], "--now")
    assert sorted(row["id"] for row in site.rows()) == sorted({*TEXTS} - {TEXTS[2]})
    site.run("report", "--html", "report.html")
    pages = [page.read_text() for page in site.root.rglob("*.html")]
    assert (len(pages), any("<script>" in page for page in pages)) == (2, False)
    assert list(tmp_path.iterdir()) == [site.root]
    assert [path.name for path in (site.root / ".coexist" / "register").iterdir()] == ["items"]
