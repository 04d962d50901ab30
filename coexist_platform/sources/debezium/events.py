"""What one Kafka record says."""

import hashlib
import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from coexist_platform.core.errors import TableStopped
from coexist_platform.core.records import Record
from coexist_platform.sources.debezium.fields import RowSchema
from coexist_platform.sources.debezium.origin import Origin


class Op(Enum):
    INSERT = "c"
    UPDATE = "u"
    SNAPSHOT = "r"
    DELETE = "d"
    TRUNCATE = "t"
    UPSERT = "upsert"
    """A flattened row that does not say what happened to it."""
    NOTHING = "m"
    """A heartbeat, a transaction marker, a schema change, or a record that cannot be read."""


class Row(NamedTuple):
    schema: RowSchema
    values: Mapping[str, Any]


@dataclass(slots=True, repr=False)
class Event:
    record: Record
    op: Op = Op.NOTHING
    key: Row | None = None
    before: Row | None = None
    after: Row | None = None
    old_key: Row | None = None
    """The key this row had, if the event is the second half of a key change."""
    origin: Origin = field(default_factory=Origin)
    fault: str | None = None
    """Why it has to be set aside."""
    stop: TableStopped | None = None
    """Why the table cannot go past it."""
    content: bytes | None = None
    """Its key and its rows as they were sent, if that was in Avro."""

    @property
    def fingerprint(self) -> int:
        """The same when the change is sent again."""
        rows = (row and row.values for row in (self.key, self.before, self.after))
        content = self.content or ascii(list(rows)).encode()
        facts = f"{self.op.value}{self.origin.step}".encode()
        return int.from_bytes(digest(facts + content), signed=True)

    @property
    def witnesses(self) -> list[str]:
        """Fields of `before` that are null, unless the source has logged the whole row."""
        if not (self.before and self.key):
            return []
        fields = (field for field in self.before.schema.fields if field.is_witness)
        return [field.wire_name for field in fields if field.wire_name not in self.key.values]

    @property
    def is_tombstone(self) -> bool:
        return self.op is Op.DELETE and self.before is None and self.origin == Origin()


def digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=8).digest()


def in_source_order(events: Iterable[Event]) -> list[Event]:
    """Interleave partitions as the source wrote them, keeping each one's own order."""
    partitions: dict[int, list[Event]] = {}
    for event in events:
        partitions.setdefault(event.record.partition, []).append(event)
    return list(heapq.merge(*partitions.values(), key=_source_order))


def _source_order(event: Event) -> tuple[int, str, bool]:
    # The two halves of a key change share a position, and the delete comes first.
    return event.origin.time_ms or 0, event.origin.position or "", event.op is not Op.DELETE
