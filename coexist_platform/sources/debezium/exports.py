"""Kafka records that a tool has exported as JSON objects: kcat, rpk, or a capture in base64."""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.records import Record
from coexist_platform.sources.debezium.avro_json import AVRO_JSON, is_avro_json, unwrapped_fields
from coexist_platform.sources.debezium.payloads import as_json, is_wrapped, parse_json

_ADDRESS = {"topic", "partition", "offset"}
_VALUES = ("value_b64", "payload", "value")


def is_export(document: Mapping[str, Any]) -> bool:
    has_address = document.keys() >= _ADDRESS and not document.keys().isdisjoint(_VALUES)
    return "value_b64" in document or has_address


def exported_record(data: bytes) -> Record | None:
    """None if this is not one."""
    try:
        line = parse_json(data.decode(errors="surrogateescape").encode(errors="surrogatepass"))
        partition, offset = int(line["partition"]), int(line["offset"])
        if not (is_export(line) and 0 <= partition < 2**31 and 0 <= offset < 2**62):
            return None
        time_ms = int(line.get("timestamp_ms") or line.get("ts") or line.get("timestamp") or 0)
        parts = _part(line, "key"), _part(line, "payload" if "payload" in line else "value")
        headers = list(_headers(line.get("headers") or []))
        topic = line["topic"].encode().decode()
    except (ArithmeticError, AttributeError, BadRecord, KeyError, TypeError, ValueError):
        return None
    record = Record(topic, partition, offset, *parts, headers, time_ms)
    return without_wrappers(record, line.get("key"), line.get("payload"))


def without_wrappers(record: Record, key: Any, value: Any) -> Record:
    """Given its parsed key and value, brings Avro's JSON to the form that Kafka Connect's has."""
    if not any(is_avro_json(part) and not is_wrapped(part) for part in (key, value)):
        return record
    try:
        key, value = (
            part and as_json(unwrapped_fields(parse_json(part))).encode()
            for part in (record.key, record.value)
        )
    except (BadRecord, RecursionError):
        return record
    return replace(record, key=key, value=value, headers=[*record.headers, (AVRO_JSON, b"1")])


def _part(fields: Mapping[str, Any], name: str) -> bytes | None:
    if (encoded := fields.get(f"{name}_b64")) is not None:
        return base64.b64decode(encoded, validate=True)
    if (part := fields.get(name)) is None:
        return None
    # kcat gives an object where it has decoded Avro. rpk gives no text for a tombstone.
    return (part if isinstance(part, str) else as_json(part)).encode(
        errors="surrogateescape"
    ) or None


def _headers(listed: Any) -> Iterable[tuple[str, bytes | None]]:
    if isinstance(listed, dict):
        pairs = listed.items()
    elif all(isinstance(header, dict) for header in listed):
        return ((str(header["key"]), _part(header, "value")) for header in listed)
    else:  # kcat's names and values take turns.
        pairs = dict(zip(listed[::2], listed[1::2], strict=True)).items()
    return ((str(name), _part({"value": value}, "value")) for name, value in pairs)
