"""Computed columns."""

import pytest

from coexist_platform import CoexistError, UsageError
from coexist_platform.joins.computed import Expression
from tests.support.events import decimal, semantic, unscaled
from tests.support.tables import DATE, Tables

COLUMNS = {"net": decimal(10, 2), "tax": decimal(10, 2), "day": DATE, "note": "string"}
COLUMNS |= {"at": semantic("int64", "time.MicroTimestamp")}


def computed(site, **expressions):
    Tables(site).add("lines", COLUMNS, (1, unscaled(1010), unscaled(253), 20_000, "x'y", 1))
    site.table("totals", sources={"erp": {"from": "lines", "computed": expressions}})
    site.catch_up("totals")
    [row], types = site.rows("totals"), site.types("totals")
    return {name: (row[name], types[name]) for name in expressions}


def test_sums_are_exact_and_each_result_has_its_true_type(empty_site):
    assert computed(
        empty_site,
        gross="net + tax",
        cents="CAST(gross * 100 AS BIGINT)",
        due="day + 30",
        note="upper(nullif(note, '')) || ' --'",
        later='"at" + INTERVAL 1 HOUR',
        is_large="CASE WHEN net BETWEEN 10 AND 20 THEN true END",
    ) == {
        "gross": ("12.63", "decimal(11,2)"),
        "cents": (1263, "long"),
        "due": ("2024-11-03", "date"),
        "note": ("X'Y --", "string"),
        "later": ("1970-01-01T01:00:00.000001", "timestamp_ntz"),
        "is_large": (True, "boolean"),
    }


@pytest.mark.parametrize(
    "sql",
    [
        *("(SELECT 1)", "(SELECT * FROM read_text('/etc/hostname'))", "sum(net)", "unnest([1, 2])"),
        *("row_number() OVER ()", "*", "COLUMNS('n.*')", "$1", "1, 2", "1 AS a", "DISTINCT net"),
        "a FROM (SELECT random() AS a, 1 AS joined) b JOIN (SELECT 1) c ON 0 IS DISTINCT",
        *("now()", "random()", "uuid()", "today()", "age(day)", "ago(INTERVAL 1 DAY)"),
        *("current_setting('threads')", "getvariable('a')", "current_database()", "version()"),
        *("1 FROM joined UNION SELECT 2", "1; SELECT 2", "net +", "1 FROM joined, joined --"),
    ],
)
def test_what_could_reach_beyond_the_row_is_refused(sql):
    with pytest.raises(UsageError, match="computed column `b`"):
        Expression("assets/a.yaml", "b", sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("current_date", "The row has no column `current_date`"),
        ("nett", "Did you mean `net`"),
        ("note + 1", "No function matches"),
        ("[net]", "No column can hold its type"),
    ],
)
def test_an_expression_that_does_not_fit_the_row_says_why(empty_site, sql, message):
    with pytest.raises(UsageError, match=message):
        computed(empty_site, a=sql)


def test_a_failure_for_one_row_stops_the_table_without_showing_the_value(empty_site):
    with pytest.raises(CoexistError, match=r"It fails for a row \(Conversion\)") as caught:
        computed(empty_site, a="CAST(note AS INTEGER)")
    assert "x'y" not in str(caught.value)
