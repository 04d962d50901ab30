"""A value is written exactly or not at all."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql

from coexist_platform.core.errors import BadRecord
from coexist_platform.migration.write_back.targets.sql_values import fitter

MOMENT = datetime(2026, 1, 2, 3, 4, 5, 678_000, UTC)


@pytest.mark.parametrize(
    ("type_", "value", "held"),
    [
        (sa.Numeric(6, 2), Decimal("1.2300"), Decimal("1.23")),
        (sa.Integer(), "47", 47),
        (sa.Integer(), Decimal("3.0"), 3),
        (sa.Boolean(), "true", True),
        (sa.REAL(), 0.1, 0.1),
        (sa.CHAR(3), "ab  ", "ab"),
        (sa.Text(), 12, "12"),
        (sa.DateTime(), MOMENT, MOMENT.replace(tzinfo=None)),
        (postgresql.TIMESTAMP(timezone=True, precision=3), MOMENT, MOMENT),
        (sa.Date(), datetime(2026, 1, 2, tzinfo=UTC), date(2026, 1, 2)),
        (sa.JSON(), '{"a": 1}', {"a": 1}),
        (sa.ARRAY(sa.Integer()), ["1", None], [1, None]),
    ],
)
def test_a_value_that_fits(type_, value, held):
    assert fitter(type_, "postgresql")(value) == held


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        (sa.Numeric(6, 2), Decimal("1.234")),
        (sa.Numeric(6), Decimal("1.5")),
        (sa.Integer(), Decimal("1.5")),
        (sa.Integer(), "007"),
        (sa.Integer(), "many"),
        (sa.Boolean(), 2),
        (sa.REAL(), 0.123456789),
        (sa.Double(), Decimal("0.12345678901234567890")),
        (sa.String(2), "abc"),
        (mysql.DATETIME(), MOMENT),
        (mysql.TIME(fsp=2), time(1, 2, 3, 456_000)),
        (sa.Date(), MOMENT),
        (sa.Uuid(), "none"),
    ],
)
def test_a_value_that_would_be_rounded_or_cut(type_, value):
    with pytest.raises(BadRecord):
        fitter(type_, "mysql")(value)
