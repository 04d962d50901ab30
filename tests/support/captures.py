"""Real Debezium output, and the rows that PostgreSQL held at its end."""

import base64
import json
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

CAPTURES = Path(__file__).parents[1] / "data" / "captures"
NAMES = sorted(folder.name for folder in CAPTURES.iterdir() if folder.is_dir())
SHARED = Path(__file__).parents[3] / "shared" / "data"

needs_public_data = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")


def describe_tables(site, capture):
    """Write a table file for each table, and return the names."""
    final = json.loads((CAPTURES / capture / "final.json").read_text())
    names = [name.removeprefix("public.") for name in final if "signal" not in name]
    for name in names:
        key = ["order_id", "line_no"] if name == "order_lines" else ["id"]
        renamed = {"full_name": ["name", "full_name"]} if name == "accounts" else {}
        topic = f"{capture.replace('-', '_')}.public.{name}"
        site.table(name, key, topic, {"columns": renamed}, on_truncate="apply")
    return names


def assert_equals_final(site, capture, name):
    final = json.loads((CAPTURES / capture / "final.json").read_text())[f"public.{name}"]
    types, rows = site.types(name), site.rows(name)
    expected = [_as_sent(capture, name, row) for row in final]
    expected = [{c: _as_shown(text, types[c], c) for c, text in row.items()} for row in expected]
    assert [{column: row[column] for column in expected[0]} for row in rows] == expected


def _as_sent(capture, name, row):
    """The losses that happen in the producer, before any record is written."""
    if name == "all_types" and "avro" in capture:
        defaults = {"c_default_text": "fallback", "c_default_int": "42"}
        return row | {
            column: row[column] if row[column] is not None else default
            for column, default in defaults.items()
        }
    if name == "accounts" and row["id"] == "3":
        return row | {"tier": None}
    return row


def _as_shown(text, type_, column):
    """PostgreSQL's text for a value, as `show --format jsonl` should give it."""
    if text is None:
        return None
    if column == "c_timetz":
        moment = datetime.combine(date(2000, 1, 1), time.fromisoformat(text)).astimezone(UTC)
        return moment.time().isoformat() + "Z"
    if type_.startswith("array"):
        items = re.findall(r'"([^"]*)"|([^{},]+)', text)
        element = type_[len("array<") : -1]
        return [
            None if bare == "NULL" else _as_shown(bare or quoted, element, "")
            for quoted, bare in items
        ]
    return _PARSERS[type_.partition("(")[0]](text)


def _interval(text):
    """Debezium counts a month as 30.4375 days."""
    units = {"year": 365.25, "mon": 30.4375, "day": 1}
    days = sum(int(n) * units[unit] for n, unit in re.findall(r"(-?\d+) (year|mon|day)", text))
    total = timedelta(days=days)
    if clock := re.search(r"(-?)(\d\d):(\d\d):([\d.]+)", text):
        part = timedelta(hours=int(clock[2]), minutes=int(clock[3]), seconds=float(clock[4]))
        total += -part if clock[1] else part
    seconds, micros = divmod(abs(total) // timedelta(microseconds=1), 10**6)
    return f"{'-' * (total < timedelta())}PT{seconds}{f'.{micros:06d}' if micros else ''}S"


_PARSERS = {
    "int": int,
    "long": int,
    "float": float,
    "double": float,
    "string": str,
    "date": str,
    "boolean": lambda text: text == "t",
    "decimal": lambda text: re.sub("[$,]", "", text),
    # Debezium drops an unconstrained numeric's trailing zeros.
    "decimal_text": lambda text: format(Decimal(text.rstrip("0") if "." in text else text), "f"),
    "binary": lambda text: base64.b64encode(bytes.fromhex(text[2:])).decode(),
    "time": lambda text: time.fromisoformat(text).isoformat(),
    "timestamp": lambda text: datetime.fromisoformat(text).isoformat(),
    "timestamp_ntz": lambda text: datetime.fromisoformat(text).isoformat(),
    "duration": _interval,
}
