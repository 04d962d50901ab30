"""Evidence from Debezium's events: the end of a topic, or a file."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.records import Record
from coexist_platform.core.values import to_text
from coexist_platform.project.table_source import TableSource
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.proposals.amounts import amount_types
from coexist_platform.proposals.evidence import DraftedDecision, Evidence, Sample, Traffic
from coexist_platform.proposals.keys import Declared, find_key
from coexist_platform.proposals.personal_columns import personal_columns
from coexist_platform.proposals.secrets import secret_columns
from coexist_platform.proposals.typed_references import sampled_references
from coexist_platform.sources.databases.catalogue import Kind, TableName
from coexist_platform.sources.databases.sampling import LONGEST_VALUE, SAMPLE_ROWS
from coexist_platform.sources.debezium.changes import Op
from coexist_platform.sources.debezium.decoder import Decoder, is_envelope
from coexist_platform.sources.debezium.events import Event, Row, events_of
from coexist_platform.sources.debezium.fields import Field
from coexist_platform.sources.debezium.payloads import Payloads

Values = dict[str, str | None]

_KINDS: dict[str, Kind] = {"int": "whole", "long": "whole", "string": "text"}
_KINDS |= {"decimal": "number", "decimal_text": "number"}
_KINDS |= dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "time")
_JSON_TYPES = {bool: "boolean", int: "long", Decimal: "decimal_text", str: "string"}
_GUESSED = (
    "This JSON has no schema, so these types are guesses. A `long` may be a date or a time, and a "
    "`string` a decimal in base64. Correct them before you approve."
)
_LARGEST_RECORD = 16 * 10**6


def read_stream(
    topic: str,
    records: Sequence[Record],
    payloads: Payloads,
    placeholder: str,
    *,
    is_whole: bool,
    now_ms: int | None = None,
    must_be_debezium: bool = False,
) -> Evidence | None:
    """Evidence from the records, or None if they have no rows. Pass `now_ms` if none is newer."""
    guessed = _guessed_types(records, payloads)
    source = TableSource.model_construct(topic=topic, declared=guessed)
    spec = TableSpec.model_construct(name=topic, sources={"": source})
    decoder = Decoder(spec, payloads, placeholder, _LARGEST_RECORD)
    events = [e for e in events_of(decoder.decode(records).in_source_order()) if e.is_readable]
    images = [row for event in events for row in (event.before, event.after) if row]
    if not images or (must_be_debezium and all(e.op in (Op.UPSERT, Op.DELETE) for e in events)):
        return None
    replay = _Replay(events)
    columns = {f.name: _KINDS.get(f.reader.type.kind, "other") for f in images[-1].schema.fields}
    rows = [tuple(map(row.get, columns)) for row in replay.rows.values()]
    sample, keys = Sample(columns, rows, is_whole), [event.key for event in events if event.key]
    kafka_key = tuple(field.name for field in keys[-1].schema.fields) if keys else ()
    is_keyed = kafka_key and columns.keys() >= set(kafka_key)
    declared = [Declared(kafka_key, "The key of its Kafka records")] if is_keyed else []
    # A row that has since been deleted shows what a column holds just as well.
    recent = [tuple(map(_values(row).get, columns)) for row in images[-SAMPLE_ROWS:]]
    versions = Sample(columns, recent, is_whole=False)
    *schema, name = topic.split(".")
    kinds = {field.name: field.reader.type.kind for field in images[-1].schema.fields}
    versions = replace(versions, flags=frozenset(n for n in kinds if kinds[n] == "boolean"))
    found = secret_columns(name, versions)
    secrets = {column: why for column, why in found.items() if column not in kafka_key}
    sample, versions = sample.without(secrets), versions.without(secrets)
    unscaled = (n for n in kinds if kinds[n] == "decimal_text" and n not in guessed)
    return Evidence(
        topic,
        TableName(schema[-1] if schema else "", name),
        sample.columns,
        find_key(name, sample, declared),
        personal_columns(versions),
        sample.stored_row_size,
        len(rows) if is_whole and any(event.op is Op.SNAPSHOT for event in events) else None,
        _traffic(replay.changes, now_ms),
        replay.changed,
        source_settings=[DraftedDecision("schema", guessed, (), [_GUESSED])] if guessed else [],
        has_infinity=versions.has_infinity,
        truncates=sum(event.op is Op.TRUNCATE for event in events),
        secret_key=[column for column in kafka_key if column in found],
        secrets=secrets,
        amounts=amount_types(versions, unscaled),
        references=sampled_references(versions),
        sample=sample.head(),
    )


class _Replay:
    """Replays events to find the final rows, and which columns changed along the way."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.rows: dict[object, Values] = {}
        self.changed: Counter[frozenset[str]] = Counter()
        self.changes: list[Event] = []
        self._deleted: tuple[Event, Values] | None = None
        self._snapshot: str | None = None
        self._last_events: dict[object, Event] = {}
        seen = set()
        for event in events:
            origin = event.origin
            if event.op is not Op.SNAPSHOT and origin.position:
                rows = (event.key, event.before, event.after)
                mark = (
                    origin.position,
                    origin.step,
                    event.op,
                    *(r and repr(r.values) for r in rows),
                )
                if mark in seen:  # Sent again by a connector that was restarted.
                    continue
                seen.add(mark)
            self._apply(event)

    def _apply(self, event: Event) -> None:
        is_new_snapshot = event.op is Op.SNAPSHOT and event.origin.position != self._snapshot
        if event.op is Op.TRUNCATE or (is_new_snapshot and not event.key):
            self.rows.clear()
        if event.op is Op.SNAPSHOT:
            self._snapshot = event.origin.position
        elif (event.before or event.after or event.key) and not event.is_tombstone:
            self.changes.append(event)
        before = self._take(event)
        if before and event.after and self._is_second_row(event, before):
            self.rows[object()] = before
        if event.after:
            after = _values(event.after)
            self.rows[place := self._free_place(event, after)] = after
            self._last_events[place] = event
            self._note_change(event, before, after)
        elif event.op is Op.DELETE and not event.is_tombstone:
            self._deleted = event, before or {}

    def _take(self, event: Event) -> Values | None:
        before = _values(event.before) if event.before else None
        if event.key:
            return self.rows.pop(_place(_values(event.key)), before)
        if before:
            self.rows.pop(_place(before), None)
        return before

    def _is_second_row(self, event: Event, before: Values) -> bool:
        """Whether this is a second row with the same key, as a Kafka key need not be unique."""
        earlier = self._last_events.get(_place(_values(event.key))) if event.key else None
        if (
            not earlier
            or not event.after
            or not event.origin.position
            or before == _values(event.after)
        ):
            return False
        if event.op is Op.SNAPSHOT:
            is_together = earlier.origin.position == event.origin.position
            return earlier.op is Op.SNAPSHOT and is_together and not event.origin.incremental
        return event.op is Op.INSERT and earlier.op is not Op.SNAPSHOT

    def _free_place(self, event: Event, after: Values) -> object:
        if event.key:
            return _place(_values(event.key))
        # Without a key, two equal rows are still two.
        return object() if _place(after) in self.rows else _place(after)

    def _note_change(self, event: Event, before: Values | None, after: Values) -> None:
        old_key = event.old_key
        if self._deleted and event.op is Op.INSERT and _is_same_row(*self._deleted, event, after):
            old_key = old_key or self._deleted[0].key
        before = _values(old_key) if old_key else before if event.op is not Op.SNAPSHOT else None
        if columns := frozenset(n for n, old in (before or {}).items() if after.get(n, old) != old):
            self.changed[columns] += 1


def _is_same_row(delete: Event, before: Values, insert: Event, after: Values) -> bool:
    """Whether a delete and an insert are one key change, judged by log position or content."""
    if delete.origin.position is not None and delete.origin == insert.origin:
        return True
    rest = after.keys() - (_values(insert.key) if insert.key else after).keys()
    is_together = (
        delete.origin.transaction and delete.origin.transaction == insert.origin.transaction
    )
    return bool(is_together and rest) and all(before.get(name) == after[name] for name in rest)


def _place(values: Values) -> object:
    return tuple(values.items())


def _values(row: Row) -> Values:
    return {
        field.name: _text(field, row.values.get(field.wire_name)) for field in row.schema.fields
    }


def _text(field: Field, value: Any) -> str | None:
    if value is None or value in field.placeholders:
        return None
    try:
        value = field.reader.read(value) if field.reader.read else value
        if field.reader.type.kind == "date":
            value = date(1970, 1, 1) + timedelta(value)
        elif field.reader.type.kind.startswith("timestamp") and value is not None:
            value = to_text(value, field.reader.type)
    except (BadRecord, OverflowError) as error:
        value = "infinity" if "infinit" in str(error) else value
    return value.hex()[:LONGEST_VALUE] if isinstance(value, bytes) else str(value)[:LONGEST_VALUE]


def _traffic(changes: Sequence[Event], now_ms: int | None) -> Traffic | None:
    times = [time for e in changes if (time := e.origin.time_ms or e.record.timestamp_ms)]
    if not times or (seconds := (max(now_ms or 0, *times) - min(times)) / 1000) < 1:
        return None
    ops = Counter(event.op for event in changes)
    counts = ops[Op.INSERT], ops[Op.UPDATE] + ops[Op.UPSERT], ops[Op.DELETE]
    return Traffic("its events", seconds, *counts, len({time // 1000 for time in times}))


def _guessed_types(records: Sequence[Record], payloads: Payloads) -> dict[str, str]:
    """Guess the column types of JSON that has no schema."""
    seen: dict[str, set[str]] = {}
    for record in records:
        with suppress(BadRecord):
            payload, shape = payloads.read(record.value or b"", "value", dict(record.headers))
            if shape:
                break
            for name, value in _columns_in(payload).items():
                types = seen.setdefault(name, set())
                types |= {_JSON_TYPES.get(type(value), "string")} if value is not None else set()
    widest_first = ("string", "decimal_text", "long", "boolean")
    return {name: min(types or ["string"], key=widest_first.index) for name, types in seen.items()}


def _columns_in(payload: Any) -> Mapping[str, Any]:
    if not isinstance(payload, dict):
        return {}
    if is_envelope(payload):
        row = payload.get("after") or payload.get("before")
        return row if isinstance(row, dict) else {}
    is_flattened = "__op" in payload or "__deleted" in payload
    return {n: v for n, v in payload.items() if is_flattened and not n.startswith("__")}
