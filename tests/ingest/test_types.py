"""Each of Debezium's types: the column it gives, and its value as `show` prints it."""

import base64
import json

import pytest

from tests.support.events import (
    UNAVAILABLE,
    Topic,
    array,
    decimal,
    semantic,
    struct,
    unscaled,
    variable_decimal,
)


def time(type_, name):
    return semantic(type_, f"time.{name}")


def connect(type_, name):
    return {"type": type_, "name": f"org.apache.kafka.connect.data.{name}"}


def a_map(keys, values):
    return {"type": "map", "keys": {"type": keys}, "values": {"type": values, "optional": True}}


UNSIGNED = {"type": "int64", "parameters": {"__debezium.source.column.type": "BIGINT UNSIGNED"}}
GEOMETRY = struct({"wkb": "bytes", "srid": "int32"}, name="io.debezium.data.geometry.Geometry")
STRUCTURED = struct(
    {"year": "int32", "specialValue": "string"}, name="io.debezium.time.StructuredDate"
)
SPARSE = struct({"dimensions": "int16", "vector": a_map("int16", "double")})
FINE = "2024-01-02T03:04:05.1234567+02:00"
TYPES = [
    ("int8", -128, "int", -128),
    ("int64", 2**63 - 1, "long", 2**63 - 1),
    ("float", 0.1, "float", 0.1),
    ("double", "NaN", "double", "NaN"),
    ("double", "-Infinity", "double", "-Infinity"),
    ("bytes", "AP8=", "binary", "AP8="),
    (array("int32"), [1, None], "array<int>", [1, None]),
    (
        array(time("int64", "MicroTimestamp")),
        [1],
        "array<timestamp_ntz>",
        ["1970-01-01T00:00:00.000001"],
    ),
    (a_map("string", "string"), {"a": None}, "map<string,string>", {"a": None}),
    (decimal(5, 2), "AJw=", "decimal(5,2)", "1.56"),
    (decimal(5, 2), 1.5, "decimal(5,2)", "1.50"),
    (decimal(38, 1), unscaled(10**38 - 1), "decimal(38,1)", "9" * 37 + ".9"),
    (decimal(65, 30), unscaled(1 - 10**65), "decimal_text", f"-{'9' * 35}.{'9' * 30}"),
    (decimal(3, -2), unscaled(123), "decimal(5,0)", "12300"),
    (decimal(2, 5), unscaled(12), "decimal(5,5)", "0.00012"),
    (variable_decimal(), {"scale": -3, "value": unscaled(7)}, "decimal_text", "7000"),
    (UNSIGNED, -1, "decimal(20,0)", "18446744073709551615"),
    (time("int32", "Date"), -719_162, "date", "0001-01-01"),
    (time("int32", "Date"), -719_163, "date", "0000-12-31"),
    (time("int32", "Date"), 0, "date", "1970-01-01"),
    (connect("int32", "Date"), 2_932_897, "date", "+10000-01-01"),
    (time("int32", "Time"), 86_400_000, "time", "24:00:00"),
    (connect("int32", "Time"), 1, "time", "00:00:00.001000"),
    (time("int64", "MicroTime"), -3_020_399_000_000, "time", "-838:59:59"),
    (time("int64", "NanoTime"), 100, "time_ns", "00:00:00.000000100"),
    (connect("int64", "Timestamp"), -1, "timestamp_ntz", "1969-12-31T23:59:59.999000"),
    (time("int64", "NanoTimestamp"), 100, "timestamp_ns", "1970-01-01T00:00:00.000000100"),
    (
        time("string", "ZonedTimestamp"),
        "2024-01-01T01:00+08:00",
        "timestamp",
        "2023-12-31T17:00:00+00:00",
    ),
    (
        time("string", "ZonedTimestamp"),
        "-0043-03-15T12:00:00Z",
        "timestamp",
        "-0043-03-15T12:00:00+00:00",
    ),
    (time("string", "ZonedTime"), "01:02:03Z", "string", "01:02:03Z"),
    (time("string", "IsoDate"), "2024-02-29Z", "date", "2024-02-29"),
    (time("string", "IsoTime"), "10:00:00.5Z", "time", "10:00:00.500000"),
    (
        time("string", "IsoTimestamp"),
        "9999-12-31T23:59:59Z",
        "timestamp_ntz",
        "9999-12-31T23:59:59",
    ),
    (time("int32", "Year"), 2024, "int", 2024),
    (time("int64", "MicroDuration"), -1_500_000, "duration", "-PT1.500000S"),
    (time("int64", "NanoDuration"), 1, "duration_ns", "PT0.000000001S"),
    (time("string", "Interval"), "P1Y-2M3DT4H", "string", "P1Y-2M3DT4H"),
    (
        STRUCTURED,
        {"year": 1, "specialValue": None},
        "struct<year:int,specialValue:string>",
        {"year": 1, "specialValue": None},
    ),
    (semantic("string", "data.Json"), '{"a":  1.0}', "string", '{"a":  1.0}'),
    (semantic("bytes", "data.Bits", length="12"), "/w8=", "binary", "/w8="),
    (
        GEOMETRY,
        {"wkb": "AQ==", "srid": None},
        "struct<wkb:binary,srid:int>",
        {"wkb": "AQ==", "srid": None},
    ),
    (array("float") | {"name": "io.debezium.data.FloatVector"}, [0.1], "array<float>", [0.1]),
    (
        SPARSE,
        {"dimensions": 9, "vector": [[3, 0.5]]},
        "struct<dimensions:int,vector:array<struct<key:int,value:double>>>",
        {"dimensions": 9, "vector": [{"key": 3, "value": 0.5}]},
    ),
]


def land(site, type_, *values, connector="mysql"):
    topic = Topic({"id": "int32", "v": type_})
    for number, value in enumerate(values):
        topic.send("c", after={"id": number, "v": value}, source={"connector": connector})
    site.ingest(topic.records)
    return [row["v"] for row in site.rows()]


@pytest.mark.parametrize(("type_", "sent", "column", "shown"), TYPES)
def test_a_value_arrives_exactly(site, type_, sent, column, shown):
    assert land(site, type_, sent, None) == [shown, None]
    assert (site.types()["v"], site.notices()) == (column, "")


@pytest.mark.parametrize("name", ["ZonedTimestamp", "IsoTimestamp"])
@pytest.mark.parametrize("connector", ["sqlserver", "oracle", "db2"])
def test_offsets_and_nanoseconds_are_kept_as_text(site, connector, name):
    assert land(site, time("string", name), FINE, connector=connector) == [FINE]


def test_an_unknown_type_is_stored_as_sent_with_a_notice(site):
    assert land(site, semantic("string", "data.Mystery"), "x") == ["x"]
    assert "unknown type Mystery" in site.notices()


@pytest.mark.parametrize(
    ("type_", "sent", "cause"),
    [
        ("int32", 2**31, "whole number of 32 bits"),
        ("int32", 1.5, "whole number"),
        ("int32", True, "not a number"),
        ("int64", "7", "not a number"),
        ("float", 1e39, "too large"),
        ("string", 7, "not text"),
        ("string", "\ud800", "not a valid string"),
        ("bytes", "not base64!", "not base64"),
        ("boolean", 1, "true or false"),
        (array("int32"), "12", "not an array"),
        (decimal(5, 2), unscaled(1_234_567), "does not fit decimal(5,2)"),
        (decimal(5, 2), 0.001, "does not fit decimal(5,2)"),
        (variable_decimal(), {"scale": 2**31 - 1, "value": "AQ=="}, "digits"),
        (time("string", "ZonedTimestamp"), FINE, "finer than a microsecond"),
        (time("string", "IsoDate"), "2023-02-29", "calendar"),
    ],
)
def test_a_value_that_would_change_is_dead_lettered(site, type_, sent, cause):
    assert land(site, type_, sent, None) == [None]
    assert cause in site.letters()[0].cause


INFINITIES = [
    (time("string", "ZonedTimestamp"), "infinity", "9999-12-31T23:59:59.999999+00:00"),
    (time("string", "ZonedTimestamp"), "-infinity", "0001-01-01T00:00:00+00:00"),
    (time("int64", "MicroTimestamp"), 9223372036825200000, "9999-12-31T23:59:59.999999"),
    (time("int64", "Timestamp"), -9223372036832400000, "0001-01-01T00:00:00"),
    (time("int64", "NanoTimestamp"), 2**63 - 1, "2262-04-11T23:47:16.854775807"),
    (time("int32", "Date"), -2147472692, "9999-12-31"),
    (time("int32", "Date"), -2147472691, "0001-01-01"),
]


@pytest.mark.parametrize("policy", ["clamp", "set_null"])
@pytest.mark.parametrize(("type_", "sent", "clamped"), INFINITIES)
def test_infinity_is_dead_lettered_until_the_table_has_a_policy(site, type_, sent, clamped, policy):
    assert land(site, type_, sent) == []
    assert "on_infinity: clamp" in site.letters()[0].cause
    assert site.table(on_infinity=policy).replay() == {"replayed": 1}
    assert site.rows()[0]["v"] == (clamped if policy == "clamp" else None)


def test_a_declared_type_is_checked_for_each_value(site):
    site.table(types={"v": "decimal(4,2)"})
    sent = [{"scale": scale, "value": unscaled(15)} for scale in (1, 39)]
    assert land(site, variable_decimal(), *sent) == ["1.50"]
    assert "does not fit decimal(4,2)" in site.letters()[0].cause


RAW = UNAVAILABLE.encode()


@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize(
    ("type_", "value", "placeholder"),
    [
        ("string", "text", UNAVAILABLE),
        (semantic("string", "data.Json"), '{"a":"b"}', f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}'),
        ("bytes", "AQ==", base64.b64encode(RAW).decode()),
        (array("string"), ["a"], [UNAVAILABLE]),
        (array("bytes"), ["AQ=="], [base64.b64encode(RAW).decode()]),
        (array("int64"), [1], list(RAW)),
        (array(time("int32", "Date")), [1], list(RAW)),
        (array(semantic("string", "data.Uuid")), ["a"], ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        (a_map("string", "string"), {"a": "b"}, {UNAVAILABLE: UNAVAILABLE}),
    ],
)
def test_an_unchanged_large_value_is_kept(site, type_, value, placeholder, size):
    topic = Topic({"id": "int32", "v": type_})
    topic.insert(id=1, v=value)
    topic.update(id=1, v=placeholder)
    topic.delete(source := topic.source(), id=1)
    topic.send("c", after={"id": 2, "v": placeholder}, source=source)
    site.ingest_in_batches_of(size, topic.records)
    [first, *later] = [after[1] for _, _, after in site.changes() if after]
    assert first is not None
    assert later == [first, first]


def test_a_source_may_name_its_own_placeholder(site, topic):
    site.resources("erp", sources={"erp": {"unavailable_placeholder": "(same)"}})
    topic.insert(id=1, name="long")
    topic.update(id=1, name="(same)")
    site.ingest(topic.records)
    assert site.values() == [(1, "long")]


def test_a_placeholder_with_no_earlier_row_is_never_stored(site, topic):
    topic.update(id=1, name=UNAVAILABLE)
    site.ingest(topic.records)
    assert site.values() == []
    assert "no earlier row" in site.letters()[0].cause


def test_json_without_a_schema_takes_declared_types(site, topic):
    declared = {"id": "int", "a": "decimal(30,2)", "b": "decimal_bytes(5,2)", "c": "date"}
    declared |= {"d": "timestamp_ms", "e": "variable_decimal", "f": "array<date>"}
    row = '{"id": 1, "a": 1234567890123456789012345678.91, "b": "AJw=", "c": "2024-02-29", "d": 1,'
    row += ' "e": {"scale": 1, "value": "AQ=="}, "f": [0]}'
    topic.append(None, f'{{"op": "c", "before": null, "after": {row}}}'.encode())
    with pytest.raises(Exception, match=r"no schema.*schema: \{id: TYPE, a: TYPE"):
        site.ingest(topic.records)
    site.table(source={"schema": declared}).ingest(topic.records)
    assert json.dumps(site.values()) == json.dumps(
        [
            [
                1,
                "1234567890123456789012345678.91",
                "1.56",
                "2024-02-29",
                "1970-01-01T00:00:00.001000",
                "0.1",
                ["1970-01-01"],
            ]
        ]
    )
