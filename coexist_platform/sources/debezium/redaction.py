"""Takes the values of excluded columns out of a record that is kept as a dead letter."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.records import Record
from coexist_platform.sources.debezium.bulk import IMAGE_FIELDS
from coexist_platform.sources.debezium.fields import original_name
from coexist_platform.sources.debezium.payloads import Payloads

BLANKED = "__coexist.blanked"
"""A dead letter has this header for each column whose value was taken out of it."""


def without_columns(record: Record, names: Collection[str], payloads: Payloads) -> Record:
    """If their values cannot be found in the record, no value is kept."""
    if not (names and record.value):
        return record

    def blank(payload: Any) -> None:
        is_nested = isinstance(payload, dict) and {"before", "after"} & payload.keys()
        for row in map(payload.get, IMAGE_FIELDS) if is_nested else [payload]:
            if not isinstance(row, dict | None) or (row and not is_nested and "payload" in row):
                raise BadRecord("it does not hold columns")
            if row:
                row |= {
                    n: _blank(v) for n, v in row.items() if n in names or original_name(n) in names
                }

    try:
        value = payloads.edited(record.value, dict(record.headers), blank)
    except BadRecord:
        value = b""
    headers = [header for header in record.headers if header[0] != BLANKED]
    headers += [(BLANKED, name.encode()) for name in sorted({*blanked_in(record), *names})]
    return replace(record, value=value, headers=tuple(headers))


def blanked_in(record: Record) -> set[str]:
    values = (value for name, value in record.headers if name == BLANKED and value)
    return {value.decode(errors="replace") for value in values}


def _blank(value: Any) -> Any:
    """An empty value of the same type, since its schema may not allow null."""
    if isinstance(value, dict):
        return {name: _blank(part) for name, part in value.items()}
    return type(value)()
