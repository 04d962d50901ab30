"""Values that the source has not logged, or has replaced by a placeholder."""

import base64
import itertools

import pytest

from coexist_platform.core.errors import TableStopped
from tests.support.events import UNAVAILABLE, Topic

SIZES = pytest.mark.parametrize("size", [1, 2, 100])
COLUMNS = {"id": "int32", "name": "string", "status": "string"}
WHOLE = {"id": 1, "name": "bolt", "status": "new"}


def sources(connector):
    for n in itertools.count(1):
        place = {
            "oracle": {"commit_scn": str(n), "scn": str(n), "txId": str(n)},
            "sqlserver": {"commit_lsn": f"0000002a:{n:08x}:0003"},
            "mysql": {"file": "b.000001", "pos": n, "row": 0},
        }
        yield {"connector": connector, "ts_ms": 1000 * n} | place[connector]


def started(connector, columns=COLUMNS):
    topic, source = Topic(columns), sources(connector)
    topic.send("c", after=WHOLE, source=next(source))
    return topic, source


@SIZES
@pytest.mark.parametrize("connector", ["oracle", "sqlserver"])
def test_null_in_both_images_keeps_the_value_and_null_in_one_clears_it(site, connector, size):
    topic, source = started(connector)
    for old, new in (("new", "posted"), ("posted", "paid")):
        topic.send("u", {"id": 1, "status": old}, {"id": 1, "status": new}, next(source))
    topic.send("u", {"id": 1, "name": "bolt"}, {"id": 1}, next(source))
    site.ingest_in_batches_of(size, topic.records)
    afters = [after for *_, after in site.changes()[1:]]
    assert afters == [(1, "bolt", "posted"), (1, "bolt", "paid"), (1, None, "paid")]


@SIZES
def test_a_key_change_keeps_the_columns_that_were_not_logged(site, size):
    topic, source = started("oracle")
    topic.move({"id": 1}, {"id": 2}, next(source))
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == [(2, "bolt", "new")]


@SIZES
@pytest.mark.parametrize(
    ("connector", "name", "before"),
    [("mysql", "string", {}), ("oracle", {"type": "string", "optional": False}, {"name": ""})],
)
def test_an_image_that_may_hide_a_value_stops_the_table(site, connector, name, before, size):
    topic, source = started(connector, COLUMNS | {"name": name})
    topic.send("u", {"id": 1} | before, {"id": 1, "status": "posted"} | before, next(source))
    with pytest.raises(TableStopped, match=r"what `name` held.*binlog_row_image=FULL"):
        site.ingest_in_batches_of(size, topic.records)
    assert site.rows() == [WHOLE]


def test_a_null_that_a_foreign_key_set_without_a_word_is_taken_when_it_shows(site):
    topic, source = started("mysql")
    topic.send("u", {"id": 1, "status": "new"}, {"id": 1, "status": "posted"}, next(source))
    site.ingest(topic.records)
    assert site.values() == [(1, None, "posted")]


ENCODINGS = {
    "base64": lambda raw: base64.b64encode(raw).decode(),
    "base64-url-safe": lambda raw: base64.urlsafe_b64encode(raw).decode(),
    "hex": bytes.hex,
}


@pytest.mark.parametrize("mode", [*ENCODINGS, "bytes"])
@pytest.mark.parametrize(
    ("setting", "raw"),
    [(UNAVAILABLE, UNAVAILABLE.encode()), ("???>>>", b"???>>>"), ("hex:FFfe00", b"\xff\xfe\0")],
)
def test_a_placeholder_is_known_in_each_binary_mode(site, mode, setting, raw):
    site.resources("erp", sources={"erp": {"unavailable_placeholder": setting}})
    topic = Topic({"id": "int32", "scan": "bytes" if mode == "bytes" else "string"})
    topic.insert(id=1, scan="AQID")
    topic.update(id=1, scan=ENCODINGS.get(mode, ENCODINGS["base64"])(raw))
    site.ingest(topic.records)
    assert (site.values(), len(site.changes())) == ([(1, "AQID")], 2)
