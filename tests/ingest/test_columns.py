"""Column names, and schema changes."""

import time
from dataclasses import replace

import pytest

from coexist_platform.core.errors import TableStopped, UsageError
from coexist_platform.core.names import is_safe
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.repair import pausing
from tests.support.events import Topic, decimal, semantic, struct, unscaled, wrapped
from tests.support.feeds import feed_of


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


@pytest.mark.parametrize("typed", ["Name", "nme", "names"])
def test_a_misspelt_exclusion_stops_before_the_column_is_stored(site, topic, typed):
    topic.insert(id=1, name="private")
    with pytest.raises(TableStopped, match="Did you mean `name`"):
        site.table(source={"exclude": [typed]}).ingest(topic.records)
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


@pytest.mark.parametrize("neighbour", ["reset_password_token_expiry", "reset_password_sent_at"])
def test_a_secret_that_the_connector_leaves_out_is_not_taken_for_its_neighbour(site, neighbour):
    topic = Topic({"id": "int32", neighbour: "string"})
    site.table(source={"exclude": ["reset_password_token"]}).ingest([topic.insert(id=1)])
    assert site.values() == [(1, None)]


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


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize(("type_", "value"), [("string", "new"), ("int32", 5), ("boolean", True)])
def test_a_column_that_is_dropped_and_added_again_starts_empty(site, topic, type_, value, size):
    topic.insert(id=1, name="old")
    topic.columns = {"id": "int32"}
    topic.insert(id=2)
    topic.columns = {"id": "int32", "name": type_}
    topic.insert(id=3, name=value)
    topic.redeliver(topic.records)
    topic.insert(id=4, name=value)
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == [(1, None), (2, None), (3, value), (4, value)]
    assert [op for op, _, _ in site.changes()] == ["insert", "insert", "update", "insert", "insert"]


def test_a_retyped_column_waits_for_the_partition_that_shows_its_drop(site, topic):
    for partition in (0, 1):
        topic.send("c", after={"id": partition, "name": "old"}, partition=partition)
    site.ingest(early := list(topic.records))
    topic.columns = {"id": "int32"}
    late = topic.send("c", after={"id": 2}, partition=1)
    topic.columns = {"id": "int32", "name": "bytes"}
    fresh = topic.send("c", after={"id": 3, "name": "AQ=="}, partition=0)
    fresh = replace(fresh, timestamp_ms=int(time.time() * 1000))
    assert not TableIngest(site.ctx, site.spec(), feed_of([*early, fresh])).step().counts
    site.ingest([*early, fresh, late])
    assert site.values() == [(0, None), (1, None), (2, None), (3, "AQ==")]


@pytest.mark.parametrize("size", [1, 10])
def test_an_older_schema_from_a_redelivery_or_a_slow_partition_drops_no_column(site, topic, size):
    early, topic.columns = topic.source(), {"id": "int32"}
    topic.insert(id=1)
    topic.columns = {"id": "int32", "name": "string"}
    topic.insert(id=2, name="kept")
    topic.redeliver(topic.records[:1])
    topic.columns = {"id": "int32"}
    topic.send("c", after={"id": 3}, source=early, partition=1)
    topic.columns = {"id": "int32", "name": "string"}
    topic.insert(id=4, name="too")
    site.ingest_in_batches_of(size, topic.records)
    assert site.values() == [(1, None), (2, "kept"), (3, None), (4, "too")]


def test_a_column_that_postgresql_has_moved_to_the_end_stops_the_table(site):
    topic = Topic({"id": "int32", "code": "string", "name": "string"})
    topic.insert(id=1, code="old")
    topic.columns = {"id": "int32", "name": "string", "code": "string"}
    topic.insert(id=2)
    with pytest.raises(TableStopped, match=r"`code` has moved.*coexist resnapshot"):
        site.ingest(topic.records)
    pausing.resume(site.ctx, site.spec(), accept=True)
    site.ingest(topic.records)
    assert len(site.values()) == 2


def test_a_key_renamed_by_its_letter_case_still_finds_its_row(site, topic):
    topic.insert(id=1, name="a")
    topic.columns, topic.key = {"ID": "int32", "Name": "string"}, ("ID",)
    topic.update(ID=1, Name="b")
    site.ingest(topic.records)
    assert site.rows() == [{"id": 1, "name": "b"}]


def test_flattening_leaves_the_tables_own_underscored_columns(site, topic):
    columns = {"id": "int32", "__createdAt": "string", "__deleted": "boolean", "__table": "string"}
    row = {"id": 1, "__createdAt": "today", "__deleted": True}
    topic.append(None, wrapped(struct(columns), row | {"__table": "items"}))
    site.ingest(topic.records)
    assert site.rows() == [row]


@pytest.mark.parametrize("connector", ["sqlserver", "postgresql"])
@pytest.mark.parametrize("types", [{}, {"at": "string"}])
@pytest.mark.parametrize(
    ("form", "count", "text"),
    [
        ("Timestamp", 86_400_500, "1970-01-02T00:00:00.5Z"),
        ("NanoTimestamp", 1_000, "1970-01-01T00:00:00.000001Z"),
        ("Date", 1, "1970-01-02Z"),
        ("MicroTime", 60 * 10**6, "00:01:00Z"),
    ],
)
def test_a_time_in_the_key_finds_its_row_in_another_precision_mode(
    site, connector, types, form, count, text
):
    topic = Topic({"at": semantic("int64", f"time.{form}"), "name": "string"}, ("at",))
    topic.send(
        "c", after={"at": count, "name": "a"}, source=topic.source() | {"connector": connector}
    )
    topic.columns["at"] = semantic(
        "string", "time.Iso" + form.replace("Nano", "").replace("Micro", "")
    )
    topic.send(
        "u", after={"at": text, "name": "b"}, source=topic.source() | {"connector": connector}
    )
    site.table(key=["at"], types=types).ingest_in_batches_of(1, topic.records)
    assert ([row["name"] for row in site.rows()], site.letters()) == (["b"], [])
