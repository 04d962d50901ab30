"""Column names, and schema changes."""

import pytest

from coexist_platform.core.errors import TableStopped, UsageError
from coexist_platform.core.names import is_safe
from coexist_platform.repair import pausing
from tests.support.events import Topic, decimal, unscaled


def test_awkward_names_become_distinct_columns_that_keep_the_original(site):
    names = ["beløp", "beloep", "Order No", "Order_No", "1st", "lån", "løn", "Id", "数量", "单价"]
    names += ["_hoodie_is_deleted", "_coexist_key"]
    topic = Topic({"id": "int32"} | dict.fromkeys(names, "string"))
    topic.insert(id=1, **{name: name for name in names})
    site.ingest(topic.records)
    columns, [row] = site.store().checkpoint().columns[1:], site.rows()
    assert [row[column.name] for column in columns] == [c.source_name for c in columns] == names
    assert all(is_safe(column.name) for column in columns)
    assert len({name.lower() for name in row}) == len(row)
    assert {"beloep": "beloep", "c_1st": "1st", "laan": "lån", "loen": "løn"}.items() <= row.items()


def test_a_name_stays_when_a_later_column_would_take_it(site):
    topic = Topic({"id": "int32", "beløp": "int32"})
    topic.insert(id=1, beløp=1)
    topic.columns["beloep"] = "int32"
    topic.update(id=1, beløp=2, beloep=3)
    site.ingest_in_batches_of(1, topic.records)
    assert site.values() == [(1, 2, 3)]


def test_avro_escapes_and_plain_names_are_one_column(site):
    topic = Topic({"bel_u00f8p_u005fid": "int32"}, key=("bel_u00f8p_u005fid",))
    topic.insert(bel_u00f8p_u005fid=1)
    site.table(key=["beløp_id"]).ingest(topic.records)
    assert site.rows() == [{"beloep_id": 1}]


def test_columns_can_be_renamed_and_excluded(site):
    topic = Topic({"id": "int32", "tlf": "string", "secret": "int32"})
    topic.insert(id=1, tlf="1", secret="not even valid")
    site.table(
        key=["number"], source={"columns": {"number": "id", "phone": "tlf"}, "exclude": "secret"}
    )
    site.ingest(topic.records)
    assert site.rows() == [{"number": 1, "phone": "1"}]


def test_a_misspelt_exclusion_stops_before_the_column_is_stored(site, topic):
    topic.insert(id=1, name="private")
    with pytest.raises(TableStopped, match="Did you mean `name`"):
        site.table(source={"exclude": ["Name"]}).ingest(topic.records)
    assert site.values() == []


def test_kafkas_key_cannot_be_excluded(site, topic):
    topic.insert(id=1, name="a")
    with pytest.raises(TableStopped, match="Deletes name their row by `id`"):
        site.table(key=["name"], source={"exclude": ["id"]}).ingest(topic.records)


@pytest.mark.parametrize("size", [1, 10])
def test_added_and_dropped_columns_flow(site, topic, size):
    topic.snapshot({"id": 1, "name": "a"}, {"id": 2, "name": "b"})
    topic.columns = {"id": "int32", "city": "string"}
    topic.update(id=2, city="Bodø")
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == [(1, "a", None), (2, None, "Bodø")]
    assert "`columns: {name: city}`" in site.notices()


def test_a_declared_rename_keeps_one_column(site, topic):
    topic.insert(id=1, name="a")
    site.ingest(topic.records)
    topic.insert(id=2, name="b")
    topic.columns = {"id": "int32", "title": "string"}
    topic.insert(id=3, title="c")
    site.table(source={"columns": {"name": "title"}}).ingest(topic.records)
    assert site.values() == [(1, "a"), (2, "b"), (3, "c")]


def test_renaming_a_stored_column_is_refused(site, topic):
    site.ingest([topic.insert(id=1, name="a")])
    topic.insert(id=2, name="b")
    with pytest.raises(TableStopped, match="already stored as `name`"):
        site.table(source={"columns": {"title": "name"}}).ingest(topic.records)


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize(
    ("old", "first", "new", "second", "shown"),
    [
        ("int32", 1, "int64", 2**40, [1, 2**40]),
        ("int64", 2**40, "int32", 1, [2**40, 1]),
        ("float", 0.5, "double", 0.1, [0.5, 0.1]),
        (decimal(10, 2), unscaled(11111), decimal(20, 4), unscaled(1), ["111.1100", "0.0001"]),
        (decimal(4, 0), unscaled(9999), decimal(4, 4), unscaled(1), ["9999.0000", "0.0001"]),
        ("int64", 2**63 - 1, decimal(3, 1), unscaled(5), ["9223372036854775807.0", "0.5"]),
    ],
)
def test_a_lossless_change_of_type_flows(site, old, first, new, second, shown, size):
    topic = Topic({"id": "int32", "v": old})
    topic.insert(id=1, v=first)
    topic.columns["v"] = new
    topic.insert(id=2, v=second)
    site.ingest_in_batches_of(size, topic.records)
    assert (
        [row["v"] for row in site.rows()] == [after[1] for _, _, after in site.changes()] == shown
    )


@pytest.mark.parametrize(("new", "value", "text"), [("double", 0.5, "0.5"), ("string", "x", "x")])
def test_a_lossy_change_stops_with_the_line_that_resolves_it(site, new, value, text):
    topic = Topic({"id": "int32", "v": "int64"})
    topic.insert(id=1, v=2**63 - 1)
    topic.columns["v"] = new
    topic.insert(id=2, v=value)
    with pytest.raises(
        TableStopped, match=r"offset 1.*`types: \{v: string\}` in assets/items.yaml"
    ):
        site.ingest(topic.records)
    assert site.values() == [(1, 2**63 - 1)]
    with pytest.raises(UsageError, match="cannot be accepted"):
        pausing.resume(site.ctx, site.spec(), accept=True)
    site.table(types={"v": "string"}).ingest(topic.records)
    assert site.values() == [(1, str(2**63 - 1)), (2, text)]
    assert site.ctx.ledger.conditions.of("items").problem is None


def test_a_declared_type_that_stored_values_do_not_fit_is_refused(site):
    topic = Topic({"id": "int32", "v": "int64"})
    site.ingest([topic.insert(id=1, v=2**40)])
    topic.insert(id=2, v=1)
    with pytest.raises(TableStopped, match="a stored value of `v`"):
        site.table(types={"v": "int"}).ingest(topic.records)
    assert site.values() == [(1, 2**40)]


def test_a_narrowed_type_leaves_the_journal_readable(site):
    topic = Topic({"id": "int32", "v": "int64"})
    topic.insert(id=1, v=2**40)
    topic.update(id=1, v=1)
    site.ingest(topic.records)
    topic.insert(id=2, v=2)
    with pytest.raises(TableStopped, match="a stored value of `v`"):
        site.table(types={"v": "int"}).ingest(topic.records)
    assert site.changes()[0] == ("insert", None, (1, 2**40))
