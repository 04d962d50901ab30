"""A batch's changes as plain Python values, for code that looks at a sample of a topic."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from coexist_platform.core.records import Record
from coexist_platform.sources.debezium.changes import ChangeBatch, Op
from coexist_platform.sources.debezium.fields import RowSchema
from coexist_platform.sources.debezium.origin import Origin


class Row(NamedTuple):
    schema: RowSchema
    values: Mapping[str, Any]


@dataclass(frozen=True, slots=True, repr=False)
class Event:
    record: Record
    op: Op
    origin: Origin
    is_tombstone: bool
    is_readable: bool
    key: Row | None = None
    before: Row | None = None
    after: Row | None = None
    old_key: Row | None = None


def events_of(changes: ChangeBatch) -> list[Event]:
    events, plain = (
        [],
        [
            {name: rows.documents.tolist() for name, rows in group.rows.items()}
            for group in changes.groups
        ],
    )
    for change in changes.table.to_pylist():
        group, values = changes.groups[change["group"]], plain[change["group"]]
        rows: dict[str, Row] = {
            n: Row(r.schema, values[n][change["member"]]) for n, r in group.rows.items()
        }
        origin = Origin(*(change[name] for name in Origin._fields))
        is_readable = not (change["fault"] or group.stop)
        record = changes.records[change["record"]]
        events.append(Event(record, group.op, origin, group.is_tombstone, is_readable, **rows))
    return events
