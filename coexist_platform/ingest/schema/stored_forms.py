"""Keeps a column's values in one form when the connector starts to send them in another.

Otherwise one time would have two texts, and a row with it in its key would be stored twice.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from coexist_platform.core.column_types import STRING, ColumnType
from coexist_platform.core.errors import BadRecord
from coexist_platform.core.values import TICKS, Convert, to_text
from coexist_platform.sources.debezium import json_values
from coexist_platform.sources.debezium.fields import Field
from coexist_platform.sources.debezium.reader import Reader, chain
from coexist_platform.sources.debezium.readers import FINE_GRAINED
from coexist_platform.sources.debezium.temporal import TIME_FORMS, iso_nanos

_KINDS = {
    "date": ("date", "date"),
    "time": ("time", "time_ns"),
    "timestamp": ("timestamp_ntz", "timestamp_ns"),
}
"""For each measure, the kinds that count it in microseconds and in nanoseconds."""


def first_form(field: Field, declared: ColumnType | None, connector: str) -> str:
    """The form for a new column. As text, these connectors' times are those of `isostring`."""
    measure = TIME_FORMS.get(field.source_type)
    is_iso = declared == STRING and connector in FINE_GRAINED
    return f"Iso{measure.title()}" if measure and is_iso else field.source_type


def in_stored_form(field: Field, type_: ColumnType, form: str) -> Field:
    """For a column of this type, whose first values came in that form."""
    if (untyped := field.reader.untyped) and untyped.type == type_:
        return replace(field, reader=untyped)
    if field.reader.as_decimal and type_.kind == "decimal":
        return replace(field, reader=field.reader.as_decimal(type_))
    if (measure := TIME_FORMS.get(field.source_type)) is None:
        return field
    if type_ == STRING and form != field.source_type and TIME_FORMS.get(form) == measure:
        write: Convert = partial(_as_text, form=form)
    elif field.source_type.startswith("Iso") and _is_other_count(field, type_, measure):
        write = partial(_as_ticks, type_=type_)
    else:
        return field
    return replace(field, reader=Reader(type_, chain(partial(_nanos, field), write)))


def _is_other_count(field: Field, type_: ColumnType, measure: str) -> bool:
    return field.reader.type != type_ and type_.kind in _KINDS[measure]


def _nanos(field: Field, value: Any) -> int | None:
    if field.source_type.startswith("Iso"):
        return iso_nanos(json_values.SCALARS["string"](value), TIME_FORMS[field.source_type])
    ticks = field.reader.read(value) if field.reader.read else value
    return None if ticks is None else int(ticks * TICKS[field.reader.type.kind][1])


def _as_ticks(nanos: int, type_: ColumnType) -> int:
    ticks, rest = divmod(nanos, TICKS[type_.kind][1])
    if rest or abs(ticks) >= 2**63:
        raise BadRecord(f"does not fit {type_}; store it as `string` under `types`")
    return ticks


def _as_text(nanos: int, form: str) -> str:
    kind = _KINDS[TIME_FORMS[form]][bool(form.startswith("Nano") or nanos % 1000)]
    text = to_text(nanos // TICKS[kind][1], ColumnType(kind))
    return re.sub(r"(\.\d*?)0+$", r"\1", text) + "Z" if form.startswith("Iso") else text
