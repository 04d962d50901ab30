import re
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pytest

from coexist_platform import CoexistError, HistoryUnavailable
from coexist_platform.core.point import parse_when
from tests.ingest.test_types import TYPES
from tests.support.events import Topic, decimal, unscaled
from tests.support.replica import moment, rows_of


def test_outside_retention_the_refusal_names_a_time_that_works(site, topic):
    times = [moment()]
    for name in "abc":
        topic.update(id=1, name=name)
        site.ingest(topic.records)
        times.append(moment())
    for too_early, first_name in ((times[0], "a"), (times[1], "b")):
        with pytest.raises(HistoryUnavailable) as refusal:
            site.reader().snapshot(as_of=too_early)
        [earliest] = re.findall(r"earliest time available is (\S+)\.", str(refusal.value))
        assert rows_of(site.reader(), as_of=earliest) == [{"id": 1, "name": first_name}]
        site.clean_journal(gone_by=times[2])
    with pytest.raises(HistoryUnavailable, match="since its beginning"):
        site.reader().changes()


def test_the_past_has_the_columns_of_its_day_in_todays_types(site, topic):
    topic.insert(id=1, name="a")
    site.ingest(topic.records)
    then = moment()
    topic.columns = {"id": "int64", "name": "string", "vat": "int32"}
    topic.update(id=1, name="b", vat=25)
    topic.insert(id=2**40, name="c")
    site.ingest(topic.records)
    assert rows_of(site.reader(), as_of=then) == [{"id": 1, "name": "a"}]
    site.clean_journal(gone_by=then)
    with pytest.raises(CoexistError, match="had no column `vat` then"):
        site.reader().snapshot(as_of=then, columns=["vat"])


@pytest.mark.parametrize("old_key", [["id"], []])
def test_the_past_keeps_rows_that_a_later_key_would_not_tell_apart(site, topic, old_key):
    site.table(key=old_key, append_only=not old_key, on_truncate="apply")
    topic.snapshot({"id": 1, "name": "same"}, {"id": 2, "name": "same"})
    site.ingest(topic.records)
    then = moment()
    topic.truncate()
    topic.insert(id=3, name="same")
    site.ingest(topic.records)
    site.table(key=["name"]).rebuild()
    topic.update(id=3, name="other")
    site.ingest(topic.records)
    assert [row["id"] for row in rows_of(site.reader(), as_of=then)] == [1, 2]


def test_a_version_stays_as_it_was_and_its_instant_finds_it_again(site, topic):
    topic.insert(id=1, name="a")
    site.ingest(topic.records)
    version = site.reader().version()
    topic.update(id=1, name="b")
    site.ingest(topic.records)
    assert (
        rows_of(version)
        == rows_of(site.reader(), as_of=version.instant)
        == [{"id": 1, "name": "a"}]
    )
    assert version.to_pandas().attrs["instant"] == version.instant
    assert version.to_batches().schema.metadata[b"instant"].decode() == version.instant


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("20260331160000123", "2026-03-31T16:00:00.123"),
        ("2026-03-31T16:00Z", "2026-03-31T16:00"),
        (" 2026-03-31 16:00:00+05:00 ", "2026-03-31T11:00"),
        ("2026-03-31 16:00", "2026-03-31T14:00"),
        (pd.Timestamp("2026-03-31 16:00"), "2026-03-31T14:00"),
        ("2026-01-31", "2026-01-31T22:59:59.999999"),
        (date(2026, 1, 31), "2026-01-31T22:59:59.999999"),
    ],
)
def test_times_as_people_write_them(given, meant, monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as changed:
        changed.setenv("TZ", "Europe/Oslo")
        time.tzset()
        assert parse_when(given, "").at == datetime.fromisoformat(meant).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    "given", ["tuesday", "", "2026-13-01", "0001-01-01", "9" * 17, 5, timedelta(1)]
)
def test_what_is_no_time_is_refused(given):
    with pytest.raises(CoexistError, match="17 digits"):
        parse_when(given, "--as-of")


@pytest.fixture
def lines(site):
    topic = Topic({"id": "int32", "no": "int32", "price": decimal(6, 2)}, key=("id", "no"))
    for number, price in enumerate([100, 250, None]):
        topic.insert(id=number, no=1, price=price and unscaled(price))
    site.table(key=topic.key).ingest(topic.records)
    then = moment()
    topic.update(id=0, no=1, price=unscaled(999))
    topic.delete(id=1, no=1)
    site.ingest(topic.records)
    return site.reader().version(as_of=then)


@pytest.mark.parametrize(
    ("choices", "ids"),
    [
        ({"filters": [("price", ">", 2)]}, [1]),
        ({"filters": [("price", "<=", 2.5), ("id", "!=", "0")]}, [1]),
        ({"filters": [("price", "=", None)]}, [2]),
        ({"filters": [("price", "!=", None)]}, [0, 1]),
        ({"filters": [("price", "in", {Decimal(1), "9.99"})]}, [0]),
        ({"filters": [("price", "not in", [1])]}, [1]),
        ({"key": (1, 1)}, [1]),
        ({"key": {"no": 1, "id": "0"}}, [0]),
        ({"key": (7, 1)}, []),
    ],
)
def test_filters_and_keys_apply_to_the_rows_as_they_were(lines, choices, ids):
    assert rows_of(lines, columns=["id"], **choices) == [{"id": number} for number in ids]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"filters": [("prise", "=", 1)]}, "Did you mean `price`"),
        ({"filters": [("price", "~", 1)]}, "no comparison"),
        ({"filters": [("id", "=", 1.5)]}, "It is int"),
        ({"filters": [("id", "<", None)]}, "It is int"),
        ({"filters": [("id", "in", 1)]}, "takes a list"),
        ({"filters": ("id", "=", 1)}, "A filter is"),
        ({"key": None}, "one value for each"),
        ({"key": (1, None)}, "one value for each"),
        ({"columns": [1]}, "no column `1`"),
        ({"key": 1}, r"Its key is \(id, no\)"),
    ],
)
def test_a_wrong_filter_is_refused(lines, choices, cause):
    with pytest.raises(CoexistError, match=cause):
        lines.to_pandas(**choices)


def test_a_value_of_any_plain_type_is_found_by_the_text_it_is_shown_as(site):
    topic = Topic({"id": "int32"} | {f"c{n}": case[0] for n, case in enumerate(TYPES)})
    row = {f"c{n}": case[1] for n, case in enumerate(TYPES)}
    for sent in ({"id": 1} | row, {"id": 2}):
        topic.send("c", after=sent, source={"connector": "mysql"})
    site.ingest(topic.records)
    table = site.reader()
    for name, shown in site.rows()[0].items():
        if shown is not None and not isinstance(shown, list | dict):
            found = rows_of(table, columns=["id"], filters=[(name, "=", str(shown))])
            assert found[:1] == [{"id": 1}], (name, shown)
