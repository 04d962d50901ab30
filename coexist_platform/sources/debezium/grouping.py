"""Parses a batch of records, and groups those that can be read in one way."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from coexist_platform.core.errors import BadRecord
from coexist_platform.core.masks import Numbers, codes, grouped, paired
from coexist_platform.core.records import Records
from coexist_platform.core.units import format_size
from coexist_platform.sources.debezium.avro_json import AVRO_JSON
from coexist_platform.sources.debezium.changes import Op
from coexist_platform.sources.debezium.documents import Outline, structures
from coexist_platform.sources.debezium.flattening import ADDED_INFO
from coexist_platform.sources.debezium.origin import INFO_FIELDS
from coexist_platform.sources.debezium.payloads import (
    Parsed,
    Part,
    Payloads,
    is_wrapped,
    parse_json,
)
from coexist_platform.sources.debezium.redaction import BLANKED, blanked_in

_OLD_KEY = "__debezium.oldkey"
_EXAMINED: Outline = {
    "before": {},
    "after": {},
    "source": dict.fromkeys(INFO_FIELDS),
    "transaction": {},
    "op": [op.value for op in Op],  # A flattened row may have a column of this name.
    **dict.fromkeys(("__op", "__deleted", *ADDED_INFO)),
}
"""What of a value decides how it is read. Records that agree on all this form a group."""


def parse_in_groups(records: Records, payloads: Payloads, max_size: int) -> Iterator[list[Parsed]]:
    """Each group's keys, values and old keys."""
    headers = _header_columns(records)
    parse = partial(_parse, records, payloads, headers, max_size)
    old_keys = _parse_old_keys(headers.get(_OLD_KEY, ()), len(records))
    labels = np.zeros(len(records), np.int64)
    if BLANKED in headers:
        labels = codes([frozenset(blanked_in(record)) for record in records])
    if AVRO_JSON in headers:
        labels = paired(labels, codes(headers[AVRO_JSON]))
    return _alike(labels, (parse("key"), {}), (parse("value"), _EXAMINED), (old_keys, {}))


def _parse(
    records: Records,
    payloads: Payloads,
    headers: Mapping[str, Sequence[Any]],
    limit: int,
    part: Part,
) -> list[Parsed]:
    messages = records.columns[part]
    if max(map(len, filter(None, messages)), default=0) <= limit:
        return list(payloads.parse(messages, part, headers))
    is_large = np.array([len(message or b"") > limit for message in messages])
    cause = f"it is larger than `ingest.max_record_size` ({format_size(limit)})"
    kept = [None if large else m for m, large in zip(messages, is_large, strict=True)]
    parsed = payloads.parse(kept, part, headers)
    return [
        *(one.subset(np.flatnonzero(~is_large[one.numbers])) for one in parsed),
        Parsed(np.flatnonzero(is_large), pa.nulls(is_large.sum()), fault=cause),
    ]


def _header_columns(records: Records) -> dict[str, list[bytes | None]]:
    """Debezium's context headers are on every record, and say nothing that is needed here."""
    all_headers = records.columns["headers"]
    names = {name for headers in all_headers for name, _ in headers}
    wanted = [name for name in names if not name.startswith("__debezium.context.")]
    mappings = list(map(dict, all_headers)) if wanted else []
    return {name: [headers.get(name) for headers in mappings] for name in wanted}


def _parse_old_keys(headers: Sequence[bytes | None], count: int) -> list[Parsed]:
    """That header is JSON even under Avro."""
    documents = np.full(count, None) if headers else pa.nulls(count)
    for number in (number for number, header in enumerate(headers) if header):
        with suppress(BadRecord):
            document = parse_json(headers[number] or b"")
            documents[number] = document["payload"] if is_wrapped(document) else document
    return [Parsed(np.arange(count), documents)]


def _alike(labels: Numbers, *parts: tuple[Sequence[Parsed], Outline]) -> Iterator[list[Parsed]]:
    count = len(labels)
    homes = np.zeros((len(parts), count), np.int64)
    for home, (pieces, outline) in zip(homes, parts, strict=True):
        structure = np.zeros(count, np.int64)
        for number, parsed in enumerate(pieces):
            home[parsed.numbers] = number
            structure[parsed.numbers] = structures(parsed.documents, outline)
        labels = paired(paired(labels, home), structure)
    for numbers in grouped(labels):
        found = (pieces[home[numbers[0]]] for home, (pieces, _) in zip(homes, parts, strict=True))
        yield [parsed.subset(np.searchsorted(parsed.numbers, numbers)) for parsed in found]
