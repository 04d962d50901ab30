import pytest

from tests.support.events import Topic, array, decimal, unscaled


def as_text(type_, length, scale):
    facts = {"type": type_, "length": str(length), "scale": str(scale)}
    return {
        "parameters": {f"__debezium.source.column.{name}": fact for name, fact in facts.items()}
    }


def landed(site, type_, *values, **settings):
    topic = Topic({"id": "int32", "v": type_})
    for number, value in enumerate(values):
        topic.insert(id=number, v=value)
    site.table(**settings).ingest(topic.records)
    return [row["v"] for row in site.rows()], " ".join(letter.cause for letter in site.letters())


NUMERIC = {"type": "string", **as_text("NUMERIC", 12, 2)}


@pytest.mark.parametrize(
    ("type_", "value", "stored"),
    [
        (NUMERIC, "-1.50", "decimal(12,2)"),
        ({"type": "string", **as_text("NUMERIC", 0, 0)}, "1.500", "decimal_text"),
        ({"type": "string", **as_text("PRICE", 8, 3)}, "0.001", "decimal(8,3)"),
        ({"type": "string", **as_text("VARCHAR", 8, 0)}, "007", "string"),
        (array("string") | as_text("_NUMERIC", 5, 1), ["1.5", None], "array<decimal(5,1)>"),
    ],
)
def test_a_number_that_is_sent_as_text_has_its_sources_type(site, type_, value, stored):
    assert (landed(site, type_, value), site.types()["v"]) == (([value], ""), stored)


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({}, ["1.50"]),
        ({"on_infinity": "set_null"}, ["1.50", None, None]),
        ({"types": {"v": "string"}}, ["1.50", "NaN", "-Infinity"]),
    ],
)
def test_nan_is_kept_as_text_made_null_or_dead_lettered(site, settings, shown):
    values, causes = landed(site, NUMERIC, "1.50", "NAN", "NEGATIVE_INFINITY", **settings)
    assert (values, "as `string` under `types`" in causes) == (shown, not settings)


@pytest.mark.parametrize(("first", "value"), [(decimal(12, 2), unscaled(150)), ("string", "1.50")])
def test_a_stored_column_keeps_its_type_when_the_connector_is_proposed_anew(site, first, value):
    topic = Topic({"id": "int32", "v": first})
    site.ingest([topic.insert(id=1, v=value)])
    types, topic.columns["v"] = site.types(), NUMERIC
    topic.insert(id=2, v="2.50")
    site.ingest(topic.records)
    assert (site.values(), site.types()) == ([(1, "1.50"), (2, "2.50")], types)


@pytest.mark.parametrize(
    ("items", "sent"), [("int32", [None, None]), ("string", ["[Ljava.lang.String;@5e9f23b4"])]
)
def test_what_debezium_makes_of_inner_arrays_is_dead_lettered(site, items, sent):
    values, causes = landed(site, array(items), [], sent)
    assert (values, "several dimensions" in causes) == ([[]], True)


def test_an_array_that_is_declared_may_hold_only_nulls(site):
    assert landed(site, array("int32"), [None], types={"v": "array<int>"}) == ([[None]], "")
