import pytest

from coexist_platform.proposals import from_database
from tests.support.events import Topic


def filled(columns, row, rows=100):
    numbers = f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {rows})"
    return f"CREATE TABLE orders ({columns}); {numbers} INSERT INTO orders SELECT {row} FROM s;"


@pytest.mark.parametrize(
    ("columns", "row", "key", "warning"),
    [
        ("a int, b int, PRIMARY KEY (b, a)", "n, 1", ["b", "a"], None),
        ("id int, label text NOT NULL UNIQUE", "1, n", ["label"], None),
        ("remark text, OrderNo int", "n, n", ["OrderNo"], "Nothing in the source keeps"),
        ("firma_id int, ordrenr int", "n % 2, n / 2", ["firma_id", "ordrenr"], "Nothing in"),
        ("vare_id int, dag date", "n % 9, date('now', (n / 9) || ' day')", ["vare_id", "dag"], "N"),
        ("order_no int, shop_id int", "min(n, 99), n % 7", [], "It has 1 repeat in all 100 rows"),
        ("shop_id int REFERENCES orders, doc_no int", "n, n", ["doc_no"], "Nothing in the source"),
        ("shop_id int, order_no int", "n, n", ["order_no"], "Nothing in the source"),
        ("order_no int", "nullif(n, 5)", [], "It has 1 null in all 100 rows"),
        ("label text UNIQUE", "nullif(n, 5)", [], "(label) looks like a key, but is not one"),
        ("id int", "n % 3", [], "(id) looks like a key, but is not one"),
        ("remark text, paid int, at datetime", "n, n, n", [], "No key is safe"),
    ],
)
def test_a_key_is_declared_discovered_or_refused(source, columns, row, key, warning):
    table = source.execute(filled(columns, row)).propose()["orders"]
    assert list(table.key) == key
    assert warning in " ".join(table.warnings) if warning else not table.warnings
    spec = source.site.approve().spec("orders")
    assert (list(spec.key), spec.append_only) == (key, not key)


def test_a_repeat_far_beyond_the_sample_is_found(source):
    table = source.execute(filled("order_no int", "n % 20000", 20_001)).propose()["orders"]
    assert (table.key, table.rows) == ((), 20_001)
    assert "1 repeat in all 20,001 rows" in " ".join(table.warnings)
    assert "# WARNING: No key is safe" in (source.site.root / table.file).read_text()


def test_a_key_that_changes_while_the_database_is_watched_is_warned_of(source, monkeypatch):
    source.execute(filled("code text PRIMARY KEY, ean text NOT NULL UNIQUE", "n, 'e' || n"))
    renaming = "UPDATE orders SET code = 'x' WHERE code = '7'; DELETE FROM orders WHERE code = '8'"
    monkeypatch.setattr(from_database.time, "sleep", lambda _: source.execute(renaming))
    [warning] = source.propose(watch=1)["orders"].warnings
    assert "(code) was changed 1 time" in warning
    assert "(ean) was not seen to change" in warning
    assert not source.propose(watch=1)["orders"].warnings


def test_a_text_key_that_is_built_to_change_is_warned_of(source):
    source.execute(
        "CREATE TABLE goods (code text PRIMARY KEY); CREATE TABLE stock (id int PRIMARY KEY,"
        " code text, FOREIGN KEY (code) REFERENCES goods (code) ON UPDATE CASCADE)"
    )
    assert "ON UPDATE CASCADE" in source.propose()["goods"].warnings[0]


def test_a_key_that_changes_in_the_stream_is_warned_of(source, topic):
    topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    topic.update(id=1, name="c"), topic.delete(id=2), topic.insert(id=3, name="b")
    assert source.propose(topic)["items"].warnings == []

    topic.delete(place := topic.source(), id=3)
    topic.send("c", after={"id": 4, "name": "b"}, source=place)
    assert "(id) was changed 1 time" in source.propose(topic)["items"].warnings[0]


@pytest.mark.parametrize("is_snapshot", [True, False])
def test_a_kafka_key_that_two_rows_share_is_warned_of(source, topic, is_snapshot):
    rows = [{"id": 1, "name": "a"}, {"id": 1, "name": "b"}]
    topic.snapshot(*rows) if is_snapshot else [topic.insert(**row) for row in rows]
    assert "(id) is not safe" in source.propose(topic)["items"].warnings[0]


def test_a_keyless_stream_is_replayed_before_its_key_is_judged(source):
    topic, rows = Topic(key=()), [{"id": n, "name": "a"} for n in range(30)]
    topic.snapshot(*rows), topic.snapshot(*rows)
    topic.redeliver([topic.insert(id=30, name="a")])
    topic.send("u", rows[0], rows[0] | {"name": "b"})
    assert (table := source.propose(topic)["items"]).key == ("id",)
    assert table.rows == 31

    topic.insert(id=30, name="a")
    assert "1 repeat in all 32 rows" in source.propose(topic)["items"].warnings[0]
