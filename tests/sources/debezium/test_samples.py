"""Other projects' samples of Debezium's output: each is read rightly, or refused with its cause."""

import io
import json
import re

import fastavro
import pytest

from coexist_platform.core.errors import CoexistError, TableStopped
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.sources.debezium.schema_file import SchemaFile
from tests.support.captures import SHARED, needs_public_data
from tests.support.feeds import feed_of

pytestmark = needs_public_data

SAMPLES = SHARED / "debezium-samples"
CUSTOMER = {"id": "int", "first_name": "string", "last_name": "string", "email": "string"}
PRODUCT = {"id": "int", "name": "string", "description": "string", "weight": "double"}
ORDER = {"order_id": "int", "order_date": "timestamp_ms", "customer_name": "string"}
ORDER |= {"price": "variable_decimal", "product_id": "int", "order_status": "int"}


def declared_from_first_row(file, **types):
    """The given types, and for the other columns the type that their first value suggests."""
    event = json.JSONDecoder().raw_decode((SAMPLES / file).read_text())[0]
    guesses = {bool: "boolean", int: "long", float: "double", dict: "variable_decimal"}
    row = event.get("payload", event)["after"]
    return {name: guesses.get(type(value), "string") for name, value in row.items()} | types


# File: key, declared types, rows at the end, and some values of the first row.
READ = {
    "flattened-arrays.json": ("name", None, 1, {"pay_by_quarter": [10000, 10001, 10002, 10003]}),
    "flattened-geometry.json": (
        "id",
        None,
        1,
        {"g": {"wkb": "AQEAAAAAAAAAAADwPwAAAAAAAPA/", "srid": 123}},
    ),
    "flattened-with-schema.json": ("id", None, 1, {"order_date": "2016-02-19", "quantity": 2}),
    "mysql-alltypes-with-schema.txt": (
        "_id",
        None,
        1,
        {"_fixed": "123456789876543212345678987654321.110", "_time": "10:13:23", "_year": 2023},
    ),
    "mysql-alltypes-key-value-propagated.txt": (
        "_id",
        None,
        2,
        {"_bigint_unsigned": "20000000000"},
    ),
    "mysql-delete-value.json": ("id", None, 0, {}),
    "mysql-evolution-1.txt": ("id", None, 1, {"name": "scooter", "weight": 3.14}),
    "mysql-evolution-2.txt": ("id", None, 1, {"age": 18}),
    "mysql-schema-change.json": ("id", None, 0, {}),
    "mysql-stream-with-schema.txt": ("id", None, 5, {"first_name": "Sally"}),
    "mysql-stream-schemaless.txt": ("id", CUSTOMER, 5, {"first_name": "Sally"}),
    "mysql-unknown-property.json": (
        "id",
        CUSTOMER | {"middle_name": "string"},
        1,
        {"middle_name": "L"},
    ),
    "mysql-payload-only-wrapper.txt": (
        ["L_ORDERKEY", "L_LINENUMBER"],
        {"L_EXTENDEDPRICE": "decimal(15,2)", "L_SHIPDATE": "date"},
        3,
        {"L_EXTENDEDPRICE": "55828.11", "L_SHIPDATE": "1992-06-22"},
    ),
    "oracle-alltypes-schemaless.txt": (
        "F1",
        {"F27": "timestamp_ms", "F30": "timestamp"},
        1,
        {"F2": "1", "F27": "2024-12-17T15:23:32", "F30": "2024-12-17T15:23:37.618000+00:00"},
    ),
    "sqlserver-alltypes-schemaless.txt": (
        "id",
        {"f36": "time_ns", "f37": "time_ms", "f39": "timestamp_ns"},
        1,
        {"f36": "21:02:03", "f37": "21:02:04", "f39": "2024-12-16T21:02:07"},
    ),
    "postgres-alltypes-with-schema.json": ("id", None, 1, {"time_column": "11:12:51.219026"}),
    "postgres-arrays.json": ("c_id", None, 1, {"c_date": ["2025-01-30"], "c_integer": [10, 20]}),
    "postgres-flattened-temporals.json": ("c_id", None, 3, {"c_json": None}),
}
# File: key, declared types, and the cause given.
REFUSED = {
    "SOURCES.md": ("id", None, "holds no JSON object"),
    "envelope.avsc": ("id", None, "not a Debezium event"),
    "mysql-delete-key.json": ("id", None, "a key with no event after it"),
    "mysql-numeric-decimals-expected.json": ("id", None, "not a Debezium event"),
    "postgres-avro-json-encoding.txt": ("order_id", ORDER, "not a Debezium event"),
    "postgres-no-before-image.txt": ("id", PRODUCT, "This delete names no row"),
    "postgres-unparseable-key.txt": ("order_id", ORDER, "The key cannot be read"),
}


def ingest(site, file, key, declared):
    site.table(key=key, source={"schema": declared or {}}).ingest_file(SAMPLES / file, "items")


def test_every_sample_is_covered():
    assert {path.name for path in SAMPLES.iterdir()} == {*READ, *REFUSED}


@pytest.mark.parametrize("file", READ)
def test_a_sample_is_read(site, file):
    key, declared, count, values = READ[file]
    if declared:
        with pytest.raises(TableStopped, match="no schema"):
            ingest(site, file, key, None)
    ingest(site, file, key, declared and declared_from_first_row(file, **declared))
    rows = site.rows()
    assert (len(rows), site.letters()) == (count, [])
    assert {name: rows[0][name] for name in values} == values


@pytest.mark.parametrize("file", REFUSED)
def test_a_sample_is_refused_with_its_cause(site, file):
    key, declared, cause = REFUSED[file]
    try:
        ingest(site, file, key, declared)
        said = " ".join(letter.cause for letter in site.letters())
    except CoexistError as error:
        said = str(error)
    assert cause in said


def test_the_evolution_samples_make_one_table(site):
    for step in (1, 2):
        ingest(site, f"mysql-evolution-{step}.txt", "id", None)
    assert [row["age"] for row in site.rows()] == [None, 18]


def test_avros_json_encoding_is_read_once_it_is_binary(site, topic, tmp_path):
    header, *lines = (SAMPLES / "postgres-avro-json-encoding.txt").read_text().splitlines()
    schemas = re.split(r"\^", header)
    (path := tmp_path / "schemas.json").write_text(
        json.dumps({n: {"schema": s} for n, s in enumerate(schemas)})
    )

    def binary(number, text):
        if not text.strip():
            return None
        schema, body = json.loads(schemas[number]), io.BytesIO()
        fastavro.schemaless_writer(
            body, schema, next(fastavro.json_reader(io.StringIO(text), schema))
        )
        return b"\0" + number.to_bytes(4) + body.getvalue()

    for line in lines:
        topic.append(*map(binary, (0, 1), line.partition("^")[::2]))
    TableIngest(
        site.table(key="order_id").ctx, site.spec(), feed_of(topic.records), SchemaFile(path)
    ).step()
    assert [(row["order_id"], row["product_id"]) for row in site.rows()] == [(2, 2), (3, 2)]
    assert site.letters() == []
