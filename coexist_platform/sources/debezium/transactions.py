"""Debezium's transaction metadata: which transactions have ended, and what each has changed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.records import Record
from coexist_platform.sources.debezium.payloads import Payloads


class Transaction(NamedTuple):
    id: str
    """As the journal has it."""
    time_ms: int
    counts: Mapping[str, int]
    """How many changes it has made to each table."""
    is_recounted: bool
    """The connector restarted within it, and before Debezium 3.7 counted only the rest."""


def ended_transactions(records: Iterable[Record], payloads: Payloads) -> list[Transaction]:
    """In the order of their commits, each once. Raises BadRecord if one cannot be read."""
    ended, begun = dict[str, Transaction](), Counter[str]()
    for record in records:
        marker = _marker(record, payloads)
        try:
            name = _name(marker)
            begun[name] += marker["status"] == "BEGIN"
            if marker["status"] == "END" and name not in ended:
                time_ms = int(marker.get("ts_ms") or record.timestamp_ms)
                ended[name] = Transaction(name, time_ms, _counts(marker), begun[name] > 1)
        except (KeyError, TypeError, ValueError):
            raise BadRecord("it is not transaction metadata") from None
    return list(ended.values())


def begun_transaction(record: Record, payloads: Payloads) -> str | None:
    """The one that this record begins, if any."""
    marker = _marker(record, payloads)
    return _name(marker) if marker["status"] == "BEGIN" else None


def _marker(record: Record, payloads: Payloads) -> Any:
    return payloads.read(record.value or b"", "value", dict(record.headers))[0]


def _name(marker: Mapping[str, Any]) -> str:
    """PostgreSQL's ids end in a position, which differs from one record to the next."""
    return re.sub(r"^(\d+):\d+$", r"\1", marker["id"])


def _counts(marker: Mapping[str, Any]) -> dict[str, int]:
    tables = marker["data_collections"] or ()
    return {str(table["data_collection"]): int(table["event_count"]) for table in tables}
