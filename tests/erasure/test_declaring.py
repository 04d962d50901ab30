"""What a table file may say of personal data, holds and deadlines."""

from datetime import date, timedelta

import pytest

from coexist_platform import UsageError
from coexist_platform.project.personal_data import LegalHold
from tests.support.people import CUSTOMER, DECLARED, HOLD

THROUGH = DECLARED["lines"]["personal_data"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"retention": "30d"}, "a row can take 30d 2h to leave the files"),
        ({"erasure_deadline": "7d"}, "the erasure deadline is 7d"),
        ({"personal_data": [], "legal_hold": HOLD}, "Add `personal_data`"),
        ({"personal_data": {"subject": "customer", "bye": "id"}}, "Did you mean `by`"),
        ({"personal_data": CUSTOMER | {"blank": "id"}}, "part of the key"),
        ({"partition_by": "order_id"}, "timeline keeps for good"),
        ({"personal_data": THROUGH | {"through": "order"}}, "Did you mean `orders`"),
        ({"personal_data": THROUGH | {"subject": "employee"}}, "which employee its rows"),
        ({"personal_data": THROUGH | {"by": ["order_id", "id"]}}, "has 1 column"),
        ({"personal_data": THROUGH | {"through": "lines"}}, "leads back"),
        ({"legal_hold": HOLD | {"for": "5"}}, "such as `5 years`"),
        ({"legal_hold": HOLD | {"year_ends": "31-12"}}, "the month and the day"),
        ({"legal_hold": HOLD | {"basis": ""}}, "legal_hold.basis"),
    ],
)
def test_what_could_not_be_erased_is_refused(site, people, settings, message):
    people.declare("lines", **settings)
    errors = site.ctx.project.file_errors
    assert list(errors) == ["lines"]
    assert message in str(errors["lines"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"personal_data": CUSTOMER | {"by": "customer"}}, "Did you mean `customer_id`"),
        ({"legal_hold": HOLD | {"from": "id"}}, "Name a date or a timestamp"),
    ],
)
def test_columns_that_do_not_fit_fail_the_check_and_the_request(site, people, settings, message):
    people.declare("invoices", **settings)
    result = site.check("deletion_complete", "invoices")
    assert (result.passed, message in result.message) == (False, True)
    with pytest.raises(UsageError, match=message):
        site.erase(7)
    assert people.ids()["customers"] == [7, 8, 70]


def test_the_deadline_shortens_the_wait_for_compaction(site):
    site.table(personal_data=CUSTOMER, retention="20d", compaction={"max_wait": "60d"})
    assert (
        timedelta(days=29) < site.spec().gone_within <= site.spec().deadline == timedelta(days=30)
    )
    assert site.table(retention="90d").spec().deadline == timedelta(days=120, hours=2)


@pytest.mark.parametrize(
    ("term", "year_ends", "dated", "last"),
    [
        ("5 years", "12-31", "2026-01-01", "2031-12-31"),
        ("5y", "12-31", "2026-12-31", "2031-12-31"),
        ("3.5 years", "12-31", "2026-03-01", "2030-06-30"),
        ("5 years", "06-30", "2026-07-01", "2032-06-30"),
        ("1 year", "02-28", "2028-02-29", "2029-02-28"),
        ("1 month", None, "2026-01-30", "2026-02-28"),
        ("90 days", None, "2026-01-01", "2026-04-01"),
        ("5 years", "12-31", "9999-12-31", "9999-12-31"),
    ],
)
def test_when_a_hold_ends(term, year_ends, dated, last):
    hold = LegalHold.model_validate(HOLD | {"for": term, "year_ends": year_ends})
    assert hold.last_day(date.fromisoformat(dated)) == date.fromisoformat(last)
